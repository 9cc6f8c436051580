-- The schema's owner must own every object in it, whichever member of that role migrates.
DO $$
DECLARE
    v_schema_owner name;
BEGIN
    IF to_regnamespace('optics') IS NULL THEN
        CREATE SCHEMA optics;
    END IF;
    SELECT pg_get_userbyid(nspowner) INTO v_schema_owner
    FROM pg_namespace
    WHERE nspname = 'optics';
    IF v_schema_owner <> current_user AND pg_has_role(v_schema_owner, 'MEMBER') THEN
        PERFORM set_config('role', v_schema_owner, true);
    END IF;
    IF EXISTS (
        SELECT FROM pg_class
        WHERE relname = 'run' AND relnamespace = 'optics'::regnamespace AND NOT pg_has_role(relowner, 'USAGE')
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied: role %I is not an administrator of the schema optics', current_user),
            HINT = format('connect as a member of %I', v_schema_owner);
    END IF;
END
$$;
