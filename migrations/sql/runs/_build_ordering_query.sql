CREATE OR REPLACE FUNCTION optics._build_ordering_query(run optics.run, with_geometry boolean)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        CASE
            WHEN with_geometry AND run.format_version = 1
            THEN 'SELECT * FROM optics._read_format_1_ordering(optics._get_finished_run(%s))'
            ELSE 'SELECT * FROM optics.ordering WHERE run_id = %s'
        END,
        run.id
    )
$$;

COMMENT ON FUNCTION optics._build_ordering_query IS
'Builds a query for a run''s rows of optics.ordering. If with_geometry is true, geom is not NULL in any format.';
