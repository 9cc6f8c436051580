-- A cluster's level is the lowest at which it contains all of its points. Noise has the level -1, because subscripting
-- an array that contains a NULL takes linear time. Each OFFSET 0 stops the planner from pulling a subquery up, which
-- would evaluate its expressions once per reference.
CREATE OR REPLACE FUNCTION optics._build_hdbscan_label_query(run optics.run, min_cluster_size bigint)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_template CONSTANT text := $sql$
        SELECT points.position, points.point_id, points.point_key, points.weight,
            nullif(tree.label_by_node[points.node], -1) AS cluster_id,
            coalesce(points.core_distance <= tree.level_by_node[points.node], false) AS is_core,
            tree.level_by_node[points.node] AS level, points.geom
        FROM (
            SELECT node_by_point, label_by_node, ARRAY(
                SELECT coalesce(complete_levels[selected_ancestors[cluster_index]], -1)
                FROM unnest(cluster_by_node) AS cluster_index
            ) AS level_by_node
            FROM optics._build_condensed_tree({{run_id}}, {{min_cluster_size}})
            OFFSET 0
        ) AS tree,
        LATERAL (
            SELECT ordering.*, tree.node_by_point[ordering.position + 1] AS node
            FROM ({{ordering_query}}) AS ordering
            OFFSET 0
        ) AS points
    $sql$;
BEGIN
    RETURN optics._render_template(v_template, jsonb_build_object(
        'run_id', run.id,
        'ordering_query', optics._build_ordering_query(run, optics._has_geometry(run)),
        'min_cluster_size', quote_nullable(min_cluster_size)
    ));
END
$$;

COMMENT ON FUNCTION optics._build_hdbscan_label_query IS
'Builds the relation of optics._build_label_query for the clusters that HDBSCAN selects.';
