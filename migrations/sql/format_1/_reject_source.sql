CREATE OR REPLACE FUNCTION optics._reject_source(run_id bigint, problem text)
RETURNS boolean
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
BEGIN
    RAISE data_exception USING
        MESSAGE = format('run %s stores no geometry (format 1), and its source ', run_id)
            || format('%I.%I %s', v_run.source_schema, v_run.source_table, problem),
        HINT = 'run again';
END
$$;

COMMENT ON FUNCTION optics._reject_source IS
'Raises the error for a format 1 run whose source cannot supply its geometries. Returns NULL if problem is NULL.';
