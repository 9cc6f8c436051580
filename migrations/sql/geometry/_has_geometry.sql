CREATE OR REPLACE FUNCTION optics._has_geometry(run optics.run)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT run.geom_column IS NOT NULL AND (run.format_version > 1 OR run.source_is_remote IS NOT TRUE)
$$;

COMMENT ON FUNCTION optics._has_geometry IS 'Whether the run''s labels have geometries, and its clusters outlines.';
