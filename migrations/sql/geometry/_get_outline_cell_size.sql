CREATE OR REPLACE FUNCTION optics._get_outline_cell_size(
    extent @postgis@.box2d, shifted_extent @postgis@.box2d, min_cell_size double precision
)
RETURNS point
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_box CONSTANT box3d := extent;
    v_width double precision := ST_XMax(v_box) - ST_XMin(v_box);
    v_longitude_scale double precision := 1;  -- the length of a degree of longitude, in degrees of latitude
    v_cell_height double precision;
BEGIN
    IF shifted_extent IS NOT NULL THEN
        v_width := least(v_width, ST_XMax(shifted_extent) - ST_XMin(shifted_extent));
        v_longitude_scale := greatest(cosd((ST_YMin(v_box) + ST_YMax(v_box)) / 2), 1e-9);
    END IF;
    v_cell_height := greatest(
        v_width * v_longitude_scale / 100,
        (ST_YMax(v_box) - ST_YMin(v_box)) / 100,
        min_cell_size,
        greatest(abs(ST_XMax(v_box)), abs(ST_YMax(v_box))) * 1e-11  -- far above the coordinates' rounding error
    );
    IF shifted_extent IS NULL THEN
        RETURN point(v_cell_height, v_cell_height);
    END IF;
    RETURN point(least(v_cell_height / v_longitude_scale, 10), v_cell_height);
END
$$;

COMMENT ON FUNCTION optics._get_outline_cell_size IS
'Returns the width and height of a grid cell that is 1/100 of the extent and square in distance. '
'shifted_extent is the extent in longitudes 0 to 360, or NULL in a planar CRS.';
