CREATE OR REPLACE FUNCTION optics._revoke_privileges(relation regclass, source_dependencies jsonb DEFAULT NULL)
RETURNS text
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_grantees text;
BEGIN
    SELECT string_agg(DISTINCT quote_ident(role_name), ', ') INTO v_grantees
    FROM pg_class AS class
    CROSS JOIN LATERAL aclexplode(class.relacl) AS privilege
    CROSS JOIN LATERAL coalesce(pg_get_userbyid(nullif(privilege.grantee, 0)), 'public') AS role_name
    WHERE class.oid = relation
        AND privilege.grantee <> class.relowner
        AND NOT optics._can_read_source(role_name, source_dependencies);
    IF v_grantees IS NOT NULL THEN
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', relation, v_grantees);
    END IF;
    RETURN v_grantees;
END
$$;

COMMENT ON FUNCTION optics._revoke_privileges IS
'Revokes the privileges on a relation from all roles but its owner and those that may read the given source. '
'Returns the roles as text, or NULL if there are none.';
