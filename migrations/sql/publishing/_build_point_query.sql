CREATE OR REPLACE FUNCTION optics._build_point_query(
    run optics.run, cut double precision, xi double precision, min_cluster_size bigint
)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
BEGIN
    -- The LIMIT removes no row. It caps the planner's estimate, which is arbitrary for the label query.
    RETURN optics._render_template(
        $sql$
        SELECT {{key_columns}}, position, weight, cluster_id, is_core, level {{geom_column}}
        FROM ({{label_query}}) AS labels
        LIMIT {{point_count}}
        $sql$,
        jsonb_build_object(
            'key_columns', (
                SELECT string_agg(expression || ' AS ' || alias, ', ')
                FROM optics._list_key_columns(run.id)
            ),
            'geom_column', CASE WHEN optics._has_geometry(run) THEN ', geom' ELSE '' END,
            'label_query', optics._build_label_query(run, cut, xi, min_cluster_size),
            'point_count', run.n_points
        )
    );
END
$$;

COMMENT ON FUNCTION optics._build_point_query IS
'Builds a query with one row per point: the typed keys key_1, key_2, ..., position, weight, cluster_id, is_core, level '
'and, if the run has geometries, geom.';
