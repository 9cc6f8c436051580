CREATE OR REPLACE FUNCTION optics._get_geometry_typmod(run optics.run)
RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_source_table regclass;
BEGIN
    IF run.format_version = 1 THEN
        -- geography and geometry encode type modifiers alike, so the declared type and SRID carry over from either.
        v_source_table := optics._get_source_table(run);
        RETURN (SELECT atttypmod FROM pg_attribute WHERE attrelid = v_source_table AND attname = run.geom_column);
    END IF;
    -- The run's owner can write geom_modifier, so it is parsed and never pasted into a statement.
    RETURN coalesce(geometry_typmod_in(string_to_array(run.geom_modifier, ',')::cstring[]), -1);
END
$$;

COMMENT ON FUNCTION optics._get_geometry_typmod IS
'Returns the type modifier that the source declared for its geometry column, or -1 if it declared none.';
