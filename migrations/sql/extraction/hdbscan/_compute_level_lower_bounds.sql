-- Points that are connected at a level lie in one valley of the reachability plot at that level. The valley of a
-- cluster is at least eight blocks wide, so each of its points is in or next to a window of seven whole blocks that
-- lies inside the valley. A point is therefore in no cluster below the minimum, over those windows, of a window's
-- maximum reachability. This is an optimization only, and scikit-learn has no equivalent.
CREATE OR REPLACE FUNCTION optics._compute_level_lower_bounds(
    run optics.run,
    min_cluster_size bigint,
    OUT has_lower_bounds boolean,  -- if false, the other results are NULL
    OUT block_size bigint,  -- the number of positions in a block
    OUT lower_bounds double precision[]  -- by block, from 1
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET work_mem = '32MB'
AS $$
BEGIN
    block_size := (min_cluster_size - 1) / 8;
    IF run.weight_column IS NOT NULL THEN
        block_size := block_size / (
            SELECT max(ordering.weight)
            FROM optics.ordering
            WHERE ordering.run_id = run.id
        );
    END IF;

    -- With more blocks than this, computing the bounds takes longer than the sorting that they avoid.
    has_lower_bounds := (run.n_points / nullif(block_size, 0) < 1000 + run.n_points / 16) IS TRUE;
    IF NOT has_lower_bounds THEN
        block_size := NULL;
        RETURN;
    END IF;

    lower_bounds := ARRAY(
        SELECT min(window_maximum) OVER (ORDER BY block_index ROWS BETWEEN 7 PRECEDING AND 1 FOLLOWING)
        FROM (
            SELECT block_index, max(max(reachability)) OVER seven_blocks AS window_maximum
            FROM (
                SELECT ordering.position / block_size AS block_index, ordering.reachability
                FROM optics.ordering
                WHERE ordering.run_id = run.id
            ) AS points
            GROUP BY block_index
            WINDOW seven_blocks AS (ORDER BY block_index ROWS BETWEEN CURRENT ROW AND 6 FOLLOWING)
        ) AS windows
        ORDER BY block_index
    );
END
$$;

COMMENT ON FUNCTION optics._compute_level_lower_bounds IS
'Returns, for each block of positions, a level below which none of its points is in a cluster.';
