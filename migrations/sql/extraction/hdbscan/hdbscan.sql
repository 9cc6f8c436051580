-- membership is scikit-learn's probabilities_: the point's lambda, as a fraction of the lambda at which its cluster
-- dies, and at most 1. outlier_score is GLOSH (Campello et al., 2015): 1 - the point's lambda / the highest lambda in
-- the subtree of the last cluster that contains it. Both are written in levels, which are 1 / lambda.
CREATE OR REPLACE FUNCTION optics.hdbscan(run_id bigint, min_cluster_size bigint DEFAULT NULL)
RETURNS TABLE (
    "position" bigint, point_id bigint, point_key text, cluster_id integer,
    membership double precision, outlier_score double precision
)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 100000
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    v_node_by_point integer[];
    v_level_by_point double precision[];
    -- By node.
    v_labels integer[];
    v_selected_death_levels double precision[];  -- of the selected cluster that contains the node, or -1
    v_min_death_levels double precision[];  -- in the subtree of the node's own cluster
BEGIN
    SELECT tree.node_by_point, tree.level_by_point, tree.label_by_node,
        ARRAY(
            SELECT coalesce(tree.death_levels[tree.selected_ancestors[cluster_index]], -1)
            FROM unnest(tree.cluster_by_node) AS cluster_index
        ),
        ARRAY(
            SELECT tree.min_death_levels[cluster_index]
            FROM unnest(tree.cluster_by_node) AS cluster_index
        )
    INTO v_node_by_point, v_level_by_point, v_labels, v_selected_death_levels, v_min_death_levels
    FROM optics._build_condensed_tree(run_id, min_cluster_size) AS tree;

    RETURN QUERY
    SELECT points.position, points.point_id, points.point_key, nullif(v_labels[points.node], -1),
        CASE
            WHEN points.level <= v_selected_death_levels[points.node] THEN 1
            WHEN v_selected_death_levels[points.node] > 0 THEN v_selected_death_levels[points.node] / points.level
            ELSE 0
        END,
        CASE points.level
            WHEN 0 THEN 0
            WHEN 'Infinity' THEN 1
            ELSE 1 - v_min_death_levels[points.node] / points.level
        END
    FROM (
        SELECT ordering.position, ordering.point_id, ordering.point_key,
            v_node_by_point[ordering.position + 1] AS node,
            v_level_by_point[ordering.position + 1] AS level
        FROM optics.ordering
        WHERE ordering.run_id = hdbscan.run_id
        OFFSET 0  -- so that node and level are evaluated once per row, and not once per reference
    ) AS points;
END
$$;

COMMENT ON FUNCTION optics.hdbscan IS
'The most stable clusters at any density. One row per point, with its membership and outlier score, both from 0 to 1.';
