CREATE OR REPLACE FUNCTION optics._find_latest_run(run_name text)
RETURNS bigint
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_owners CONSTANT text[] := optics._list_name_owners(run_name);
BEGIN
    RETURN (
        SELECT id
        FROM optics.run
        WHERE name = run_name AND state = 'done' AND coalesce(owned_by = ANY (v_owners), true)
        ORDER BY finished_at DESC, id DESC
        LIMIT 1
    );
END
$$;

COMMENT ON FUNCTION optics._find_latest_run IS 'Returns the id of the latest finished run of a name, or NULL.';
