CREATE OR REPLACE FUNCTION optics._release_deleted_runs()
RETURNS trigger
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run_ids CONSTANT bigint[] := ARRAY(SELECT id FROM deleted_runs);
BEGIN
    -- A snapshot that sees a run also sees its deleted rows. That does not hold for a dropped table, so those remain.
    DELETE FROM optics._ordering_shared WHERE run_id = ANY (v_run_ids);
    DELETE FROM optics._pending_ordering WHERE run_id = ANY (v_run_ids);
    UPDATE optics._ordering_table SET is_released = true WHERE run_id = ANY (v_run_ids);
    RETURN NULL;
END
$$;

COMMENT ON FUNCTION optics._release_deleted_runs IS
'Deletes the shared rows of deleted runs, and marks their tables for optics._drop_obsolete_table.';

CREATE OR REPLACE TRIGGER release_storage
AFTER DELETE ON optics.run
REFERENCING OLD TABLE AS deleted_runs
FOR EACH STATEMENT EXECUTE FUNCTION optics._release_deleted_runs();
