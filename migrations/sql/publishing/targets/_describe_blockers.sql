-- pg_blocking_pids only works while a backend waits, so the blockers are derived from the locks that they hold.
-- Every role can see these columns of pg_stat_activity.
CREATE OR REPLACE FUNCTION optics._describe_blockers(lock_key bigint, locked_tables regclass[], lock_modes text[])
RETURNS text
LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT pg_stat_clear_snapshot();

    SELECT coalesce(
        string_agg(
            CASE
                WHEN pid IS NULL THEN 'a prepared transaction'
                WHEN usename IS NULL THEN format('pid %s (a background process, such as autovacuum)', pid)
                ELSE format('pid %s (role %I, application %L)', pid, usename, application_name)
            END,
            ', ' ORDER BY pid
        ),
        'another session'
    )
    FROM (
        SELECT DISTINCT pid
        FROM pg_locks
        WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND pid IS DISTINCT FROM pg_backend_pid()
            AND (granted OR mode = 'AccessExclusiveLock')  -- such a request blocks those behind it in the queue
            AND CASE locktype
                WHEN 'advisory' THEN objsubid = 1 AND (classid::bigint << 32) | objid::bigint = lock_key
                WHEN 'relation' THEN relation = ANY (locked_tables::oid[]) AND mode = ANY (lock_modes)
            END
    ) AS blockers
    LEFT JOIN pg_stat_activity USING (pid)
$$;

COMMENT ON FUNCTION optics._describe_blockers IS
'Names the other sessions that hold the advisory lock lock_key, or a lock in one of lock_modes on one of locked_tables.';
