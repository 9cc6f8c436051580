CREATE OR REPLACE FUNCTION optics._is_geographic(run optics.run)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT coalesce(run.metric = 'earth', false)
$$;

COMMENT ON FUNCTION optics._is_geographic IS
'Whether the run''s coordinates are positions on the ellipsoid: longitude and latitude, or Web Mercator.';
