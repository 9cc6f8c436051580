CREATE OR REPLACE FUNCTION optics._validate_publication(
    run optics.run, target text,
    OUT table_schema text, OUT table_name text, OUT label_table regclass, OUT cluster_table regclass,
    OUT next_stable_id bigint
)
LANGUAGE plpgsql STABLE
SET quote_all_identifiers = off
AS $$
DECLARE
    v_columns record := optics._list_output_columns(run);
    v_output record;
    v_conflict text;
    v_constraint_name text;
BEGIN
    SELECT *
    INTO table_schema, table_name, label_table, cluster_table, next_stable_id
    FROM optics._resolve_publication_target(
        target, CASE WHEN run.source_is_remote IS NOT TRUE THEN run.source_schema END, run.source_table,
        run.read_relations
    );
    PERFORM optics._check_label_table(target, label_table, cluster_table);

    FOR v_output IN
        SELECT *
        FROM (VALUES (label_table, v_columns.label_columns), (cluster_table, v_columns.cluster_columns))
            AS outputs (table_id, column_definitions)
        WHERE table_id IS NOT NULL
    LOOP
        PERFORM optics._validate_table_owner(run, v_output.table_id);
        v_conflict := coalesce(
            optics._describe_geometry_conflict(run, v_output.table_id, cluster_table),
            'has no column "' || optics._find_missing_column(v_output.table_id, v_output.column_definitions) || '"'
        );
        IF v_conflict IS NULL AND v_output.table_id = label_table THEN
            SELECT 'has another key, ' || pg_get_constraintdef(primary_key.oid)
            INTO v_conflict
            FROM pg_catalog.pg_constraint AS primary_key,
                LATERAL (
                    SELECT array_agg(attnum) AS key_numbers
                    FROM optics._list_key_columns(run.id)
                    JOIN pg_catalog.pg_attribute ON attrelid = label_table AND attname = output_name
                ) AS run_key
            WHERE conrelid = label_table AND contype = 'p' AND NOT (conkey @> key_numbers AND conkey <@ key_numbers);
        END IF;
        IF v_conflict IS NOT NULL THEN
            RAISE datatype_mismatch USING
                MESSAGE = format('the run is incompatible with table %s, which %s', v_output.table_id, v_conflict),
                HINT = 'publish into another name, or drop both published tables';
        END IF;
    END LOOP;

    -- Its ON DELETE or ON UPDATE action would apply the previous run's cluster ids to the new labels.
    SELECT conname
    INTO v_constraint_name
    FROM pg_catalog.pg_constraint
    JOIN pg_catalog.pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
    WHERE conrelid = label_table AND confrelid = cluster_table AND attname = 'cluster_id';
    IF FOUND THEN
        RAISE invalid_foreign_key USING
            MESSAGE = format(
                'foreign key %I of table %s references cluster_id, which changes with every run',
                v_constraint_name, label_table
            ),
            HINT = 'make it reference stable_id';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._validate_publication IS
'Raises an error unless the run can be published into target. Returns what optics._resolve_publication_target does.';
