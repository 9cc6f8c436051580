-- Each branch has a partial index, so the cost does not depend on the number of kept runs.
CREATE OR REPLACE FUNCTION optics._list_unsuccessful_runs(run_name text)
RETURNS bigint[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_owners CONSTANT text[] := optics._list_name_owners(run_name);
BEGIN
    RETURN ARRAY(
        WITH named_runs AS NOT MATERIALIZED (
            SELECT id, state, finished_at
            FROM optics.run
            WHERE name = run_name AND coalesce(owned_by = ANY (v_owners), true)
        )
        SELECT id FROM named_runs WHERE state = 'running'
        UNION ALL
        SELECT id FROM named_runs WHERE state = 'queued'
        UNION ALL
        (SELECT id FROM named_runs WHERE state = 'failed' ORDER BY finished_at DESC, id DESC LIMIT 1)
    );
END
$$;

COMMENT ON FUNCTION optics._list_unsuccessful_runs IS
'Returns the ids of the running and queued runs of a name, and of its latest failed run.';
