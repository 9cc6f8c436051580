CREATE OR REPLACE FUNCTION optics._describe_geometry_conflict(
    run optics.run, output_table regclass, cluster_table regclass
)
RETURNS text
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_table_srid integer;
BEGIN
    SELECT postgis_typmod_srid(atttypmod)
    INTO v_table_srid
    FROM pg_attribute
    WHERE attrelid = output_table AND attname = 'geom' AND atttypid = 'geometry'::regtype;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF NOT optics._has_geometry(run) THEN
        -- If the cluster table has no n_places, publishing wrote no geometry, and geom is a user's column.
        IF cluster_table IS NULL
            OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = cluster_table AND attname = 'n_places')
        THEN
            RETURN 'has geometries, while the run has none';
        END IF;
        RETURN NULL;
    ELSIF run.n_points = 0 THEN
        RETURN NULL;
    END IF;

    IF v_table_srid = 0 THEN  -- the column accepts any SRID, so its rows decide
        EXECUTE format('SELECT ST_SRID(geom) FROM ONLY %s WHERE geom IS NOT NULL LIMIT 1', output_table)
        INTO v_table_srid;
    END IF;
    RETURN CASE
        WHEN v_table_srid <> run.srid THEN format('has SRID %s, while the run has SRID %s', v_table_srid, run.srid)
    END;
END
$$;

COMMENT ON FUNCTION optics._describe_geometry_conflict IS
'Returns how the geom column of a published table conflicts with the run''s geometries, or NULL if it does not.';
