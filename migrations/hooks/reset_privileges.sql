-- PostgreSQL grants EXECUTE on a new function to PUBLIC, and default privileges can grant anything on a new table. This
-- revokes both, and extends the privileges of readers and writers to new objects. Users' objects are left unchanged.
REVOKE ALL ON SCHEMA optics FROM PUBLIC;
DO $$
DECLARE
    v_relation record;
    v_role record;
BEGIN
    EXECUTE format(
        'REVOKE ALL ON ROUTINE %s FROM PUBLIC',
        (SELECT string_agg(routine::text, ', ') FROM optics._list_installed_routines() AS routine)
    );
    FOR v_relation IN
        SELECT
            class.oid::regclass AS relation_id,
            class.relispartition OR starts_with(class.relname, '_') AS is_private,
            class.oid <> ALL (current_setting('optics.existing_relations')::oid[]) AS is_new
        FROM pg_class AS class
        WHERE class.relacl IS NOT NULL
            AND class.oid IN (
                SELECT optics._list_installed_relations()
                UNION
                SELECT relid FROM pg_partition_tree('optics.ordering')
                UNION
                SELECT objid  -- the sequences of identity columns
                FROM pg_depend
                WHERE classid = 'pg_class'::regclass
                    AND refclassid = 'pg_class'::regclass
                    AND refobjid IN (SELECT optics._list_installed_relations())
                    AND deptype = 'i'
            )
    LOOP
        IF v_relation.is_private OR v_relation.is_new THEN
            PERFORM optics._revoke_privileges(v_relation.relation_id);
        ELSE
            EXECUTE format('REVOKE ALL ON %s FROM PUBLIC', v_relation.relation_id);
        END IF;
    END LOOP;

    -- Roles are recognized by their privileges, so a REVOKE lasts.
    FOR v_role IN
        SELECT
            grantee::regrole AS role_id,
            grantee IN (
                SELECT (aclexplode(attacl)).grantee
                FROM pg_attribute
                WHERE attrelid = 'optics.run'::regclass AND attname = 'state'
            ) AND has_column_privilege(grantee, 'optics.run'::regclass, 'state', 'INSERT') AS is_writer
        FROM (
            SELECT (aclexplode(nspacl)).grantee FROM pg_namespace WHERE nspname = 'optics'
            INTERSECT
            SELECT (aclexplode(relacl)).grantee FROM pg_class WHERE oid = 'optics.alembic_version'::regclass
        ) AS readers
        WHERE NOT pg_has_role(grantee, current_user, 'USAGE')
            AND has_table_privilege(grantee, 'optics.ordering'::regclass, 'SELECT')
            AND has_function_privilege(grantee, 'optics.dbscan'::regproc, 'EXECUTE')
        ORDER BY grantee
    LOOP
        PERFORM optics._grant_access(v_role.role_id, v_role.is_writer);
    END LOOP;
END
$$;
