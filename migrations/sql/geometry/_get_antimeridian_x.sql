CREATE OR REPLACE FUNCTION optics._get_antimeridian_x(run optics.run)
RETURNS double precision
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN pg_catalog.strpos(srtext, 'UNIT["grad"') > 0 THEN 200 ELSE 180 END
    FROM @postgis@.spatial_ref_sys
    WHERE srid = run.srid AND run.semi_major_axis IS NOT NULL
$$;

COMMENT ON FUNCTION optics._get_antimeridian_x IS
'Returns longitude 180° in the unit of a run''s CRS if its ellipsoid is not WGS 84, and otherwise NULL.';
