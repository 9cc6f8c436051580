CREATE OR REPLACE FUNCTION optics.protect(run_id bigint, protected boolean DEFAULT true)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF protected IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'protected must be true or false, got NULL';
    END IF;
    PERFORM optics._require_run_owner(run_id);
    UPDATE optics.run
    SET is_protected = protected
    WHERE id = run_id;
    IF NOT FOUND THEN
        RAISE no_data_found USING
            MESSAGE = format('there is no run %s', coalesce(run_id::text, 'NULL')),
            HINT = 'optics.run lists the runs, and optics.latest(name) returns the latest of a name';
    END IF;
END
$$;

COMMENT ON FUNCTION optics.protect IS
'Keeps a run from being pruned or dropped, or ends that protection if protected is false.';
