CREATE OR REPLACE FUNCTION optics._require_current_attempt(run_id bigint, attempt_started_at timestamptz)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run optics.run;
BEGIN
    SELECT * INTO v_run
    FROM optics.run
    WHERE id = run_id;
    IF (v_run.state = 'running' AND v_run.started_at = attempt_started_at) IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format(
            'run %s was stopped: %s',
            run_id,
            CASE WHEN FOUND THEN coalesce(v_run.error, 'this attempt has ended') ELSE 'it has been dropped' END
        );
    END IF;
END
$$;

COMMENT ON FUNCTION optics._require_current_attempt IS
'Raises unless the run is running, in the attempt that started at attempt_started_at.';
