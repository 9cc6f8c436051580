-- Bounds the number of partitions of optics.ordering. A query whose run id is not a constant plans and locks them all.
--
--   ordering                    LIST (run_id), with only a default partition
--     _ordering_all             LIST (is_dedicated)
--       _ordering_shared        the rows of any number of runs
--       _ordering_dedicated     RANGE (run_id, position); it has no default partition, so ATTACH blocks no reader
--         ordering_<run id>...  the tables of large runs
--
-- Row-level security without a policy makes each of these readable only through optics.ordering.

ALTER TABLE optics.run ADD COLUMN is_protected boolean NOT NULL DEFAULT false;
COMMENT ON COLUMN optics.run.is_protected IS 'Whether optics.protect keeps the run from being pruned or dropped';
CREATE INDEX run_running ON optics.run (name) WHERE state = 'running';
CREATE INDEX run_done ON optics.run (name, finished_at, id) WHERE state = 'done';
CREATE INDEX run_failed ON optics.run (name, finished_at, id) WHERE state = 'failed';

-- Tables are recorded by name, because a dump does not preserve oids.
CREATE TABLE optics._ordering_table (
    table_name text PRIMARY KEY,
    run_id bigint NOT NULL,
    attempt_started_at timestamptz,
    positions int8range,
    is_released boolean NOT NULL DEFAULT false
);
ALTER TABLE optics._ordering_table ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE optics._ordering_table IS 'The tables that pgoptics created for runs. It drops no other table';
COMMENT ON COLUMN optics._ordering_table.attempt_started_at IS 'run.started_at of the attempt that wrote the table';
COMMENT ON COLUMN optics._ordering_table.positions IS 'The positions that it holds; NULL for a table of groups';
COMMENT ON COLUMN optics._ordering_table.is_released IS 'Whether only snapshots older than this row can need the table';

CREATE TABLE optics._pending_ordering (run_id bigint PRIMARY KEY);
ALTER TABLE optics._pending_ordering ENABLE ROW LEVEL SECURITY;
COMMENT ON TABLE optics._pending_ordering IS 'Runs that have attached an ordering and are not yet known to be done';

-- Format 1 recorded no tables. An unattached one is ours only if its run is unfinished or dropped, and it or its
-- partitions have the constraint that the writer generated for that run.
INSERT INTO optics._ordering_table (table_name, run_id, is_released)
SELECT class.relname, parsed_name.run_id, true
FROM pg_class AS class
CROSS JOIN LATERAL (
    SELECT substring(class.relname FROM '^ordering_(\d{1,18})(?:_\d+)?$')::bigint
) AS parsed_name (run_id)
WHERE class.relnamespace = 'optics'::regnamespace
    AND class.relkind IN ('r', 'p')
    AND NOT class.relispartition
    AND parsed_name.run_id IN (SELECT id FROM optics.run WHERE state <> 'done' UNION ALL TABLE optics._dropped_run)
    AND EXISTS (
        SELECT FROM pg_constraint
        WHERE conrelid = ANY (class.oid || ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = class.oid))
            AND conname ~ format('^ordering_%s(_\d+)?_check$', parsed_name.run_id)
            AND starts_with(conname, class.relname || '_')
    );
DROP TABLE optics._dropped_run;

-- A pending detach belongs to a dropped run that no snapshot can see. It would make ADD COLUMN fail.
DO $$
DECLARE
    v_partition record;
BEGIN
    FOR v_partition IN
        SELECT oid::regclass AS table_id, relname, substring(relname FROM '^ordering_(\d{1,18})$')::bigint AS run_id
        FROM pg_inherits
        JOIN pg_class ON oid = inhrelid
        WHERE inhparent = 'optics.ordering'::regclass AND inhdetachpending
    LOOP
        BEGIN
            IF v_partition.run_id IS NOT NULL THEN
                EXECUTE format('DROP TABLE %s', v_partition.table_id);  -- unlike FINALIZE, it waits for no snapshot
                CONTINUE;
            END IF;
        EXCEPTION WHEN dependent_objects_still_exist THEN
            INSERT INTO optics._ordering_table (table_name, run_id, is_released)
            VALUES (v_partition.relname, v_partition.run_id, true);
        END;
        EXECUTE format('ALTER TABLE optics.ordering DETACH PARTITION %s FINALIZE', v_partition.table_id);
    END LOOP;
END
$$;

-- The existing rows take the first default, without a rewrite.
ALTER TABLE optics.ordering ADD COLUMN is_dedicated boolean NOT NULL DEFAULT true;
ALTER TABLE optics.ordering ALTER is_dedicated SET DEFAULT false;
COMMENT ON COLUMN optics.ordering.is_dedicated IS 'A partition key: whether the run has tables of its own';

