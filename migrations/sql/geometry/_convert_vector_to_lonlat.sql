CREATE OR REPLACE FUNCTION optics._convert_vector_to_lonlat(x double precision, y double precision, z double precision)
RETURNS @postgis@.geometry
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT @postgis@.ST_MakePoint(atan2d(y, x), atan2d(z, sqrt(x * x + y * y)))
$$;

COMMENT ON FUNCTION optics._convert_vector_to_lonlat IS
'Converts the direction of a geocentric vector to a point in degrees of longitude and latitude.';
