-- A writer gets only column privileges. UPDATE or DELETE on a whole table would also let it lock that table.
CREATE OR REPLACE FUNCTION optics._grant_access(grantee regrole, is_writer boolean)
RETURNS void
LANGUAGE plpgsql STRICT
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_protected_run_columns CONSTANT name[] := '{id, submitted_by, owned_by, source_dependencies}';
    v_grant record;
BEGIN
    EXECUTE format('GRANT USAGE ON SCHEMA optics TO %s', grantee);
    EXECUTE format(
        'GRANT EXECUTE ON ROUTINE %s TO %s',
        (SELECT string_agg(routine::text, ', ') FROM optics._list_installed_routines() AS routine),
        grantee
    );
    EXECUTE format(
        'GRANT SELECT ON %s TO %s',
        (
            SELECT string_agg(oid::regclass::text, ', ')
            FROM pg_class
            WHERE oid IN (SELECT optics._list_installed_relations()) AND NOT starts_with(relname, '_')
        ),
        grantee
    );
    FOR v_grant IN
        SELECT
            attrelid::regclass AS relation_id,
            string_agg(quote_ident(attname), ', ') AS insert_columns,
            -- Renaming an old run would make its role the first user of the new name.
            string_agg(quote_ident(attname), ', ') FILTER (WHERE attname <> 'name') AS update_columns
        FROM pg_attribute
        WHERE is_writer
            AND attnum > 0
            AND NOT attisdropped
            AND (
                attrelid = 'optics.publication'::regclass
                OR attrelid = 'optics.run'::regclass AND attname <> ALL (v_protected_run_columns)
            )
        GROUP BY attrelid
    LOOP
        EXECUTE format(
            'GRANT INSERT (%s), UPDATE (%s) ON %s TO %s',
            v_grant.insert_columns, v_grant.update_columns, v_grant.relation_id, grantee
        );
    END LOOP;
END
$$;

COMMENT ON FUNCTION optics._grant_access IS
'Makes a role a reader or a writer. Policies decide which runs its privileges apply to.';
