CREATE OR REPLACE FUNCTION optics._validate_output_schema(table_schema text, table_name text)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF table_schema IS NULL THEN
        RAISE invalid_schema_name USING
            MESSAGE = format('search_path has no schema in which to create table %L', table_name),
            HINT = 'give the name as schema.name';
    ELSIF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = table_schema) THEN
        RAISE invalid_schema_name USING
            MESSAGE = format('schema %L of table %L does not exist', table_schema, table_name),
            HINT = 'create it, or give another name';
    ELSIF table_schema = 'optics' THEN  -- its default privileges would let every reader role read the table
        RAISE reserved_name USING
            MESSAGE = format('table %L must not be in the schema optics, which is reserved', table_name),
            HINT = 'give another schema, as schema.name';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._validate_output_schema IS
'Raises an error unless table_schema exists and may contain published or assigned rows.';
