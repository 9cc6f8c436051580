CREATE OR REPLACE FUNCTION optics._require_run_owner(run_id bigint)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_caller CONSTANT text := optics._get_caller();
BEGIN
    PERFORM optics._require_writer();
    -- The message is the same for a run that does not exist, so it reveals nothing about an invisible one.
    IF NOT EXISTS (SELECT FROM optics.run WHERE id = run_id AND owned_by = v_caller)
        AND NOT optics._is_administrator(v_caller)
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied: role %I does not own run %s', v_caller, run_id),
            HINT = 'connect as the role that made it, or as an administrator';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._require_run_owner IS
'Raises an error unless the caller is the writer that made the run, or an administrator.';
