-- Format 1 has one partition per run, and one transaction cannot lock thousands of tables. Before revision 0002, this
-- script runs in as many transactions as necessary. Each merges 100 partitions into one, and leaves valid format 1.
DO $$
DECLARE
    v_partition record;
    v_merged_table text;
    v_run_ids bigint[] := '{}';
BEGIN
    IF (SELECT version_num FROM optics.alembic_version) <> '0001' THEN  -- a concurrent migration has finished
        RETURN;
    END IF;
    LOCK TABLE ONLY optics.ordering;
    FOR v_partition IN
        SELECT class.oid::regclass AS table_id, parsed_name.run_id
        FROM pg_inherits
        JOIN pg_class AS class ON class.oid = inhrelid
        CROSS JOIN LATERAL (
            SELECT substring(class.relname FROM '^ordering_(\d{1,18})$')::bigint
        ) AS parsed_name (run_id)
        LEFT JOIN optics.run ON run.id = parsed_name.run_id
        WHERE inhparent = 'optics.ordering'::regclass
            AND NOT inhdetachpending
            AND class.relnamespace = 'optics'::regnamespace
            AND pg_get_expr(class.relpartbound, 0) = format('FOR VALUES IN (''%s'')', parsed_name.run_id)
        -- The largest runs come last, because the revision lets them keep their tables.
        ORDER BY row_number() OVER (ORDER BY run.n_points DESC NULLS LAST, run.id DESC) <= 24, parsed_name.run_id
    LOOP
        BEGIN
            IF v_run_ids = '{}' THEN
                v_merged_table := format('optics.%I', '_merged_ordering_' || v_partition.run_id);
                EXECUTE format('CREATE TABLE %s (LIKE optics.ordering)', v_merged_table);
            END IF;
            EXECUTE format('INSERT INTO %1$s TABLE %2$s; DROP TABLE %2$s', v_merged_table, v_partition.table_id);
            v_run_ids := v_run_ids || v_partition.run_id;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            CONTINUE;  -- a user's object depends on the partition, which therefore stays
        END;
        EXIT WHEN cardinality(v_run_ids) = 100;
    END LOOP;
    IF v_run_ids <> '{}' THEN
        EXECUTE format(
            'ALTER TABLE optics.ordering ATTACH PARTITION %s FOR VALUES IN (%s)',
            v_merged_table, array_to_string(v_run_ids, ', ')
        );
    END IF;
END
$$;
