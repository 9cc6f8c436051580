CREATE OR REPLACE FUNCTION optics._build_coordinate_columns(run optics.run, source_table regclass)
RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1  -- so that the text of a scale converts back to the same value
AS $$
DECLARE
    v_geom text;
    v_axes text[] := ARRAY(
        SELECT format('%I::double precision / %L', name, coalesce(scale, 1))
        FROM unnest(run.feature_columns, run.feature_scales) AS features (name, scale)
    );
BEGIN
    IF run.geom_column IS NOT NULL THEN
        v_geom := format($sql$%I::@postgis@.geometry$sql$, run.geom_column);
    END IF;
    IF run.use_z THEN
        v_axes := v_axes || format($sql$@postgis@.ST_ZMin(%s)$sql$, v_geom);
    END IF;
    IF run.time_column IS NOT NULL THEN
        SELECT v_axes || format(
            CASE typcategory WHEN 'N' THEN '%I::double precision * %L' ELSE $sql$date_part('epoch', %I) * %L$sql$ END,
            attname, run.time_scale
        )
        INTO v_axes
        FROM pg_attribute
        JOIN pg_type ON pg_type.oid = atttypid
        WHERE attrelid = source_table AND attname = run.time_column;
    END IF;
    RETURN format(
        '%s AS geom, ARRAY[%s]::double precision[] AS axes',
        coalesce(v_geom, format($sql$@postgis@.ST_MakePoint(%s, %s)$sql$, v_axes[1], coalesce(v_axes[2], '0'))),
        array_to_string(v_axes, ', ')
    );
END
$$;

COMMENT ON FUNCTION optics._build_coordinate_columns IS
'Builds the select list for a source row''s geom, and for axes, the array of its numeric columns, Z and time as '
'distances. For a run on numeric columns, geom is the point of the first two axes.';
