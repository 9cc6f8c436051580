-- Every method yields the same relation, with one row per point:
--   position, point_id, point_key, weight  as in optics.ordering
--   cluster_id  NULL for noise
--   is_core     whether the point is in a cluster, and its core distance is at most the cluster's level
--   level       a cut at which the cluster is connected; meaningless for noise
--   geom        the row's geometry, if optics._has_geometry
-- The result is query text, so that the caller's statement streams the rows and is planned as a whole.
CREATE OR REPLACE FUNCTION optics._build_label_query(
    run optics.run, cut double precision, xi double precision, min_cluster_size bigint
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF cut IS NOT NULL AND xi IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('choose one of cut and xi, got cut %s and xi %s', cut, xi),
            HINT = 'omit both for HDBSCAN';
    ELSIF cut IS NOT NULL AND min_cluster_size IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('min_cluster_size requires xi or HDBSCAN, got cut %s', cut),
            HINT = 'the clusters of a cut follow from the run''s min_pts';
    END IF;

    IF cut IS NOT NULL THEN
        RETURN optics._build_dbscan_label_query(run, cut);
    ELSIF xi IS NOT NULL THEN
        RETURN optics._build_xi_label_query(run, xi, min_cluster_size);
    END IF;
    RETURN optics._build_hdbscan_label_query(run, min_cluster_size);
END
$$;

COMMENT ON FUNCTION optics._build_label_query IS
'Builds a query for position, point_id, point_key, weight, cluster_id, is_core, level and geom, by cut, by xi or by '
'HDBSCAN.';
