-- Public functions and policies call helpers with the caller's privileges, and which helpers they call changes between
-- releases. So a role that may execute any of the functions, or read any of the tables, may use every helper. A helper
-- that is SECURITY DEFINER must therefore check its caller itself.
DO $$
DECLARE
    v_declaration_digests jsonb := '@declaration_digests@';
    v_helpers text;
    v_grantee regrole;
BEGIN
    SELECT string_agg(oid::regprocedure::text, ', ') INTO v_helpers
    FROM pg_proc
    WHERE pronamespace = 'optics'::regnamespace AND v_declaration_digests ? proname;
    FOR v_grantee IN
        SELECT DISTINCT privilege.grantee
        FROM (
            SELECT proowner, proacl
            FROM pg_proc
            WHERE oid IN (SELECT optics._list_installed_routines())
                OR oid IN (SELECT to_regprocedure(signature) FROM optics._helper_function)
            UNION ALL
            SELECT relowner, relacl
            FROM pg_class
            WHERE oid IN (SELECT optics._list_installed_relations())
        ) AS objects (owner_oid, acl)
        CROSS JOIN LATERAL aclexplode(objects.acl) AS privilege
        WHERE privilege.grantee NOT IN (0, objects.owner_oid)  -- 0 is PUBLIC
        ORDER BY privilege.grantee
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', v_helpers, v_grantee);
        EXECUTE format('GRANT SELECT ON optics._visible_runs TO %s', v_grantee);
        EXECUTE format('GRANT SELECT (name, owned_by, first_run_id) ON optics._run_name TO %s', v_grantee);
    END LOOP;
END
$$;
