CREATE OR REPLACE FUNCTION optics._check_empty_run(run optics.run)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF optics._is_unexpectedly_empty(run) THEN
        RAISE no_data_found USING
            MESSAGE = format('run %s has no points, so it is not published', run.id),
            HINT = 'to publish an empty result, run again with --min-rows 0 (min_rows in Python and SQL)';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._check_empty_run IS 'Raises an error if a run is empty, unless it was given min_rows = 0.';
