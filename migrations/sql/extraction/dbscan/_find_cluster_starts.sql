-- As in ExtractDBSCAN-Clustering of Ankerst et al. (1999), a cluster starts at each point whose reachability is above
-- the cut and whose core distance is not.
CREATE OR REPLACE FUNCTION optics._find_cluster_starts(
    INOUT run_id bigint,
    INOUT eps double precision,  -- returned finite
    OUT cluster_starts double precision[]  -- ascending positions, in the type that width_bucket searches fastest
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    PERFORM optics._validate_cut(run_id, eps);
    eps := least(eps, 1e308);  -- undefined distances are stored as Infinity, and must stay above an infinite cut
    cluster_starts := ARRAY(
        SELECT ordering.position::double precision
        FROM optics.ordering
        WHERE ordering.run_id = _find_cluster_starts.run_id
            AND ordering.reachability > eps
            AND ordering.core_distance <= eps
        ORDER BY ordering.position
    );
END
$$;

COMMENT ON FUNCTION optics._find_cluster_starts IS
'Validates a cut, and returns it with the positions at which its clusters start.';
