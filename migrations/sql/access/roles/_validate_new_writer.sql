-- Administrators resolve names in these schemas, where a closer overload takes precedence over a built-in function.
CREATE OR REPLACE FUNCTION optics._validate_new_writer(grantee regrole)
RETURNS void
LANGUAGE plpgsql STABLE STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_schema regnamespace;
BEGIN
    SELECT oid INTO v_schema
    FROM pg_namespace
    WHERE (nspname = 'public' OR oid IN (SELECT extnamespace FROM pg_extension WHERE extname = 'postgis'))
        AND has_schema_privilege(grantee, oid, 'CREATE');
    IF FOUND AND NOT optics._is_administrator(pg_get_userbyid(grantee)) THEN
        RAISE invalid_grant_operation USING
            MESSAGE = format(
                'role %s has CREATE on schema %s, where its functions could run as an administrator', grantee, v_schema
            ),
            HINT = format(
                'run REVOKE CREATE ON SCHEMA %1$s FROM PUBLIC, %2$s (and its groups), and give it its own schema with '
                'CREATE SCHEMA AUTHORIZATION %2$s',
                v_schema, grantee
            );
    END IF;
END
$$;

COMMENT ON FUNCTION optics._validate_new_writer IS
'Raises an error if a role that is no administrator may create objects in public or in the schema of PostGIS.';
