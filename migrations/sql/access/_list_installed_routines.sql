CREATE OR REPLACE FUNCTION optics._list_installed_routines()
RETURNS SETOF regprocedure
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT oid::regprocedure
    FROM pg_proc
    WHERE pronamespace = 'optics'::regnamespace AND proname = ANY ('@routine_names@')
    ORDER BY oid
$$;

COMMENT ON FUNCTION optics._list_installed_routines IS 'Returns the functions and procedures that migrations create.';
