-- The condensed cluster tree of Campello, Moulavi and Sander (2013), and its selection by excess of mass. The paper's
-- lambda is 1 / level. As in the paper, all merges at one level count as one. scikit-learn applies them one at a
-- time, so its result depends on the order of rows, and this one does not.
--
-- Points and nodes are those of optics._compute_single_linkage. A cluster is a chain of nodes between two splits.
-- Clusters are indexed from 1, parents before children. An absent index is 0 and an absent label is -1, because
-- subscripting an array that contains a NULL takes linear time. A subscript of 0 gives NULL.
--
-- This function alone decides the labels. A point's label is label_by_node[node_by_point[position + 1]].
CREATE OR REPLACE FUNCTION optics._build_condensed_tree(
    run_id bigint,
    min_cluster_size bigint,
    OUT node_by_point integer[],  -- the last node that the point leaves as the level falls, or 0 if it is in none
    OUT level_by_point double precision[],  -- the level at which it leaves that node
    OUT cluster_by_node integer[],  -- the index of the node's cluster
    OUT label_by_node integer[],  -- the cluster_id of the selected cluster that contains the node, or -1 for noise
    -- By cluster:
    OUT cluster_ids integer[],  -- the public cluster_id
    OUT parents integer[],
    OUT depths integer[],
    OUT sizes bigint[],
    OUT first_positions bigint[],
    OUT birth_levels double precision[],  -- the level below which it is separate from its siblings
    OUT complete_levels double precision[],  -- the lowest level at which it contains all of its points
    OUT death_levels double precision[],  -- the level below which it has split or dissolved
    OUT min_death_levels double precision[],  -- the lowest death level in its subtree
    OUT stabilities double precision[],
    OUT selected_ancestors integer[]  -- the index of the selected cluster that contains it, which may be itself
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET work_mem = '32MB'
AS $$
DECLARE
    -- By node, from optics._compute_single_linkage.
    v_node_parents integer[];
    v_node_levels double precision[];
    v_direct_sizes bigint[];
    v_direct_first_points integer[];
    v_direct_max_levels double precision[];
    v_direct_stabilities double precision[];
    v_node_count integer;

    -- A merge is a maximal connected set of nodes at one level, and is identified by its top node.
    v_merge_by_node integer[];
    v_child_counts integer[];  -- by merge: the number of lower-level nodes that it joins
    v_parent_merge integer;

    v_cluster_count integer := 0;
    v_descendant_stabilities double precision[];  -- by cluster: the maximum total stability of disjoint descendants
    v_is_preferred boolean[];  -- by cluster: whether it is at least as stable as those descendants
    v_node_cluster integer;
    v_parent integer;
BEGIN
    SELECT *
    INTO node_by_point, level_by_point, v_node_parents, v_node_levels,
        v_direct_sizes, v_direct_first_points, v_direct_max_levels, v_direct_stabilities
    FROM optics._compute_single_linkage(run_id, min_cluster_size);
    v_node_count := cardinality(v_node_levels);
    v_merge_by_node := array_fill(0, ARRAY[v_node_count]);
    v_child_counts := v_merge_by_node;
    cluster_by_node := v_merge_by_node;

    -- Top down: collapse nodes at equal levels into merges.
    FOR v_node IN REVERSE v_node_count..1 LOOP
        v_parent_merge := v_merge_by_node[v_node_parents[v_node]];
        v_merge_by_node[v_node] :=
            CASE WHEN v_node_levels[v_parent_merge] = v_node_levels[v_node] THEN v_parent_merge ELSE v_node END;
        IF v_node_levels[v_parent_merge] > v_node_levels[v_node] THEN
            v_child_counts[v_parent_merge] := v_child_counts[v_parent_merge] + 1;
        END IF;
    END LOOP;

    -- Top down: a merge with several children is a true split, and each child starts a cluster. With one child, the
    -- cluster has only lost points, and continues.
    FOR v_node IN REVERSE v_node_count..1 LOOP
        v_parent_merge := v_merge_by_node[v_node_parents[v_node]];
        IF v_merge_by_node[v_node] = v_parent_merge OR v_child_counts[v_parent_merge] = 1 THEN
            cluster_by_node[v_node] := cluster_by_node[v_parent_merge];
        ELSE
            v_cluster_count := v_cluster_count + 1;
            cluster_by_node[v_node] := v_cluster_count;
            parents[v_cluster_count] := coalesce(cluster_by_node[v_parent_merge], 0);
            depths[v_cluster_count] := coalesce(depths[cluster_by_node[v_parent_merge]] + 1, 0);
            birth_levels[v_cluster_count] := coalesce(v_node_levels[v_parent_merge], 'Infinity');
            death_levels[v_cluster_count] := v_node_levels[v_node];
        END IF;
        death_levels[cluster_by_node[v_node]] := least(death_levels[cluster_by_node[v_node]], v_node_levels[v_node]);
    END LOOP;

    -- A cluster's stability is the sum, over its points, of (lambda at which the point leaves - lambda at birth).
    -- First add the points that leave from its own nodes. v_direct_stabilities covers them up to the node's parent.
    sizes := array_fill(0::bigint, ARRAY[v_cluster_count]);
    first_positions := array_fill(cardinality(node_by_point)::bigint, ARRAY[v_cluster_count]);
    stabilities := array_fill(0::double precision, ARRAY[v_cluster_count]);
    v_descendant_stabilities := stabilities;
    v_is_preferred := array_fill(false, ARRAY[v_cluster_count]);
    min_death_levels := death_levels;
    complete_levels := death_levels;
    FOR v_node IN 1..v_node_count LOOP
        CONTINUE WHEN v_direct_sizes[v_node] = 0;
        v_node_cluster := cluster_by_node[v_node];
        sizes[v_node_cluster] := sizes[v_node_cluster] + v_direct_sizes[v_node];
        first_positions[v_node_cluster] := least(first_positions[v_node_cluster], v_direct_first_points[v_node] - 1);
        complete_levels[v_node_cluster] := greatest(complete_levels[v_node_cluster], v_direct_max_levels[v_node]);
        stabilities[v_node_cluster] := stabilities[v_node_cluster] + v_direct_stabilities[v_node]
            + v_direct_sizes[v_node] * (
                coalesce(1 / nullif(coalesce(v_node_levels[v_node_parents[v_node]], 'Infinity'), 0), 'Infinity')
                - 1 / birth_levels[v_node_cluster]
            );
    END LOOP;

    -- Bottom up: compare each cluster with its descendants, and add its points to its parent.
    FOR v_cluster IN REVERSE v_cluster_count..1 LOOP
        v_parent := parents[v_cluster];
        CONTINUE WHEN v_parent = 0;  -- a root is never selected, as with scikit-learn's allow_single_cluster=False
        -- A tie favours the cluster over its descendants. scikit-learn compares exactly. The relative tolerance stops
        -- the rounding error of the sums, which depends on row order, from deciding a tie.
        v_is_preferred[v_cluster] := stabilities[v_cluster] * (1 + 1e-9) >= v_descendant_stabilities[v_cluster];
        v_descendant_stabilities[v_parent] := v_descendant_stabilities[v_parent]
            + greatest(stabilities[v_cluster], v_descendant_stabilities[v_cluster]);
        stabilities[v_parent] := stabilities[v_parent]
            + sizes[v_cluster] * (1 / birth_levels[v_cluster] - 1 / birth_levels[v_parent]);
        sizes[v_parent] := sizes[v_parent] + sizes[v_cluster];
        first_positions[v_parent] := least(first_positions[v_parent], first_positions[v_cluster]);
        min_death_levels[v_parent] := least(min_death_levels[v_parent], min_death_levels[v_cluster]);
    END LOOP;

    -- Top down: select the highest preferred cluster on each path.
    FOR v_cluster IN 1..v_cluster_count LOOP
        selected_ancestors[v_cluster] := CASE
            WHEN selected_ancestors[parents[v_cluster]] > 0 THEN selected_ancestors[parents[v_cluster]]
            WHEN v_is_preferred[v_cluster] THEN v_cluster
            ELSE 0
        END;
    END LOOP;

    -- Selected clusters are numbered first and by position, so that the labels are consecutive.
    cluster_ids := ARRAY(
        SELECT row_number() OVER selected_first - 1
        FROM generate_series(1, v_cluster_count) AS cluster_index
        WINDOW selected_first AS (
            ORDER BY selected_ancestors[cluster_index] <> cluster_index,
                first_positions[cluster_index],
                depths[cluster_index]
        )
        ORDER BY cluster_index
    );
    label_by_node := ARRAY(
        SELECT coalesce(cluster_ids[selected_ancestors[cluster_index]], -1)
        FROM unnest(cluster_by_node) AS cluster_index
    );
END
$$;

COMMENT ON FUNCTION optics._build_condensed_tree IS
'Returns HDBSCAN''s condensed tree, its selected clusters and the labels, as arrays.';
