-- A core point belongs to the last cluster that starts at or before its position. ExtractDBSCAN-Clustering of Ankerst
-- et al. (1999) and scikit-learn's cluster_optics_dbscan apply that rule to border points too, and so label as noise
-- those that precede their cluster. Here a border point takes the cluster of the core point at its border_position,
-- which makes the result exact DBSCAN.
--
-- The body is one expression and there is no SET clause, so the planner inlines the function.
CREATE OR REPLACE FUNCTION optics._get_dbscan_label(
    point_position bigint, core_distance double precision, border_position bigint, border_distance double precision,
    eps double precision, cluster_starts double precision[]
)
RETURNS integer
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN border_distance <= eps THEN
        pg_catalog.width_bucket(
            CASE WHEN core_distance <= eps THEN point_position ELSE border_position END::double precision,
            cluster_starts
        ) - 1
    END
$$;

COMMENT ON FUNCTION optics._get_dbscan_label IS
'Returns the cluster of a row of optics.ordering, or NULL for noise, given the results of optics._find_cluster_starts.';
