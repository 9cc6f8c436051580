CREATE OR REPLACE FUNCTION optics._build_dbscan_label_query(run optics.run, cut double precision)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1  -- so that the text of cut converts back to the same value
AS $$
DECLARE
    v_template CONSTANT text := $sql$
        SELECT points.*
        FROM optics._find_cluster_starts({{run_id}}, {{cut}}) AS cut,
        LATERAL (
            SELECT position, point_id, point_key, weight,
                optics._get_dbscan_label(
                    position, core_distance, border_position, border_distance, cut.eps, cut.cluster_starts
                ) AS cluster_id,
                core_distance <= cut.eps AS is_core, {{cut}}::double precision AS level, geom
            FROM ({{ordering_query}}) AS ordering
            OFFSET 0
        ) AS points
    $sql$;
BEGIN
    RETURN optics._render_template(v_template, jsonb_build_object(
        'run_id', run.id,
        'ordering_query', optics._build_ordering_query(run, optics._has_geometry(run)),
        'cut', quote_literal(cut)
    ));
END
$$;

COMMENT ON FUNCTION optics._build_dbscan_label_query IS
'Builds the relation of optics._build_label_query for a DBSCAN cut. The level of every cluster is the cut.';
