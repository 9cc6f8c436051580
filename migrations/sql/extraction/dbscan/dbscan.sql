-- The body is one SELECT and there is no SET clause, so the planner inlines the function and the rows stream.
-- The arguments pass through optics._find_cluster_starts, so that each is evaluated once. Scalar subqueries cannot
-- replace that: over a table with one partition, PostgreSQL keeps their first value when the arguments change per row.
CREATE OR REPLACE FUNCTION optics.dbscan(run_id bigint, eps double precision)
RETURNS TABLE ("position" bigint, point_id bigint, point_key text, cluster_id integer, is_core boolean)
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT labels.*
    FROM optics._find_cluster_starts(dbscan.run_id, dbscan.eps) AS cut,
    LATERAL (
        SELECT ordering.position, ordering.point_id, ordering.point_key,
            optics._get_dbscan_label(
                ordering.position, ordering.core_distance, ordering.border_position, ordering.border_distance,
                cut.eps, cut.cluster_starts
            ) AS cluster_id,
            ordering.core_distance <= cut.eps AS is_core
        FROM optics.ordering
        WHERE ordering.run_id = cut.run_id
        UNION ALL
        -- This branch returns no row. Without it, the planner would skip the validation if no partition exists.
        SELECT NULL, NULL, NULL, NULL, NULL
        WHERE cut.run_id IS NULL
        OFFSET 0
    ) AS labels
$$;

COMMENT ON FUNCTION optics.dbscan IS
'Exact DBSCAN at any eps up to the run''s own, border points included. One row per point; noise has a NULL cluster_id.';
