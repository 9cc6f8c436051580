CREATE OR REPLACE FUNCTION optics._get_default_run_name(source regclass)
RETURNS text
LANGUAGE sql STABLE STRICT
AS $$
    SELECT CASE WHEN pg_catalog.pg_table_is_visible(class.oid) THEN relname::text ELSE nspname || '.' || relname END
    FROM pg_catalog.pg_class AS class
    JOIN pg_catalog.pg_namespace AS namespace ON namespace.oid = class.relnamespace
    WHERE class.oid = source
$$;

COMMENT ON FUNCTION optics._get_default_run_name IS
'Returns the default run name: the name of the source, schema-qualified if it is not on the search path.';
