CREATE OR REPLACE FUNCTION optics._merge_output_tables(
    run optics.run, point_query text, label_table regclass, cluster_table regclass, timeout interval,
    INOUT next_stable_id bigint, OUT point_count bigint, OUT noise_count bigint,
    OUT cluster_count bigint, OUT max_level double precision
)
LANGUAGE plpgsql
SET lock_timeout = 0  -- this clause restores the caller's value on exit
AS $$
DECLARE
    v_output_tables CONSTANT regclass[] := ARRAY[label_table, cluster_table];
    v_id_offset integer := 0;
    v_constraint_name text;
    v_table_name text;
    v_detail text;
BEGIN
    PERFORM set_config('lock_timeout', ceil(1000 * extract(epoch FROM timeout))::text, true);

    -- cluster_id is permuted between runs. A unique index that is checked after each row, as the primary key of a
    -- format 1 table is, needs the ids to pass through an unused range.
    IF EXISTS (
        SELECT
        FROM pg_catalog.pg_index
        JOIN pg_catalog.pg_attribute ON attrelid = indrelid AND attnum = ANY (indkey)
        WHERE indrelid = cluster_table AND attname = 'cluster_id' AND indisunique AND indimmediate
    ) THEN
        v_id_offset := 1 << 30;
    END IF;
    SELECT *
    INTO next_stable_id, point_count, noise_count, cluster_count, max_level
    FROM optics._publish_labels(
        run, point_query, label_table, optics._build_cluster_merge(run, cluster_table, v_id_offset), next_stable_id
    );
    IF v_id_offset > 0 THEN
        EXECUTE format('UPDATE ONLY %s SET cluster_id = cluster_id - $1 WHERE cluster_id >= $1', cluster_table)
        USING v_id_offset;
    END IF;

EXCEPTION
    WHEN foreign_key_violation OR restrict_violation THEN
        GET STACKED DIAGNOSTICS
            v_constraint_name = CONSTRAINT_NAME, v_table_name = TABLE_NAME, v_detail = PG_EXCEPTION_DETAIL;
        RAISE foreign_key_violation USING
            MESSAGE = format(
                'foreign key %I of table %I blocks publishing into %s (%s)',
                v_constraint_name, v_table_name, label_table, rtrim(v_detail, '.')
            ),
            HINT = 'delete the referencing rows, or declare the foreign key on stable_id or the key columns, '
                'with ON DELETE SET NULL or ON DELETE CASCADE';
    WHEN lock_not_available THEN
        -- The wait was for a row lock, or for a referencing table.
        PERFORM optics._raise_lock_timeout(
            label_table::text,
            timeout,
            optics._describe_blockers(
                NULL,
                v_output_tables || ARRAY(
                    SELECT conrelid::regclass FROM pg_catalog.pg_constraint WHERE confrelid = ANY (v_output_tables)
                ),
                ARRAY[
                    'RowShareLock', 'RowExclusiveLock', 'ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock',
                    'AccessExclusiveLock'
                ]
            )
        );
END
$$;

COMMENT ON FUNCTION optics._merge_output_tables IS
'Merges the rows of point_query into both published tables, and explains the failures that users'' objects can cause. '
'timeout limits each wait for a lock.';
