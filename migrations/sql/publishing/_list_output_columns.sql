CREATE OR REPLACE FUNCTION optics._list_output_columns(
    run optics.run, OUT label_columns text[], OUT cluster_columns text[]
)
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_geometry_type CONSTANT regtype := pg_typeof(NULL::@postgis@.geometry);
    v_srid_suffix CONSTANT text := coalesce(',' || nullif(run.srid, 0), '');
BEGIN
    label_columns := ARRAY(SELECT format('%I %s', output_name, type_name) FROM optics._list_key_columns(run.id))
        || ARRAY['cluster_id integer', 'stable_id bigint', 'is_core boolean'];

    cluster_columns := ARRAY['cluster_id integer', 'stable_id bigint', 'previous_ids bigint[]'];
    IF run.group_column IS NOT NULL THEN
        cluster_columns := cluster_columns || ARRAY['group_value text'];
    END IF;
    cluster_columns := cluster_columns || ARRAY['n_points bigint', 'size bigint', 'level double precision'];

    IF optics._has_geometry(run) THEN
        label_columns := label_columns || ('geom ' || format_type(v_geometry_type, optics._get_geometry_typmod(run)));
        cluster_columns := cluster_columns || ARRAY[
            'n_places bigint',
            'area double precision',
            'density double precision',
            format('centre %s(Point%s)', v_geometry_type, v_srid_suffix),
            format('geom %s(MultiPolygon%s)', v_geometry_type, v_srid_suffix)
        ];
    END IF;
END
$$;

COMMENT ON FUNCTION optics._list_output_columns IS
'Lists the columns of the label table and of the cluster table, each as "name type".';
