CREATE OR REPLACE FUNCTION optics._validate_cut(run_id bigint, eps double precision)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
BEGIN
    IF eps IS NULL OR eps < 0 OR eps = 'NaN' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cut must be a distance of 0 or more, got %s', coalesce(eps::text, 'NULL')),
            HINT = 'give it in the run''s unit';
    ELSIF eps > v_run.eps THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format(
                'cut must be at most run %s''s eps of %s, got %s', run_id, concat_ws(' ', v_run.eps, v_run.unit), eps
            ),
            HINT = 'choose a smaller cut, or run again with a larger eps';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._validate_cut IS 'Raises unless the run is finished and eps is from 0 to the run''s eps.';
