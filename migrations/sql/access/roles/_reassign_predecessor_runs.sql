-- The runs get a name that no role has. With that of the schema's owner, they would join the administrators' run names.
CREATE OR REPLACE FUNCTION optics._reassign_predecessor_runs(grantee regrole)
RETURNS void
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_role_name CONSTANT text := pg_get_userbyid(grantee);
    v_new_owner text;
BEGIN
    -- After a restore, only names identify roles.
    UPDATE optics._run_name
    SET owner_oid = coalesce(to_regrole(quote_ident(owned_by))::oid, 0), table_oid = tableoid
    WHERE table_oid <> tableoid;

    SELECT 'former role of run ' || min(first_run_id) INTO v_new_owner
    FROM optics._run_name
    WHERE owned_by = v_role_name AND owner_oid <> grantee::oid;
    IF v_new_owner IS NULL THEN
        RETURN;
    END IF;

    DELETE FROM optics.run_share WHERE owned_by = v_role_name;
    UPDATE optics._run_name SET owned_by = v_new_owner WHERE owned_by = v_role_name;
    UPDATE optics._run_set SET owned_by = v_new_owner WHERE owned_by = v_role_name;
    UPDATE optics.run
    SET state = 'failed', error = 'its role was dropped or renamed', finished_at = clock_timestamp()
    WHERE owned_by = v_role_name AND state IN ('queued', 'running');
    ALTER TABLE optics.run DISABLE TRIGGER guard_request;
    UPDATE optics.run
    SET owned_by = v_new_owner, max_attempts = least(max_attempts, attempts)
    WHERE owned_by = v_role_name;
    ALTER TABLE optics.run ENABLE TRIGGER guard_request;
END
$$;

COMMENT ON FUNCTION optics._reassign_predecessor_runs IS
'Keeps a role from inheriting the runs, jobs and shares of a dropped or renamed role that had its name.';
