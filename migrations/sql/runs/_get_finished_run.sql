CREATE OR REPLACE FUNCTION optics._get_finished_run(run_id bigint)
RETURNS optics.run
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run optics.run;
BEGIN
    SELECT * INTO v_run
    FROM optics.run
    WHERE id = run_id;
    IF NOT FOUND THEN
        RAISE no_data_found USING
            MESSAGE = format('there is no run %s', coalesce(run_id::text, 'NULL')),
            HINT = 'optics.run lists the runs, and optics.latest(name) returns the latest of a name';
    -- run --into publishes its run before it marks it as done, in one transaction.
    ELSIF v_run.state <> 'done' AND run_id::text IS DISTINCT FROM current_setting('optics.publishing_run_id', true) THEN
        RAISE no_data_found USING
            MESSAGE = format('run %s has no ordering, as its state is %s', run_id, v_run.state),
            HINT = 'optics.latest(name) returns the latest finished run';
    END IF;
    RETURN v_run;
END
$$;

COMMENT ON FUNCTION optics._get_finished_run IS 'Returns the row of a run, or raises an error if it has no ordering.';
