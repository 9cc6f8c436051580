-- No SET search_path: the run's filter was written for the caller's path.
--
-- The filter is SQL text that runs with the caller's privileges. It is therefore read from run.options, which only the
-- role in submitted_by can write (unlike where_sql), and it is applied only in a session of that role.
CREATE OR REPLACE FUNCTION optics._build_source_query(run optics.run)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_source_table CONSTANT regclass := optics._get_source_table(run);
    v_filter CONSTANT text := run.options ->> 'where';
    v_keys record;
    v_source_query text;
    v_has_repeated_keys boolean;
BEGIN
    SELECT
        string_agg(format('%I AS %s', source_name, alias), ', ') AS source_columns,
        string_agg(quote_ident(source_name), ', ') AS names
    INTO v_keys
    FROM optics._list_key_columns(run.id);

    v_source_query := optics._render_template(
        'SELECT {{key_columns}}, {{coordinate_columns}}, {{version_condition}} AS is_unmodified FROM {{source_table}}',
        jsonb_build_object(
            'key_columns', v_keys.source_columns,
            'coordinate_columns', optics._build_coordinate_columns(run, v_source_table),
            'version_condition', optics._build_version_condition(run, v_source_table),
            'source_table', v_source_table::text
        )
    );
    IF v_filter IS NULL THEN
        RETURN v_source_query;
    END IF;

    -- The filter is applied only if uniqueness requires it: a time-dependent one selects other rows after the run.
    EXECUTE format(
        'SELECT count(*) > 0 FROM (SELECT FROM %s WHERE ROW(%s) IS NOT NULL GROUP BY %2$s HAVING count(*) > 1) AS keys',
        v_source_table, v_keys.names
    ) INTO v_has_repeated_keys;
    IF NOT v_has_repeated_keys THEN
        RETURN v_source_query;
    ELSIF run.submitted_by <> session_user OR NOT pg_has_role(session_user, current_user, 'MEMBER') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format(
                'key (%s) of run %s is unique only under a filter that role %I wrote',
                v_keys.names, run.id, run.submitted_by
            ),
            HINT = 'log in as that role, or run again';
    END IF;
    -- The newline ends a trailing comment in the filter.
    RETURN format(E'%s WHERE (%s\n)', v_source_query, v_filter);
END
$$;

COMMENT ON FUNCTION optics._build_source_query IS
'Builds a query on the source of a format 1 run, for key_1, key_2, ..., geom, axes and is_unmodified.';
