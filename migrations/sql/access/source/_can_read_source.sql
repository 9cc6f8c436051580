CREATE OR REPLACE FUNCTION optics._can_read_source(role_name name, source_dependencies jsonb)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_dependency jsonb;
    v_class record;
    v_checked_role name;
BEGIN
    FOR v_index IN 0 .. coalesce(jsonb_array_length(source_dependencies), 0) - 1 LOOP
        v_dependency := source_dependencies -> v_index;
        v_checked_role := role_name;
        IF v_dependency ->> 'view_oid' IS NOT NULL THEN
            -- A view reads its relations as its owner, unless it has security_invoker.
            SELECT CASE WHEN option_value::boolean THEN role_name ELSE pg_get_userbyid(relowner) END
            INTO v_checked_role
            FROM pg_class
            LEFT JOIN LATERAL pg_options_to_table(reloptions) ON option_name = 'security_invoker'
            WHERE oid = (v_dependency ->> 'view_oid')::oid;
        END IF;
        IF has_table_privilege(v_checked_role, (v_dependency ->> 'relation_oid')::oid, 'SELECT') IS NOT TRUE THEN
            RETURN false;
        END IF;

        SELECT oid, relnamespace, relowner, relrowsecurity, relforcerowsecurity INTO v_class
        FROM pg_class
        WHERE oid = (v_dependency ->> 'relation_oid')::oid;
        IF optics._get_relation_fingerprint(v_class.oid) IS DISTINCT FROM v_dependency ->> 'fingerprint' THEN
            RETURN false;
        ELSIF v_dependency ->> 'view_oid' IS NULL
            AND has_schema_privilege(role_name, v_class.relnamespace, 'USAGE') IS NOT TRUE
        THEN
            RETURN false;
        ELSIF v_class.relrowsecurity THEN
            PERFORM
            FROM pg_roles
            WHERE rolname = v_checked_role
                AND (
                    rolsuper
                    OR rolbypassrls
                    OR NOT v_class.relforcerowsecurity AND pg_has_role(oid, v_class.relowner, 'USAGE')
                );
            IF NOT FOUND THEN
                RETURN false;
            END IF;
        END IF;
    END LOOP;
    RETURN source_dependencies IS NOT NULL;
END
$$;

COMMENT ON FUNCTION optics._can_read_source IS
'Returns whether a source is unchanged in structure, and a role (or ''public'') may now read all of it.';
