CREATE OR REPLACE FUNCTION optics._attach_ordering(run_id bigint, attempt_started_at timestamptz, row_count bigint)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run_id CONSTANT bigint := run_id;
    v_tables optics._ordering_table[];
    v_table optics._ordering_table;
    v_parts optics._ordering_table[];
    v_has_earlier_partition boolean;
    v_partition_count integer;
BEGIN
    PERFORM optics._require_run_owner(v_run_id);
    -- These locks exclude cleanup, deletion and the attaching of another attempt, but not heartbeats or optics.cancel.
    PERFORM FROM optics.run WHERE id = v_run_id FOR KEY SHARE;
    PERFORM FROM optics._ordering_table AS recorded WHERE recorded.run_id = v_run_id ORDER BY table_name FOR UPDATE;
    PERFORM optics._require_current_attempt(v_run_id, attempt_started_at);

    SELECT array_agg(recorded ORDER BY recorded.positions) FILTER (WHERE is_staged),
        array_agg(recorded ORDER BY recorded.positions) FILTER (WHERE is_staged AND recorded.positions IS NOT NULL),
        bool_or(class.relispartition)
    INTO v_tables, v_parts, v_has_earlier_partition
    FROM optics._ordering_table AS recorded
    JOIN pg_class AS class ON class.oid = to_regclass(format('optics.%I', recorded.table_name))
    CROSS JOIN LATERAL (
        SELECT recorded.attempt_started_at = _attach_ordering.attempt_started_at
            AND class.relrowsecurity  -- set by optics._finish_staging_table
            AND NOT class.relispartition
    ) AS staging (is_staged)
    WHERE recorded.run_id = v_run_id;
    IF coalesce((SELECT range_agg(positions) FROM unnest(v_parts)), '{}') <> multirange(int8range(0, row_count)) THEN
        RAISE data_exception USING
            MESSAGE = format('the staging tables of run %s do not cover its %s positions', v_run_id, row_count);
    END IF;
    -- Before any lock that other runs need, because pg_dump or autovacuum can hold these tables.
    FOREACH v_table IN ARRAY coalesce(v_tables, '{}') LOOP
        EXECUTE format('LOCK TABLE optics.%I', v_table.table_name);
    END LOOP;

    -- An earlier attempt may have attached its ordering. Readers can keep its partitions from being dropped.
    INSERT INTO optics._pending_ordering VALUES (v_run_id) ON CONFLICT DO NOTHING;
    DELETE FROM optics.run_group WHERE run_group.run_id = v_run_id;
    DELETE FROM optics._ordering_shared AS ordering WHERE ordering.run_id = v_run_id;
    IF v_has_earlier_partition THEN
        DELETE FROM optics._ordering_dedicated AS ordering WHERE ordering.run_id = v_run_id;
    END IF;
    UPDATE optics._ordering_table AS recorded
    SET is_released = true
    WHERE recorded.run_id = v_run_id AND recorded.attempt_started_at <> _attach_ordering.attempt_started_at;

    v_table := v_tables[cardinality(v_tables)];  -- a NULL range sorts last
    IF v_table.table_name IS NOT NULL AND v_table.positions IS NULL THEN
        PERFORM optics._move_staged_rows(v_table, 'optics.run_group');
    ELSIF row_count > 0 THEN
        INSERT INTO optics.run_group (run_id, group_id, first_position, last_position)
        VALUES (v_run_id, 0, 0, row_count - 1);
    END IF;

    SELECT count(*) + cardinality(v_parts) INTO v_partition_count
    FROM pg_inherits
    WHERE inhparent = 'optics._ordering_dedicated'::regclass;
    IF v_partition_count <= optics._get_dedicated_table_limit(row_count) AND NOT v_has_earlier_partition THEN
        FOREACH v_table IN ARRAY v_parts LOOP
            EXECUTE format(
                'ALTER TABLE optics._ordering_dedicated ATTACH PARTITION optics.%I FOR VALUES FROM %s TO %s',
                v_table.table_name, ROW(v_run_id, lower(v_table.positions)), ROW(v_run_id, upper(v_table.positions))
            );
        END LOOP;
        RETURN;
    END IF;
    FOREACH v_table IN ARRAY coalesce(v_parts, '{}') LOOP
        PERFORM optics._move_staged_rows(v_table, 'optics._ordering_shared');
    END LOOP;
    IF row_count >= 100000 THEN  -- the planner would otherwise expect far too few rows for this run
        ANALYZE (SKIP_LOCKED) optics._ordering_shared (run_id, core_distance);
    END IF;
END
$$;

COMMENT ON FUNCTION optics._attach_ordering IS
'Makes an attempt''s staging tables part of optics.ordering and optics.run_group. Call it in a transaction of its own.';
