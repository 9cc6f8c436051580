-- The first migration revokes PUBLIC's privileges on the schema, so it must not adopt one that is in use.
DO $$
DECLARE
    v_object text;
BEGIN
    SELECT min(pg_describe_object(classid, objid, 0)) INTO v_object
    FROM pg_depend
    WHERE refclassid = 'pg_namespace'::regclass
        AND refobjid = (SELECT oid FROM pg_namespace WHERE nspname = 'optics')
        AND deptype = 'n';  -- default privileges have another type
    IF v_object IS NOT NULL THEN
        RAISE object_in_use USING
            MESSAGE = format('the schema optics must be empty or absent, but it contains %s', v_object),
            HINT = 'rename that schema or move its objects, or use another database';
    END IF;
END
$$;
