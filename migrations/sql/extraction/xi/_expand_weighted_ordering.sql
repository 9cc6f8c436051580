-- scikit-learn's OPTICS has no weights. Here a row of weight w stands for w consecutive points: the first has the
-- row's reachability, and the w - 1 duplicates are reached from it at its core distance. Only the first and the last
-- duplicate can bound a cluster, so the others are omitted, and expanded_index records the gap.
CREATE OR REPLACE FUNCTION optics._expand_weighted_ordering(run_id bigint)
RETURNS TABLE (
    expanded_index bigint,  -- the index, from 1, in an ordering that has all the duplicates
    "position" bigint,
    reachability double precision,
    predecessor bigint
)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT points.preceding_weight + entries.copy_number, points.position, entries.reachability, entries.predecessor
    FROM (
        SELECT ordering.*,
            (pg_catalog.sum(ordering.weight) OVER up_to_row)::bigint - ordering.weight AS preceding_weight
        FROM optics.ordering
        WHERE ordering.run_id = _expand_weighted_ordering.run_id
        WINDOW up_to_row AS (ORDER BY ordering.position ROWS UNBOUNDED PRECEDING)
    ) AS points,
    LATERAL (VALUES
        (1, points.reachability, points.predecessor, true),
        (2, points.core_distance, points.position, points.weight >= 2),
        (points.weight, points.core_distance, points.position, points.weight >= 3)
    ) AS entries (copy_number, reachability, predecessor, is_present)
    WHERE entries.is_present
$$;

COMMENT ON FUNCTION optics._expand_weighted_ordering IS
'Returns the reachability plot of a weighted run, with at most three entries per row.';
