CREATE OR REPLACE FUNCTION optics._create_output_table(table_schema text, table_name text, column_definitions text[])
RETURNS regclass
LANGUAGE plpgsql
AS $$
DECLARE
    v_qualified_name CONSTANT text := format('%I.%I', table_schema, table_name);
BEGIN
    EXECUTE format('CREATE TABLE %s (%s)', v_qualified_name, array_to_string(column_definitions, ', '));
    -- Under logical replication, even an UPDATE of no rows needs a replica identity, and the primary key comes later.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', v_qualified_name);
    RETURN v_qualified_name::regclass;
END
$$;

COMMENT ON FUNCTION optics._create_output_table IS 'Creates a published table, without its indexes.';
