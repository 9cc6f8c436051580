-- This has the structure of optics.dbscan, so that the planner inlines it and the rows stream. The comments there
-- explain the INOUT run_id and the empty branch.
CREATE OR REPLACE FUNCTION optics.xi(
    run_id bigint,
    xi double precision DEFAULT 0.05,
    min_cluster_size bigint DEFAULT NULL,
    leaves_only boolean DEFAULT true,
    variant text DEFAULT 'default'
)
RETURNS TABLE ("position" bigint, point_id bigint, point_key text, cluster_id integer)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT labels.*
    FROM optics._get_xi_label_ranges(xi.run_id, xi.xi, xi.min_cluster_size, xi.leaves_only, xi.variant) AS ranges,
    LATERAL (
        SELECT ordering.position, ordering.point_id, ordering.point_key,
            nullif(
                ranges.labels[pg_catalog.width_bucket(ordering.position::double precision, ranges.range_starts)], -1
            ) AS cluster_id
        FROM optics.ordering
        WHERE ordering.run_id = ranges.run_id
        UNION ALL
        SELECT NULL, NULL, NULL, NULL
        WHERE ranges.run_id IS NULL
        OFFSET 0
    ) AS labels
$$;

COMMENT ON FUNCTION optics.xi IS
'One row per point, with its leaf in optics.xi_tree or, without leaves_only, its deepest cluster. Noise has NULL.';
