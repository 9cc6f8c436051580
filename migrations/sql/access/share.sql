CREATE OR REPLACE FUNCTION optics.share(name text, role text, revoke boolean DEFAULT false)
RETURNS boolean
LANGUAGE plpgsql STRICT SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_caller CONSTANT text := optics._get_caller();
    v_grantee CONSTANT regrole := (SELECT oid FROM pg_roles WHERE rolname = share.role);
BEGIN
    PERFORM optics._require_writer();
    IF v_grantee IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('role %L does not exist', share.role),
            HINT = 'give the name of a reader, or of a group of readers';
    ELSIF NOT EXISTS (SELECT FROM optics._run_name WHERE _run_name.name = share.name AND owned_by = v_caller) THEN
        RAISE no_data_found USING
            MESSAGE = format('role %I has made no run named %L', v_caller, share.name),
            HINT = 'connect as the role that makes those runs';
    END IF;

    IF share.revoke THEN
        DELETE FROM optics.run_share
        WHERE (run_share.name, owned_by, grantee) = (share.name, v_caller, v_grantee);
    ELSIF NOT has_any_column_privilege(v_grantee, 'optics.run'::regclass, 'SELECT') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('role %I is not a reader of the schema optics', share.role),
            HINT = 'an administrator makes it one with `pgoptics migrate --grant-read ROLE`';
    ELSE
        INSERT INTO optics.run_share VALUES (share.name, v_caller, v_grantee) ON CONFLICT DO NOTHING;
    END IF;
    RETURN FOUND;
END
$$;

COMMENT ON FUNCTION optics.share IS
'Lets a reader see the caller''s past and future runs of a name, though it cannot read their source; or, with revoke, '
'ends that. Returns whether anything changed.';
