-- No SET search_path: an unqualified name is resolved on the caller's path.
CREATE OR REPLACE FUNCTION optics._parse_table_name(qualified_name text, OUT table_schema text, OUT table_name text)
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_quoted_pattern CONSTANT text := '"((?:[^"]|"")+)"';
    -- The groups are the quoted schema, the unquoted schema, the quoted name and the unquoted name.
    v_groups CONSTANT text[] := regexp_match(
        qualified_name, format('^(?:(?:%s|([^."]+))[.])?(?:%s|([^"]+))$', v_quoted_pattern, v_quoted_pattern)
    );
BEGIN
    table_name := coalesce(replace(v_groups[3], '""', '"'), v_groups[4], qualified_name, '');
    table_schema := coalesce(
        replace(v_groups[1], '""', '"'),
        v_groups[2],
        (
            SELECT nspname
            FROM pg_catalog.pg_class AS class
            JOIN pg_catalog.pg_namespace AS namespace ON namespace.oid = relnamespace
            WHERE relname = table_name AND pg_table_is_visible(class.oid)
        ),
        current_schema()
    );
END
$$;

COMMENT ON FUNCTION optics._parse_table_name IS
'Splits "name" or "schema.name" into schema and name. Case is preserved, and double quotes are optional.';
