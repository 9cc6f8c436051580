CREATE OR REPLACE FUNCTION optics._assign_stable_ids(
    cluster_count integer, next_stable_id bigint, candidate_cluster_ids integer[], candidate_stable_ids bigint[]
)
RETURNS bigint[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- Indexed by cluster_id, from 0. An element is -1 until it is assigned.
    v_stable_ids bigint[] := array_fill(-1::bigint, ARRAY[cluster_count], ARRAY[0]);
    -- Indexed by the dense rank of the previous stable_id, because the ids themselves are sparse.
    v_is_matched boolean[] := array_fill(false, ARRAY[coalesce(cardinality(candidate_stable_ids), 0)]);
    v_candidate record;
BEGIN
    FOR v_candidate IN
        SELECT cluster_id, stable_id, dense_rank() OVER (ORDER BY stable_id) AS stable_id_rank
        FROM unnest(candidate_cluster_ids, candidate_stable_ids)
            WITH ORDINALITY AS candidates (cluster_id, stable_id, priority)
        ORDER BY priority
    LOOP
        CONTINUE WHEN v_stable_ids[v_candidate.cluster_id] >= 0 OR v_is_matched[v_candidate.stable_id_rank];
        v_stable_ids[v_candidate.cluster_id] := v_candidate.stable_id;
        v_is_matched[v_candidate.stable_id_rank] := true;
    END LOOP;
    FOR v_cluster_id IN 0..cluster_count - 1 LOOP
        CONTINUE WHEN v_stable_ids[v_cluster_id] >= 0;
        v_stable_ids[v_cluster_id] := next_stable_id;
        next_stable_id := next_stable_id + 1;
    END LOOP;
    RETURN v_stable_ids;
END
$$;

COMMENT ON FUNCTION optics._assign_stable_ids IS
'Returns the stable_id of each cluster_id. Candidate pairs are matched greedily in array order, one to one. '
'Unmatched clusters get consecutive ids from next_stable_id.';
