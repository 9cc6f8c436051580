CREATE OR REPLACE FUNCTION optics._drop_run(run_id bigint)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run optics.run;
BEGIN
    PERFORM optics._require_run_owner(run_id);
    SELECT * INTO v_run
    FROM optics.run
    WHERE id = run_id
    FOR UPDATE;
    IF NOT FOUND THEN  -- a concurrent call has dropped it
        RETURN;
    ELSIF v_run.state = 'running' AND NOT optics._is_orphaned(v_run) THEN
        RAISE 'run % is running', run_id USING HINT = format('stop it with SELECT optics.cancel(%s)', run_id);
    ELSIF v_run.is_protected THEN
        RAISE 'run % is protected', run_id USING HINT = format('run `pgoptics protect %s --off` first', run_id);
    ELSIF optics._delete_runs(ARRAY[run_id]) = '{}' THEN
        RAISE 'run % is published', run_id USING HINT = 'publish another run into its tables, or drop them';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._drop_run IS 'Deletes a run, or raises if it is running, protected or published.';
