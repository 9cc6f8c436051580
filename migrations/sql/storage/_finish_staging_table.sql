CREATE OR REPLACE FUNCTION optics._finish_staging_table(
    run_id bigint,
    table_name text,
    ordering_row_count bigint  -- of all parts together
)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_table regclass;
    v_positions int8range;
BEGIN
    PERFORM optics._require_run_owner(run_id);
    SELECT class.oid, recorded.positions INTO v_table, v_positions
    FROM optics._ordering_table AS recorded
    JOIN pg_class AS class ON class.oid = to_regclass(format('optics.%I', recorded.table_name))
    WHERE recorded.table_name = _finish_staging_table.table_name
        AND recorded.run_id = _finish_staging_table.run_id
        AND NOT class.relrowsecurity;
    IF NOT FOUND THEN
        RAISE undefined_table USING MESSAGE = format('run %s has no unfinished staging table %I', run_id, table_name);
    END IF;

    PERFORM optics._revoke_privileges(v_table);  -- the caller's INSERT
    -- Row-level security also excludes pg_read_all_data. A replica identity permits DELETE under logical replication.
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, REPLICA IDENTITY FULL', v_table);

    IF v_positions IS NOT NULL AND optics._get_dedicated_table_limit(ordering_row_count) > 0 THEN
        -- The heap is in position order, so a BRIN index serves range scans at a fraction of a B-tree's cost.
        EXECUTE format('CREATE INDEX ON %s USING brin (position)', v_table);
        EXECUTE format('ANALYZE %s (run_id, core_distance)', v_table);
    END IF;
END
$$;

COMMENT ON FUNCTION optics._finish_staging_table IS
'Makes a filled staging table private, and indexes it if it can become a partition.';
