-- Any writer may call this, because it deletes only rows that no run can use.
CREATE OR REPLACE FUNCTION optics._delete_abandoned_rows()
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_pending_ids CONSTANT bigint[] := ARRAY(SELECT run_id FROM optics._pending_ordering);
    v_run_id bigint;
BEGIN
    PERFORM optics._require_writer();
    -- The row lock keeps a worker from starting a new attempt meanwhile.
    FOR v_run_id IN
        SELECT id
        FROM optics.run
        WHERE id = ANY (v_pending_ids) AND state IN ('queued', 'failed')
        FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM optics._ordering_shared WHERE run_id = v_run_id;
        DELETE FROM optics.run_group WHERE run_id = v_run_id;
        DELETE FROM optics._pending_ordering WHERE run_id = v_run_id;
    END LOOP;
    DELETE FROM optics._pending_ordering
    WHERE run_id IN (
        SELECT pending.run_id
        FROM optics._pending_ordering AS pending
        WHERE pending.run_id = ANY (ARRAY(SELECT id FROM optics.run WHERE id = ANY (v_pending_ids) AND state = 'done'))
        FOR UPDATE SKIP LOCKED
    );
END
$$;

COMMENT ON FUNCTION optics._delete_abandoned_rows IS
'Deletes the shared rows and the groups of every attempt that attached its ordering and then did not finish.';
