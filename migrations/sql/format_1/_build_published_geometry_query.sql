-- No SET search_path: the result names tables and types for the caller's path.
CREATE OR REPLACE FUNCTION optics._build_published_geometry_query(run optics.run)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_keys record;
    v_label_table regclass;
BEGIN
    SELECT array_agg(output_name) AS names, string_agg(format('%I AS %s', output_name, alias), ', ') AS columns
    INTO v_keys
    FROM optics._list_key_columns(run.id);

    SELECT published.labels
    INTO v_label_table
    FROM optics.publication, optics._get_published_tables(publication) AS published
    WHERE run_id = run.id
        AND has_table_privilege(published.labels, 'SELECT')
        AND has_schema_privilege((SELECT relnamespace FROM pg_catalog.pg_class WHERE oid = published.labels), 'USAGE')
        AND v_keys.names || 'geom'::text
            <@ ARRAY(
                SELECT attname::text COLLATE "default" FROM pg_catalog.pg_attribute WHERE attrelid = published.labels
            )
    ORDER BY published_at
    LIMIT 1;

    IF v_label_table IS NULL OR run.geom_column IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN format('SELECT %s, geom FROM %s', v_keys.columns, v_label_table);
END
$$;

COMMENT ON FUNCTION optics._build_published_geometry_query IS
'Builds a query for key_1, key_2, ... and geom in the run''s earliest readable publication, or returns NULL.';
