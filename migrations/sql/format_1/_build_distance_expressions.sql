-- The keys are placeholders of optics._read_format_1_ordering. They reproduce the distances of format 1, which took
-- every longitude and latitude to be on WGS 84, and stored chords, or arcs derived from them, in place of geodesics.
CREATE OR REPLACE FUNCTION optics._build_distance_expressions(run optics.run)
RETURNS jsonb
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_has_axes CONSTANT boolean := run.geom_column IS NULL OR run.use_z OR run.time_column IS NOT NULL;
    v_shape text := 'source_rows.geom';
    v_distance text := $sql$@postgis@.ST_Distance(links.shape, linked_points.shape)$sql$;
    v_tolerance text := '1e-9 * stored_distance + 1e-140';
BEGIN
    IF optics._is_geographic(run) THEN
        SELECT format(
            CASE
                WHEN proj4text ~ 'merc' THEN $sql$@postgis@.ST_Transform(@postgis@.ST_SetSRID(%s, 3857), 4326)$sql$
                WHEN srtext ~ '"grad"' THEN $sql$@postgis@.ST_SetSRID(@postgis@.ST_Scale(%s, 0.9, 0.9), 4326)$sql$
                ELSE $sql$@postgis@.ST_SetSRID(%s, 4326)$sql$
            END || $sql$::@postgis@.geography$sql$,
            $sql$@postgis@.ST_ForceSFS(source_rows.geom)$sql$
        )
        INTO v_shape
        FROM (VALUES (run.srid)) AS run_crs (srid)
        LEFT JOIN @postgis@.spatial_ref_sys USING (srid);
        -- The cubic term bounds the difference between a geodesic and a chord, or an arc.
        v_tolerance := format(
            '1e-3 + stored_distance * (1e-8 + %s * least(stored_distance, 2e7) ^ 2)',
            CASE WHEN v_has_axes THEN '4e-15' ELSE '1e-16' END
        );
    END IF;

    IF v_has_axes THEN
        -- The lower bounds prevent an underflow error. The time axis is last, and is rounded before it is subtracted.
        v_distance := format(
            $sql$(
                SELECT sqrt(greatest(%s, 1e-150) ^ 2 + sum(greatest(abs(value - linked_value), 1e-150) ^ 2))
                FROM unnest(links.axes, linked_points.axes) AS axes (value, linked_value)
            )$sql$,
            CASE WHEN run.geom_column IS NULL THEN '0::double precision' ELSE v_distance END
        );
        v_tolerance := v_tolerance || ' + 1e-14 * greatest(abs(links.axes[cardinality(links.axes)]), 1e-150)';
    END IF;
    RETURN jsonb_build_object('shape', v_shape, 'distance', v_distance, 'tolerance', v_tolerance);
END
$$;

COMMENT ON FUNCTION optics._build_distance_expressions IS
'Builds the expressions for the distance between two source rows of a format 1 run, and for its tolerance.';
