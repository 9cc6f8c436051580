-- The keys are the placeholders of optics._build_cluster_query. Outlines are computed in the source's CRS if it is
-- planar, and otherwise in longitude and latitude. SRID 4326 then only marks degrees, whatever the ellipsoid.
CREATE OR REPLACE FUNCTION optics._build_outline_expressions(run optics.run)
RETURNS jsonb
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_srid CONSTANT integer := coalesce(run.srid, 0);
    -- The geography type and ST_ShiftLongitude reject curves, and the run measured their linearization.
    v_linear_geom CONSTANT text := $sql$@postgis@.ST_ForceSFS(geom)$sql$;
    v_metres_per_degree CONSTANT text := round(coalesce(radians(run.semi_major_axis)::numeric, 111320), 6);
    v_min_cell_size text;
    v_expressions jsonb := jsonb_build_object(
        'source_crs_centre', format($sql$@postgis@.ST_SetSRID(centre, %s)$sql$, v_srid),
        'source_crs_outline', format($sql$@postgis@.ST_SetSRID(outline, %s)$sql$, v_srid)
    );
BEGIN
    IF NOT optics._is_geographic(run) THEN
        -- A cell is at least one metre or, in a CRS without a unit, half the smallest positive reachability.
        v_min_cell_size := coalesce(
            (1 / run.metres_per_unit)::text,
            format(
                $sql$(
                    SELECT coalesce(min(reachability) / 2, 1)
                    FROM optics.ordering
                    WHERE run_id = %s AND reachability > 0 AND reachability < 'Infinity'
                )$sql$,
                run.id
            )
        );
        RETURN v_expressions || jsonb_build_object(
            'is_geographic', 'false',
            'level_units_per_crs_unit', '1',
            'shape', 'geom',
            'shape_centroid', $sql$@postgis@.ST_Centroid(shape)$sql$,
            'weighted_centre', $sql$@postgis@.ST_MakePoint(
                sum(weight * x) / sum(weight) FILTER (WHERE x IS NOT NULL),
                sum(weight * y) / sum(weight) FILTER (WHERE x IS NOT NULL)
            )$sql$,
            'shifted_extent', 'NULL',
            'min_cell_size', v_min_cell_size,
            -- A line or polygon with a vertex in every cell that it crosses.
            'densified_shape', $sql$@postgis@.ST_Segmentize(@postgis@.ST_ForceSFS(shape), cell_size[1] / 4)$sql$,
            'outline_area', $sql$@postgis@.ST_Area(outline)$sql$
        );
    END IF;

    v_expressions := v_expressions || jsonb_build_object(
        'is_geographic', 'true',
        'level_units_per_crs_unit', v_metres_per_degree,
        'shape', format($sql$@postgis@.ST_SetSRID(%s, 4326)$sql$, v_linear_geom),
        'shape_centroid',
            $sql$@postgis@.ST_Centroid(@postgis@.ST_Points(shape)::@postgis@.geography)::@postgis@.geometry$sql$,
        -- The direction of the weighted sum of unit vectors.
        'weighted_centre', $sql$optics._convert_vector_to_lonlat(
            sum(weight * cosd(y) * cosd(x)), sum(weight * cosd(y) * sind(x)), sum(weight * sind(y))
        )$sql$,
        -- The extent in longitudes 0 to 360, which is the narrower one for a cluster that crosses the antimeridian.
        'shifted_extent', $sql$@postgis@.ST_Extent(@postgis@.ST_ShiftLongitude(shape))$sql$,
        'min_cell_size', '1 / ' || v_metres_per_degree,
        -- The segment length is an angle, expressed in metres on WGS 84.
        'densified_shape', $sql$@postgis@.ST_Segmentize(
            shape::@postgis@.geography, cell_size[1] * 111320 / 4
        )::@postgis@.geometry$sql$,
        -- EPSG:6933 is equal-area and, unlike the geography type, handles a polygon larger than a hemisphere.
        'outline_area', $sql$@postgis@.ST_Area(
            @postgis@.ST_Transform(@postgis@.ST_SetSRID(@postgis@.ST_Segmentize(outline, 0.25), 4326), 6933)
        )$sql$
    );
    IF run.semi_major_axis IS NOT NULL THEN
        v_expressions := v_expressions || jsonb_build_object(
            'outline_area',
            format('optics._compute_ellipsoid_area(outline, %s, %s)', run.semi_major_axis, run.semi_minor_axis)
        );
    END IF;

    -- Degrees on another datum are not transformed: a datum shift could move an outline's edge across the antimeridian.
    IF EXISTS (
        SELECT
        FROM @postgis@.spatial_ref_sys
        WHERE srid = v_srid AND proj4text ~ 'longlat' AND srtext !~ '"grad"'
    ) THEN
        RETURN v_expressions;
    END IF;
    RETURN v_expressions || jsonb_build_object(
        'shape', format($sql$@postgis@.ST_Transform(%s, 4326)$sql$, v_linear_geom),
        'source_crs_centre', format($sql$@postgis@.ST_Transform(@postgis@.ST_SetSRID(centre, 4326), %s)$sql$, v_srid),
        'source_crs_outline', format(
            $sql$optics._make_valid_multipolygon(@postgis@.ST_Transform(
                @postgis@.ST_SetSRID(@postgis@.ST_Segmentize(outline, cell_size[1] * 4), 4326), %s
            ))$sql$,
            v_srid
        )
    );
END
$$;

COMMENT ON FUNCTION optics._build_outline_expressions IS
'Builds the expressions for cluster centres, outlines and areas that depend on the run''s CRS.';
