-- The intervals are nested or disjoint, so sorting by (first position, last position descending) is a preorder of
-- their forest. A cluster is then a leaf unless the next one starts inside it.
CREATE OR REPLACE FUNCTION optics.xi_tree(
    run_id bigint,
    xi double precision DEFAULT 0.05,
    min_cluster_size bigint DEFAULT NULL,
    variant text DEFAULT 'default'
)
RETURNS TABLE (
    cluster_id integer, parent_id integer, size bigint, depth integer, is_leaf boolean,
    first_position bigint, last_position bigint, group_id integer
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    v_group_starts CONSTANT double precision[] := (optics._get_min_cluster_sizes(run_id, 1)).group_starts;
    -- The stack of the current cluster's ancestors, outermost first. Its size is depth.
    v_ancestor_ids integer[];
    v_ancestor_last_positions bigint[];
BEGIN
    depth := 0;
    group_id := 0;
    FOR cluster_id, is_leaf, first_position, last_position, size IN
        -- Leaves are numbered first, so that their labels are consecutive and equal scikit-learn's.
        SELECT row_number() OVER leaves_first - 1, clusters.*
        FROM (
            SELECT coalesce(lead(intervals.first_position) OVER preorder > intervals.last_position, true) AS is_leaf,
                intervals.*
            FROM (
                SELECT DISTINCT *
                FROM optics._find_xi_intervals(run_id, xi, min_cluster_size, variant)
            ) AS intervals
            WINDOW preorder AS (ORDER BY intervals.first_position, intervals.last_position DESC)
        ) AS clusters
        WINDOW leaves_first AS (ORDER BY clusters.is_leaf DESC, clusters.first_position, clusters.last_position DESC)
        ORDER BY clusters.first_position, clusters.last_position DESC
    LOOP
        WHILE v_ancestor_last_positions[depth] < first_position LOOP
            depth := depth - 1;
        END LOOP;
        parent_id := v_ancestor_ids[depth];
        -- group_id counts from 0 and subscripts from 1, so this tests the start of the next group.
        WHILE v_group_starts[group_id + 2] <= first_position LOOP
            group_id := group_id + 1;
        END LOOP;
        RETURN NEXT;

        depth := depth + 1;
        v_ancestor_ids[depth] := cluster_id;
        v_ancestor_last_positions[depth] := last_position;
    END LOOP;
END
$$;

COMMENT ON FUNCTION optics.xi_tree IS
'The nested valleys of the reachability plot whose steep areas have a relative slope of xi. One row per cluster.';
