CREATE OR REPLACE FUNCTION optics._admit_role(grantee regrole, is_writer boolean)
RETURNS void
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF is_writer THEN
        PERFORM optics._validate_new_writer(grantee);
    END IF;
    PERFORM optics._reassign_predecessor_runs(grantee);
    PERFORM optics._grant_access(grantee, is_writer);
END
$$;

COMMENT ON FUNCTION optics._admit_role IS
'Implements --grant-read and --grant-write. Renewing the privileges of an existing role needs only _grant_access.';
