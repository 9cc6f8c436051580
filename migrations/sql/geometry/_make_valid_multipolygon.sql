CREATE OR REPLACE FUNCTION optics._make_valid_multipolygon(shape @postgis@.geometry)
RETURNS @postgis@.geometry
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT @postgis@.ST_Multi(@postgis@.ST_CollectionExtract(@postgis@.ST_MakeValid(shape), 3))
$$;

COMMENT ON FUNCTION optics._make_valid_multipolygon IS
'Converts shape to a valid MultiPolygon. Translating or projecting a polygon can make it self-intersect.';
