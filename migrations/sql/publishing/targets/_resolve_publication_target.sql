-- It takes the source's name and not a run, so that a target can be validated before the source is opened.
CREATE OR REPLACE FUNCTION optics._resolve_publication_target(
    target text, source_schema text, source_table text, read_relations text[] DEFAULT '{}',
    OUT table_schema text, OUT table_name text, OUT label_table regclass, OUT cluster_table regclass,
    OUT next_stable_id bigint
)
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_target record := optics._parse_table_name(target);
    v_cluster_table_name CONSTANT text := v_target.table_name || '_clusters';
    v_max_name_bytes CONSTANT integer := 63 - length('_clusters');
    v_publication optics.publication;
    v_published_tables record;
    v_unrelated_table regclass;
    v_read_table regclass;
BEGIN
    table_schema := v_target.table_schema;
    table_name := v_target.table_name;
    IF octet_length(table_name) NOT BETWEEN 1 AND v_max_name_bytes THEN
        RAISE invalid_name USING
            MESSAGE = format('the name of a published table must have 1 to %s bytes, got %L', v_max_name_bytes, target),
            HINT = 'publish into another name';
    END IF;
    PERFORM optics._validate_output_schema(table_schema, table_name);

    SELECT *
    INTO v_publication
    FROM optics.publication
    WHERE (publication.table_schema, publication.table_name) = (v_target.table_schema, v_target.table_name);
    next_stable_id := coalesce(v_publication.next_stable_id, 0);
    v_published_tables := optics._get_published_tables(v_publication);
    label_table := to_regclass(format('%I.%I', table_schema, table_name));
    cluster_table := to_regclass(format('%I.%I', table_schema, v_cluster_table_name));
    v_unrelated_table := coalesce(
        nullif(label_table, v_published_tables.labels), nullif(cluster_table, v_published_tables.clusters)
    );
    IF v_unrelated_table IS NOT NULL THEN
        RAISE duplicate_table USING
            MESSAGE = format('table %s exists and was not created by publishing', v_unrelated_table),
            HINT = 'publish into another name, or drop that table';
    END IF;

    -- has_table_privilege is NULL for a table that does not exist yet.
    IF ((label_table IS NULL OR cluster_table IS NULL) AND NOT has_schema_privilege(table_schema, 'CREATE')) OR EXISTS (
        SELECT
        FROM unnest(ARRAY[label_table, cluster_table]) AS output_table,
            unnest(ARRAY['INSERT', 'UPDATE', 'DELETE']) AS privilege
        WHERE NOT has_table_privilege(output_table, privilege)
    ) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I may not write %I.%I', current_user, table_schema, table_name),
            HINT = 'publish into a schema where it can create tables, as schema.name, '
                'or grant it INSERT, UPDATE and DELETE on both tables';
    END IF;

    IF source_schema IS NOT NULL THEN
        v_read_table := optics._find_read_table(
            read_relations || format('%I.%I', source_schema, source_table), ARRAY[label_table, cluster_table]
        );
    END IF;
    IF v_read_table IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format(
                'publishing into %L would overwrite the source: the run on %I reads table %s',
                target, source_table, v_read_table
            ),
            HINT = 'publish into another name';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._resolve_publication_target IS
'Validates a publication''s target, and returns its schema, its name, its existing tables and its first unused '
'stable id. source_schema and source_table name the table that the run reads; NULL if that is in another database. '
'read_relations is as in optics.run.';
