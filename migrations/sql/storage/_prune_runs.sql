-- Each name keeps its latest `keep` done runs, the failures among its latest `keep` runs, and its protected and
-- published runs. Other roles' runs are neither deleted nor counted, even if the caller is an administrator.
-- An empty run that was not given min_rows = 0 counts as a failure.
CREATE OR REPLACE FUNCTION optics._prune_runs(keep bigint, run_name text)
RETURNS bigint[]
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_custom_plan  -- so that an index serves the optional run_name
AS $$
DECLARE
    v_caller CONSTANT text := optics._get_caller();
BEGIN
    PERFORM optics._require_writer();
    IF keep < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = format('keep must be at least 1, got %s', keep);
    END IF;
    RETURN optics._delete_runs(ARRAY(
        SELECT id
        FROM optics.run
        WHERE NOT is_protected AND id = ANY (ARRAY(
            SELECT id
            FROM (
                SELECT id, is_success,
                    row_number() OVER newest_first AS rank_in_name,
                    count(*) FILTER (WHERE is_success) OVER newest_first AS rank_in_done
                FROM optics.run,
                    LATERAL (SELECT state = 'done' AND NOT optics._is_unexpectedly_empty(run)) AS outcome (is_success)
                WHERE owned_by = v_caller
                    AND state IN ('done', 'failed')
                    AND (run_name IS NULL OR name = run_name)
                WINDOW newest_first AS (PARTITION BY name ORDER BY finished_at DESC, id DESC ROWS UNBOUNDED PRECEDING)
            ) AS ranked_runs
            WHERE CASE WHEN is_success THEN rank_in_done ELSE rank_in_name END > keep
        ))
        ORDER BY id
        FOR UPDATE SKIP LOCKED
    ));
END
$$;

COMMENT ON FUNCTION optics._prune_runs IS
'Deletes the caller''s old runs of run_name, or of every name if it is NULL, and returns their ids.';
