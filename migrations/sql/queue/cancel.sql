CREATE OR REPLACE FUNCTION optics.cancel(run_id bigint)
RETURNS boolean
LANGUAGE plpgsql STRICT
AS $$
BEGIN
    -- A running process stops at its next heartbeat. It cannot finish the run first: that requires the running state.
    UPDATE optics.run
    SET state = 'failed', error = 'cancelled by ' || session_user, finished_at = pg_catalog.clock_timestamp()
    WHERE id = run_id AND state IN ('queued', 'running');
    IF FOUND THEN
        RETURN true;
    ELSIF EXISTS (SELECT FROM optics.run WHERE id = run_id AND state IN ('queued', 'running')) THEN
        PERFORM optics._require_run_owner(run_id);  -- a policy has excluded the row from the update
    END IF;
    RETURN false;
END
$$;

COMMENT ON FUNCTION optics.cancel IS
'Cancels a queued or running run. Returns false if the run does not exist or has already ended.';
