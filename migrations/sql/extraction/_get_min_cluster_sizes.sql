-- scikit-learn defaults to min_samples for xi and to 5 for HDBSCAN, which split a large table into many tiny
-- clusters. The default here grows with the group: max(min_pts, floor(sqrt(total weight))).
CREATE OR REPLACE FUNCTION optics._get_min_cluster_sizes(
    run_id bigint,
    min_cluster_size bigint,
    OUT group_starts double precision[],  -- by group: its first position, as thresholds for width_bucket
    OUT min_sizes bigint[]  -- by group: min_cluster_size, or the default if that is NULL
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_custom_plan  -- in a generic plan, width_bucket copies its array for every row
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
    v_group_weights numeric[];
BEGIN
    IF min_cluster_size < 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('min_cluster_size must be from 1 to 2^63 - 1, got %s', min_cluster_size),
            HINT = 'omit it for the default';
    END IF;

    SELECT coalesce(array_agg(run_group.first_position ORDER BY run_group.group_id), '{}'),
        array_agg(run_group.last_position - run_group.first_position + 1 ORDER BY run_group.group_id)
    INTO group_starts, v_group_weights
    FROM optics.run_group
    WHERE run_group.run_id = v_run.id;

    IF v_run.weight_column IS NOT NULL AND min_cluster_size IS NULL THEN
        v_group_weights := ARRAY(
            SELECT sum(ordering.weight)
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
            GROUP BY width_bucket(ordering.position::double precision, group_starts)
            ORDER BY min(ordering.position)
        );
    END IF;

    min_sizes := ARRAY(
        SELECT coalesce(min_cluster_size, greatest(v_run.min_pts, floor(sqrt(group_weight::double precision))::bigint))
        FROM unnest(v_group_weights) AS group_weight
    );
END
$$;

COMMENT ON FUNCTION optics._get_min_cluster_sizes IS
'Returns the first position and the minimum cluster size of each group.';
