-- Each cluster contributes two label changes: one at its first position, and one after its last. width_bucket selects
-- the last of equal thresholds, so the changes at one position are sorted with the effective one last: clusters end
-- from the innermost outwards, and then start from the outermost inwards.
CREATE OR REPLACE FUNCTION optics._get_xi_label_ranges(
    INOUT run_id bigint,
    xi double precision,
    min_cluster_size bigint,
    leaves_only boolean,
    variant text,
    OUT range_starts double precision[],  -- by range: its first position, as thresholds for width_bucket
    OUT labels integer[]  -- by range; -1 for noise, as subscripting an array that contains a NULL takes linear time
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    SELECT coalesce(array_agg(sorted_changes.range_start), '{}'), array_agg(coalesce(sorted_changes.label, -1))
    INTO range_starts, labels
    FROM (
        SELECT changes.range_start, changes.label
        FROM optics.xi_tree(run_id, xi, min_cluster_size, variant) AS clusters,
        LATERAL (VALUES
            (clusters.last_position + 1, -1 - clusters.depth, CASE WHEN NOT leaves_only THEN clusters.parent_id END),
            (clusters.first_position, clusters.depth, clusters.cluster_id)
        ) AS changes (range_start, precedence, label)
        WHERE clusters.is_leaf OR NOT leaves_only
        ORDER BY changes.range_start, changes.precedence
    ) AS sorted_changes;
END
$$;

COMMENT ON FUNCTION optics._get_xi_label_ranges IS
'Returns the xi labels as a step function of position: where each range starts, and its label.';
