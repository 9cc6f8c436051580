-- A table that is obsolete stays so: a run can become done only in the attempt that is running.
-- Any writer may call this, because pg_class shows the same names.
CREATE OR REPLACE FUNCTION optics._list_obsolete_tables()
RETURNS TABLE (
    table_name text,
    owner_id oid,
    is_released boolean,
    is_attached boolean,
    is_detach_pending boolean,
    is_visible boolean  -- whether another session has a snapshot from before the release
)
LANGUAGE sql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT optics._require_writer();
    SELECT recorded.table_name, class.relowner, recorded.is_released,
        inheritance.inhrelid IS NOT NULL,
        inheritance.inhdetachpending IS TRUE,
        recorded.is_released AND EXISTS (
            SELECT FROM pg_stat_activity
            WHERE datname = current_database()
                AND pid <> pg_backend_pid()
                AND usesysid IS NOT NULL  -- autovacuum, which reads no ordering, has none
                AND age(backend_xmin) >= age(recorded.xmin)
        )
    FROM optics._ordering_table AS recorded
    LEFT JOIN pg_class AS class ON class.oid = to_regclass(format('optics.%I', recorded.table_name))
    LEFT JOIN pg_inherits AS inheritance ON inheritance.inhrelid = class.oid
    WHERE recorded.is_released OR NOT EXISTS (
        SELECT FROM optics.run
        WHERE id = recorded.run_id
            AND (
                (state = 'running' AND started_at = recorded.attempt_started_at)
                OR (state = 'done' AND (class.relispartition OR started_at = recorded.attempt_started_at))
            )
    )
    -- A pending detach must be finalized before another can start.
    ORDER BY inheritance.inhdetachpending DESC NULLS LAST, recorded.run_id, recorded.table_name
$$;

COMMENT ON FUNCTION optics._list_obsolete_tables IS 'Lists the recorded tables of deleted runs and of ended attempts.';
