-- No SET search_path: format_type must qualify type names for the caller's path.
CREATE OR REPLACE FUNCTION optics._list_key_columns(run_id bigint)
RETURNS TABLE (ordinal bigint, source_name text, output_name text, alias text, type_name text, expression text)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT
        key_column.ordinal,
        key_column.name,
        CASE
            WHEN lower(key_column.name) IN ('cluster_id', 'stable_id', 'is_core', 'geom')
            THEN 'source_' || key_column.name
            ELSE key_column.name
        END,
        'key_' || key_column.ordinal,
        resolved_type.name,
        format(
            'CAST(%s AS %s)',
            CASE
                WHEN run.integer_key THEN 'point_id'
                WHEN cardinality(run.key_columns) = 1 THEN 'point_key COLLATE "default"'
                ELSE format(
                    'optics._get_key_field(point_key COLLATE "default", %s, %s)',
                    key_column.ordinal, cardinality(run.key_columns)
                )
            END,
            resolved_type.name
        )
    FROM optics._get_finished_run(run_id) AS run,
        unnest(run.key_columns, run.key_types) WITH ORDINALITY AS key_column (name, stored_type, ordinal),
        -- A type that was dropped, or that exists only in a remote database, falls back to text.
        format_type(
            optics._resolve_trusted_type(coalesce(
                to_regtype(key_column.stored_type),
                (
                    SELECT atttypid
                    FROM pg_catalog.pg_attribute
                    JOIN pg_catalog.pg_class AS class ON class.oid = attrelid
                    JOIN pg_catalog.pg_namespace AS namespace ON namespace.oid = relnamespace
                    WHERE (nspname, relname, attname) = (run.source_schema, run.source_table, key_column.name)
                ),
                'text'::regtype
            )),
            -1
        ) AS resolved_type (name)
    ORDER BY key_column.ordinal
$$;

COMMENT ON FUNCTION optics._list_key_columns IS
'Lists a run''s key columns: the name in the source, in label tables and in generated queries, the type, '
'and the expression that computes the value from point_id or point_key.';
