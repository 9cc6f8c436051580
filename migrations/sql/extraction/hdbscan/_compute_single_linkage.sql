-- The edges (point, predecessor), at the level max(reachability, core distance), form a minimum spanning forest of the
-- mutual reachability graph of Campello, Moulavi and Sander (2013), so no distance is computed here. Adding them in
-- ascending order, as Kruskal's algorithm does, gives the single-linkage dendrogram.
--
-- scikit-learn builds the whole dendrogram and prunes it afterwards. Here a node is created only when a component
-- reaches the minimum cluster size, or when two nodes merge. A smaller component that meets a node is attached to it.
-- Merges at equal levels remain separate nodes, which optics._build_condensed_tree collapses.
--
-- Points are numbered position + 1. Nodes are numbered from 1, children before parents. A subscript of 0 gives NULL.
-- The result is one value, which PostgreSQL limits to 1 GB, so at the row limit no further per-point array fits in it.
-- The union-find loops are written inline, because a PL/pgSQL call per edge would dominate their cost.
CREATE OR REPLACE FUNCTION optics._compute_single_linkage(
    run_id bigint,
    min_cluster_size bigint,
    OUT node_by_point integer[],  -- the first node that contains the point, or 0 if its whole group is too small
    OUT level_by_point double precision[],  -- the level at which the point joins that node
    OUT node_parents integer[],  -- by node; 0 for a root
    OUT node_levels double precision[],  -- by node: the level at which it is created
    -- By node, over its direct points, which are those that node_by_point maps to it:
    OUT direct_sizes bigint[],  -- their total weight
    OUT direct_first_points integer[],  -- their lowest point number
    OUT direct_max_levels double precision[],  -- their highest level
    OUT direct_stabilities double precision[]  -- the sum of weight * (1 / level - 1 / the level of the node's parent)
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET plan_cache_mode = force_custom_plan  -- in a generic plan, width_bucket copies its array for every row
SET work_mem = '32MB'
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
    v_group_starts double precision[];
    v_min_sizes bigint[];
    v_has_lower_bounds boolean;
    v_block_size bigint;
    v_lower_bounds double precision[];

    -- Union-find over points. A component's representative is its first point, and until the last loop only that
    -- point's elements of v_component_sizes, node_by_point and level_by_point are valid.
    v_point_links integer[];
    v_component_sizes bigint[];
    -- Union-find over nodes. A tree's representative is its current root.
    v_node_links integer[] := '{}';
    v_node_count integer := 0;

    v_point integer;
    v_other_point integer;
    v_weight bigint;
    v_level double precision;
    v_min_size bigint;
    v_node integer;
    v_other_node integer;
    v_parent_level double precision;
BEGIN
    PERFORM optics._check_row_limit(v_run.id, v_run.n_points, bytes_per_row => 80);
    SELECT group_starts, min_sizes
    INTO v_group_starts, v_min_sizes
    FROM optics._get_min_cluster_sizes(v_run.id, min_cluster_size);

    v_point_links := ARRAY(SELECT generate_series(1, v_run.n_points::integer));
    v_component_sizes := array_fill(1::bigint, ARRAY[v_run.n_points::integer]);
    node_by_point := array_fill(0, ARRAY[v_run.n_points::integer]);
    level_by_point := array_fill('Infinity'::double precision, ARRAY[v_run.n_points::integer]);
    node_parents := '{}';
    node_levels := '{}';

    -- A row of weight w is w coincident points, which are connected from its core distance. They form a node by
    -- themselves if w reaches the minimum size. scikit-learn has no weights, and requires a minimum size of 2.
    IF v_run.weight_column IS NOT NULL OR 1 = ANY (v_min_sizes) THEN
        FOR v_point, v_weight, v_level, v_min_size IN
            SELECT (ordering.position + 1)::integer, ordering.weight, ordering.core_distance,
                v_min_sizes[width_bucket(ordering.position::double precision, v_group_starts)]
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
        LOOP
            v_component_sizes[v_point] := v_weight;
            CONTINUE WHEN v_weight < v_min_size;
            v_node_count := v_node_count + 1;
            node_parents[v_node_count] := 0;
            v_node_links[v_node_count] := v_node_count;
            node_levels[v_node_count] := v_level;
            node_by_point[v_point] := v_node_count;
            level_by_point[v_point] := v_level;
        END LOOP;
    END IF;

    -- Most edges are below the level of any cluster, so their order cannot affect the result. They are added in point
    -- order, which needs no sort by level and links each point directly to its representative.
    SELECT has_lower_bounds, block_size, lower_bounds
    INTO v_has_lower_bounds, v_block_size, v_lower_bounds
    FROM optics._compute_level_lower_bounds(v_run, (SELECT min(min_size) FROM unnest(v_min_sizes) AS min_size));
    IF v_has_lower_bounds THEN
        FOR v_point, v_other_point IN
            SELECT (ordering.position + 1)::integer AS point_number, (ordering.predecessor + 1)::integer
            FROM optics.ordering
            WHERE ordering.run_id = v_run.id
                AND greatest(ordering.reachability, ordering.core_distance)
                    < v_lower_bounds[ordering.position / v_block_size + 1]
            ORDER BY point_number
        LOOP
            v_other_point := v_point_links[v_other_point];
            v_point_links[v_point] := v_other_point;
            v_component_sizes[v_other_point] := v_component_sizes[v_other_point] + v_component_sizes[v_point];
        END LOOP;
    END IF;

    -- Add the other edges in ascending order. A point without a predecessor, unless it starts a group, gets an edge
    -- to the preceding position at an infinite level, so that each group is one tree.
    FOR v_point, v_other_point, v_level, v_min_size IN
        SELECT (ordering.position + 1)::integer,
            coalesce(ordering.predecessor + 1, ordering.position)::integer,
            greatest(ordering.reachability, ordering.core_distance) AS edge_level,
            v_min_sizes[width_bucket(ordering.position::double precision, v_group_starts)]
        FROM optics.ordering
        WHERE ordering.run_id = v_run.id
            AND (
                NOT v_has_lower_bounds
                OR greatest(ordering.reachability, ordering.core_distance)
                    >= v_lower_bounds[ordering.position / v_block_size + 1]
            )
            AND (
                ordering.predecessor IS NOT NULL
                OR ordering.position
                    <> v_group_starts[width_bucket(ordering.position::double precision, v_group_starts)]
            )
        ORDER BY edge_level
    LOOP
        -- Find with path halving. v_point needs none: this is its only edge to an earlier point, so it is still the
        -- representative of its component.
        WHILE v_point_links[v_other_point] <> v_other_point LOOP
            v_point_links[v_other_point] := v_point_links[v_point_links[v_other_point]];
            v_other_point := v_point_links[v_other_point];
        END LOOP;
        v_node := greatest(node_by_point[v_point], node_by_point[v_other_point]);

        IF v_node = 0 THEN
            -- Neither component is in a node. Their union becomes a leaf node if it is large enough.
            v_point_links[v_point] := v_other_point;
            v_component_sizes[v_other_point] := v_component_sizes[v_other_point] + v_component_sizes[v_point];
            CONTINUE WHEN v_component_sizes[v_other_point] < v_min_size;
            node_by_point[v_other_point] := v_node_count + 1;
            level_by_point[v_other_point] := v_level;
        ELSE
            WHILE v_node_links[v_node] <> v_node LOOP
                v_node_links[v_node] := v_node_links[v_node_links[v_node]];
                v_node := v_node_links[v_node];
            END LOOP;

            -- If only one component is in a node, the other is attached to the root of that node's tree.
            IF node_by_point[v_point] = 0 THEN
                node_by_point[v_point] := v_node;
                level_by_point[v_point] := v_level;
                CONTINUE;
            ELSIF node_by_point[v_other_point] = 0 THEN
                node_by_point[v_other_point] := v_node;
                level_by_point[v_other_point] := v_level;
                CONTINUE;
            END IF;

            -- Both are in nodes, so the two roots get a common parent.
            v_other_node := least(node_by_point[v_point], node_by_point[v_other_point]);
            WHILE v_node_links[v_other_node] <> v_other_node LOOP
                v_node_links[v_other_node] := v_node_links[v_node_links[v_other_node]];
                v_other_node := v_node_links[v_other_node];
            END LOOP;
            node_parents[v_node] := v_node_count + 1;
            node_parents[v_other_node] := v_node_count + 1;
            v_node_links[v_node] := v_node_count + 1;
            v_node_links[v_other_node] := v_node_count + 1;
        END IF;

        v_node_count := v_node_count + 1;
        node_parents[v_node_count] := 0;
        v_node_links[v_node_count] := v_node_count;
        node_levels[v_node_count] := v_level;
    END LOOP;

    -- v_level is now the level of the highest edge.
    IF v_level = 'Infinity' AND v_run.eps < 'Infinity' THEN
        RAISE NOTICE USING
            MESSAGE = format(
                'the HDBSCAN hierarchy of run %s is truncated at its eps of %s',
                v_run.id, concat_ws(' ', v_run.eps, v_run.unit)
            ),
            HINT = 'a run without eps would also find sparser clusters';
    END IF;

    -- Copy each representative's node and level to its component, and aggregate by node. A link always leads to an
    -- earlier point, which this loop has already resolved.
    direct_sizes := array_fill(0::bigint, ARRAY[v_node_count]);
    direct_first_points := array_fill(v_run.n_points::integer, ARRAY[v_node_count]);
    direct_stabilities := array_fill(0::double precision, ARRAY[v_node_count]);
    direct_max_levels := direct_stabilities;
    FOR v_index IN 1..v_run.n_points LOOP
        v_other_point := v_point_links[v_index];
        IF v_other_point < v_index THEN
            node_by_point[v_index] := node_by_point[v_other_point];
            level_by_point[v_index] := level_by_point[v_other_point];
        ELSIF node_by_point[v_index] > 0 THEN
            v_node := node_by_point[v_index];
            v_level := level_by_point[v_index];
            -- A component that was attached to a node at the level of that node's parent belongs to the parent.
            -- Otherwise its node would depend on the order of tied edges.
            IF v_level = node_levels[node_parents[v_node]] THEN
                v_node := node_parents[v_node];
                node_by_point[v_index] := v_node;
            END IF;
            direct_sizes[v_node] := direct_sizes[v_node] + v_component_sizes[v_index];
            direct_first_points[v_node] := least(direct_first_points[v_node], v_index);
            direct_max_levels[v_node] := greatest(direct_max_levels[v_node], v_level);

            v_parent_level := coalesce(node_levels[node_parents[v_node]], 'Infinity');
            CONTINUE WHEN v_level = v_parent_level;
            -- Division by zero raises, so 1 / 0 is written as Infinity.
            direct_stabilities[v_node] := direct_stabilities[v_node]
                + v_component_sizes[v_index] * (coalesce(1 / nullif(v_level, 0), 'Infinity') - 1 / v_parent_level);
        END IF;
    END LOOP;
END
$$;

COMMENT ON FUNCTION optics._compute_single_linkage IS
'Returns the single-linkage dendrogram of mutual reachability, without the nodes below the minimum cluster size.';
