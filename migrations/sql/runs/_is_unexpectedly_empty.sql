-- Format 1 stored min_rows = 0 as the default, so there it does not show that the caller chose it.
-- No SET search_path, so that the planner can inline it.
CREATE OR REPLACE FUNCTION optics._is_unexpectedly_empty(run optics.run)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT run.n_points IS NOT DISTINCT FROM 0
        AND (run.format_version = 1 OR run.options -> 'min_rows' IS DISTINCT FROM '0')
$$;

COMMENT ON FUNCTION optics._is_unexpectedly_empty IS 'Returns whether a run is empty, and was not given min_rows = 0.';
