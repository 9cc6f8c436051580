CREATE OR REPLACE FUNCTION optics.latest(name text)
RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run_id bigint := optics._find_latest_run(name);
BEGIN
    IF v_run_id IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('there is no finished run named %L', name),
            HINT = 'optics.run lists the runs and their states';
    END IF;
    RETURN v_run_id;
END
$$;

COMMENT ON FUNCTION optics.latest IS 'Returns the id of the latest finished run of a name, or raises an error.';
