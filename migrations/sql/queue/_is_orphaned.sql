CREATE OR REPLACE FUNCTION optics._is_orphaned(run optics.run)
RETURNS boolean
LANGUAGE plpgsql VOLATILE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF run.state <> 'running' THEN
        RETURN false;
    ELSIF pg_is_in_recovery() THEN  -- a replica does not see the primary's advisory locks
        RETURN run.heartbeat_at < clock_timestamp() - interval '10 minutes';
    ELSIF EXISTS (
        SELECT FROM pg_locks
        WHERE locktype = 'advisory'
            AND granted
            AND objsubid = 1  -- a lock with one bigint key, whose halves are classid and objid
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND (classid::bigint << 32) | objid::bigint = optics._get_lock_key(run.name, run.owned_by)
    ) THEN
        RETURN false;
    END IF;
    -- The attempt may have ended since the caller's snapshot. A volatile function takes a new one.
    RETURN EXISTS (
        SELECT FROM optics.run AS current_run
        WHERE current_run.id = run.id AND current_run.state = 'running' AND current_run.started_at = run.started_at
    );
END
$$;

COMMENT ON FUNCTION optics._is_orphaned IS
'Returns whether a run is in the running state but no process holds its lock.';
