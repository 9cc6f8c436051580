-- Each leaf cluster is one range of optics._get_xi_label_ranges, and range_index indexes its labels and levels.
-- A leaf's level is its maximum reachability, or its minimum core distance if that is larger. The reachability of its
-- first point is excluded, because that is a distance to a point outside the cluster.
-- Noise has the level -1, because subscripting an array that contains a NULL takes linear time. Each OFFSET 0 stops
-- the planner from pulling a subquery up, which would evaluate its expressions once per reference.
CREATE OR REPLACE FUNCTION optics._build_xi_label_query(run optics.run, xi double precision, min_cluster_size bigint)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1  -- so that the text of xi converts back to the same value
AS $$
DECLARE
    v_template CONSTANT text := $sql$
        SELECT points.position, points.point_id, points.point_key, points.weight,
            nullif(ranges.labels[points.range_index], -1) AS cluster_id,
            coalesce(points.core_distance <= ranges.levels[points.range_index], false) AS is_core,
            ranges.levels[points.range_index] AS level, points.geom
        FROM (
            SELECT range_starts, labels, ARRAY(
                SELECT CASE WHEN labels[range_index] >= 0 THEN coalesce(level, -1) ELSE -1 END
                FROM generate_subscripts(labels, 1) AS range_index
                LEFT JOIN (
                    SELECT range_index,
                        greatest(
                            max(reachability) FILTER (WHERE position > range_starts[range_index]),
                            min(core_distance)
                        ) AS level
                    FROM (
                        SELECT ordering.*, width_bucket(position::double precision, range_starts) AS range_index
                        FROM optics.ordering
                        WHERE ordering.run_id = {{run_id}}
                        OFFSET 0
                    ) AS range_points
                    GROUP BY range_index
                ) AS range_levels USING (range_index)
                ORDER BY range_index
            ) AS levels
            FROM optics._get_xi_label_ranges(
                {{run_id}}, {{xi}}, {{min_cluster_size}}, leaves_only => true, variant => 'default'
            )
            OFFSET 0
        ) AS ranges,
        LATERAL (
            SELECT ordering.*, width_bucket(ordering.position::double precision, ranges.range_starts) AS range_index
            FROM ({{ordering_query}}) AS ordering
            OFFSET 0
        ) AS points
    $sql$;
BEGIN
    RETURN optics._render_template(v_template, jsonb_build_object(
        'run_id', run.id,
        'ordering_query', optics._build_ordering_query(run, optics._has_geometry(run)),
        'xi', quote_literal(xi),
        'min_cluster_size', quote_nullable(min_cluster_size)
    ));
END
$$;

COMMENT ON FUNCTION optics._build_xi_label_query IS
'Builds the relation of optics._build_label_query for the leaf clusters of xi extraction.';
