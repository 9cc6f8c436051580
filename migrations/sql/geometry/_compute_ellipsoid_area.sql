-- The shoelace formula in the cylindrical equal-area projection, where x is the longitude in radians and y the area
-- between the equator and the parallel per radian. ST_Transform would set up that projection again on every call.
CREATE OR REPLACE FUNCTION optics._compute_ellipsoid_area(
    multipolygon @postgis@.geometry, semi_major_axis double precision, semi_minor_axis double precision
)
RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_eccentricity CONSTANT double precision := sqrt(1 - (semi_minor_axis / semi_major_axis) ^ 2);
BEGIN
    RETURN (
        SELECT coalesce(sum(area), 0)
        FROM (
            -- Shells run clockwise and holes counterclockwise, so the area of a hole is negative.
            SELECT (x - lag(x) OVER ring) * (y + lag(y) OVER ring) / 2 AS area
            FROM ST_DumpPoints(ST_ForcePolygonCW(ST_Segmentize(multipolygon, 0.25))) AS vertices,
                radians(ST_X(geom)) AS x,
                sind(ST_Y(geom)) AS sin_latitude,
                LATERAL (
                    SELECT semi_minor_axis ^ 2 / 2 * (
                        sin_latitude / (1 - (v_eccentricity * sin_latitude) ^ 2)
                        + coalesce(atanh(v_eccentricity * sin_latitude) / nullif(v_eccentricity, 0), sin_latitude)
                    ) AS y
                ) AS projected
            WINDOW ring AS (PARTITION BY path[1], path[2] ORDER BY path[3])
        ) AS trapezoids
    );
END
$$;

COMMENT ON FUNCTION optics._compute_ellipsoid_area IS
'Returns the area of a multipolygon in degrees on the ellipsoid with these axes, in the square of their unit.';
