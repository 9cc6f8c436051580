-- The inverse of the empirical distribution function, without interpolation. A row of weight w counts as w points.
CREATE OR REPLACE FUNCTION optics.core_percentile(run_id bigint, percent double precision)
RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
BEGIN
    IF (percent BETWEEN 0 AND 100) IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('percent must be a percentile from 0 to 100, got %s', coalesce(percent::text, 'NULL')),
            HINT = 'use 50 for the median core distance';
    END IF;

    IF v_run.weight_column IS NULL THEN
        RETURN (
            SELECT percentile_disc(percent / 100) WITHIN GROUP (ORDER BY ordering.core_distance)
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
        );
    END IF;
    RETURN (
        SELECT min(core_distance)
        FROM (
            SELECT ordering.core_distance,
                sum(ordering.weight) OVER (ORDER BY ordering.core_distance) AS cumulative_weight,
                sum(ordering.weight) OVER () AS total_weight
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
        ) AS distribution
        WHERE cumulative_weight >= percent / 100 * total_weight
    );
END
$$;

COMMENT ON FUNCTION optics.core_percentile IS
'Returns the smallest cut at which this percentage of the points is core, or Infinity if the run''s eps is too small.';
