CREATE OR REPLACE FUNCTION optics._list_installed_relations()
RETURNS SETOF regclass
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid::regclass
    FROM pg_class
    WHERE relnamespace = 'optics'::regnamespace AND relname = ANY ('@relation_names@')
    ORDER BY oid
$$;

COMMENT ON FUNCTION optics._list_installed_relations IS 'Returns the tables and views that migrations create.';
