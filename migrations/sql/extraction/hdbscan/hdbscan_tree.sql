CREATE OR REPLACE FUNCTION optics.hdbscan_tree(run_id bigint, min_cluster_size bigint DEFAULT NULL)
RETURNS TABLE (
    cluster_id integer, parent_id integer, size bigint, depth integer, is_leaf boolean,
    stability double precision, selected boolean, birth_level double precision, death_level double precision,
    group_id integer
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_custom_plan  -- in a generic plan, width_bucket copies its array for every row
AS $$
DECLARE
    v_tree CONSTANT record := optics._build_condensed_tree(run_id, min_cluster_size);
    v_group_starts CONSTANT double precision[] := (optics._get_min_cluster_sizes(run_id, 1)).group_starts;
BEGIN
    RETURN QUERY
    SELECT v_tree.cluster_ids[cluster_index] AS cluster_id,
        v_tree.cluster_ids[v_tree.parents[cluster_index]] AS parent_id,
        v_tree.sizes[cluster_index] AS size,
        v_tree.depths[cluster_index] AS depth,
        -- Every descendant dies at a lower level.
        v_tree.death_levels[cluster_index] = v_tree.min_death_levels[cluster_index] AS is_leaf,
        v_tree.stabilities[cluster_index] AS stability,
        v_tree.selected_ancestors[cluster_index] = cluster_index AS selected,
        v_tree.birth_levels[cluster_index] AS birth_level,
        v_tree.death_levels[cluster_index] AS death_level,
        width_bucket(v_tree.first_positions[cluster_index]::double precision, v_group_starts) - 1 AS group_id
    FROM generate_subscripts(v_tree.cluster_ids, 1) AS cluster_index
    ORDER BY v_tree.first_positions[cluster_index], v_tree.depths[cluster_index];
END
$$;

COMMENT ON FUNCTION optics.hdbscan_tree IS
'HDBSCAN''s condensed tree, one row per cluster. The selected clusters label optics.hdbscan; a root is never selected.';
