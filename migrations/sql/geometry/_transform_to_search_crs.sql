CREATE OR REPLACE FUNCTION optics._transform_to_search_crs(
    geom @postgis@.geometry, run_srid integer, is_geographic boolean, antimeridian_x double precision DEFAULT NULL
)
RETURNS @postgis@.geometry
LANGUAGE plpgsql IMMUTABLE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_search_srid CONSTANT integer := CASE WHEN is_geographic AND antimeridian_x IS NULL THEN 4326 ELSE run_srid END;
    v_max_x CONSTANT double precision := coalesce(antimeridian_x, 180);
    v_box box3d := geom::box3d;
    -- NULL for an empty geometry; NaN or Infinity if any coordinate is.
    v_bounds_magnitude double precision;
BEGIN
    IF (ST_SRID(geom) = 0) <> (run_srid = 0) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format(
                'a geometry with SRID %s cannot be transformed to the clusters'' SRID %s', ST_SRID(geom), run_srid
            ),
            HINT = 'set its SRID with ST_SetSRID';
    END IF;
    v_bounds_magnitude := abs(ST_XMin(v_box)) + abs(ST_XMax(v_box)) + abs(ST_YMin(v_box)) + abs(ST_YMax(v_box))
        + abs(ST_ZMin(v_box)) + abs(ST_ZMax(v_box));
    IF (v_bounds_magnitude < 'Infinity') IS NOT TRUE THEN
        RETURN NULL;
    END IF;
    -- The geography type has no curves, and a transformation would move only an arc's three control points.
    IF is_geographic OR ST_SRID(geom) <> v_search_srid THEN
        geom := ST_ForceSFS(geom);
    END IF;
    IF ST_SRID(geom) <> v_search_srid THEN
        BEGIN
            geom := ST_Transform(geom, v_search_srid);
        EXCEPTION WHEN internal_error THEN  -- PostGIS's SQLSTATE for a point outside the projection's domain
            IF SQLERRM LIKE 'transform: %' THEN
                RETURN NULL;
            END IF;
            RAISE;
        END;
        v_box := geom::box3d;
    END IF;
    IF is_geographic
        AND greatest(-ST_XMin(v_box), ST_XMax(v_box), -2 * ST_YMin(v_box), 2 * ST_YMax(v_box)) > v_max_x
    THEN
        RETURN NULL;
    END IF;
    RETURN geom;
END
$$;

COMMENT ON FUNCTION optics._transform_to_search_crs IS
'Transforms geom to the CRS in which a run''s distances are measured: run_srid, or EPSG:4326 if is_geographic and '
'antimeridian_x, from optics._get_antimeridian_x, is NULL. '
'Returns NULL if geom is NULL, empty, not finite or out of range.';