CREATE TABLE optics._ordering_all (LIKE optics.ordering INCLUDING DEFAULTS) PARTITION BY LIST (is_dedicated);
CREATE TABLE optics._ordering_shared PARTITION OF optics._ordering_all FOR VALUES IN (false);
CREATE TABLE optics._ordering_dedicated PARTITION OF optics._ordering_all FOR VALUES IN (true)
PARTITION BY RANGE (run_id, position);
ALTER TABLE optics._ordering_all ENABLE ROW LEVEL SECURITY;
ALTER TABLE optics._ordering_shared ENABLE ROW LEVEL SECURITY;
ALTER TABLE optics._ordering_dedicated ENABLE ROW LEVEL SECURITY;
-- The planner assumes 1,000 rows per run. If it counted the runs, a few large ones would make it scan the whole table
-- for every run id that is not a constant.
ALTER TABLE optics._ordering_shared ALTER run_id SET (n_distinct = -0.001);

DO $$
DECLARE
    v_columns CONSTANT text := 'run_id, position, point_id, point_key, reachability, core_distance, predecessor, '
        'border_position, border_distance, weight';
    v_partition record;
    v_table regclass;
    v_is_released boolean;
BEGIN
    FOR v_partition IN
        SELECT class.oid::regclass AS table_id, class.relname, parsed_name.run_id, run.started_at,
            run.state IS NOT DISTINCT FROM 'done' AS is_done,
            class.relnamespace = 'optics'::regnamespace
                AND pg_get_expr(class.relpartbound, 0) = format('FOR VALUES IN (''%s'')', parsed_name.run_id)
                AS is_run_partition,
            run.n_points >= 10000 AND row_number() OVER (ORDER BY run.n_points DESC NULLS LAST, run.id DESC) <= 24
                AS is_large,
            EXISTS (
                SELECT FROM pg_depend
                WHERE refclassid = 'pg_class'::regclass
                    AND refobjid IN (SELECT relid FROM pg_partition_tree(class.oid))
                    AND classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass)
            ) AS has_dependents
        FROM pg_inherits
        JOIN pg_class AS class ON class.oid = inhrelid
        CROSS JOIN LATERAL (
            SELECT substring(class.relname FROM '^ordering_(\d{1,18})$')::bigint
        ) AS parsed_name (run_id)
        LEFT JOIN optics.run ON run.id = parsed_name.run_id
        WHERE inhparent = 'optics.ordering'::regclass
        ORDER BY parsed_name.run_id
    LOOP
        EXECUTE format('ALTER TABLE optics.ordering DETACH PARTITION %s', v_partition.table_id);
        IF NOT v_partition.is_run_partition THEN
            -- A table of hooks/merge_format_1_partitions.sql, or one that a user attached, which is left to that user.
            EXECUTE format(
                'INSERT INTO optics._ordering_shared (%1$s) SELECT %1$s FROM %2$s '
                'WHERE run_id IN (SELECT id FROM optics.run)',
                v_columns, v_partition.table_id
            );
            IF v_partition.relname ~ '^_merged_ordering_\d+$' THEN
                EXECUTE format('DROP TABLE %s', v_partition.table_id);
            END IF;
            CONTINUE;
        END IF;

        EXECUTE format(
            'ALTER TABLE optics._ordering_dedicated ATTACH PARTITION %1$s '
            'FOR VALUES FROM (%2$s, 0) TO (%2$s, MAXVALUE)',
            v_partition.table_id, v_partition.run_id
        );
        FOR v_table IN SELECT relid FROM pg_partition_tree(v_partition.table_id) LOOP
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL', v_table);
        END LOOP;
        v_is_released := NOT v_partition.is_done OR (v_partition.is_large OR v_partition.has_dependents) IS NOT TRUE;
        -- The emptied table stays attached until it is reclaimed, for snapshots that predate this transaction.
        IF v_partition.is_done AND v_is_released THEN
            EXECUTE format(
                'WITH moved_rows AS (DELETE FROM %2$s RETURNING %1$s) '
                'INSERT INTO optics._ordering_shared (%1$s) TABLE moved_rows',
                v_columns, v_partition.table_id
            );
        END IF;
        INSERT INTO optics._ordering_table (table_name, run_id, attempt_started_at, positions, is_released)
        VALUES (v_partition.relname, v_partition.run_id, v_partition.started_at, int8range(0, NULL), v_is_released);
    END LOOP;
END
$$;

ALTER TABLE optics._ordering_shared ADD PRIMARY KEY (run_id, position);
ALTER TABLE optics.ordering ATTACH PARTITION optics._ordering_all DEFAULT;
DELETE FROM optics.run_group WHERE run_id IN (SELECT id FROM optics.run WHERE state <> 'done');
