-- A plot needs both the labels and the cluster tree. optics.hdbscan and optics.hdbscan_tree would each build the
-- condensed tree, which is most of a plot's time. These queries share one build, and do not scan optics.ordering again.
CREATE OR REPLACE FUNCTION optics._build_hdbscan_relations(
    run_id bigint,
    min_cluster_size bigint,
    OUT with_clause text,  -- defines the CTE that both queries read
    OUT label_query text,  -- one row per point: position, cluster_id
    OUT cluster_query text  -- one row per cluster: cluster_id, is_selected, first_position, birth_level, size, depth
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    with_clause := format(
        'WITH condensed_tree AS MATERIALIZED (SELECT * FROM optics._build_condensed_tree(%L, %L))',
        run_id, min_cluster_size
    );
    -- Set-returning functions in a select list stream, whereas in FROM they would fill a tuplestore.
    label_query := $sql$
        SELECT position, nullif((SELECT label_by_node FROM condensed_tree)[node], -1) AS cluster_id
        FROM (
            SELECT generate_series(0, cardinality(node_by_point) - 1) AS position, unnest(node_by_point) AS node
            FROM condensed_tree
        ) AS points
    $sql$;
    cluster_query := $sql$
        SELECT cluster_id, selected_ancestor = cluster_index AS is_selected, first_position, birth_level, size, depth
        FROM condensed_tree,
        unnest(cluster_ids, selected_ancestors, first_positions, birth_levels, sizes, depths) WITH ORDINALITY
            AS clusters (cluster_id, selected_ancestor, first_position, birth_level, size, depth, cluster_index)
    $sql$;
END
$$;

COMMENT ON FUNCTION optics._build_hdbscan_relations IS
'Builds the parts of a statement that reads HDBSCAN''s labels and clusters from one build of the condensed tree.';
