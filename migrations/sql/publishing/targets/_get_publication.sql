CREATE OR REPLACE FUNCTION optics._get_publication(published text)
RETURNS optics.publication
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_target record := optics._parse_table_name(published);
    v_publication optics.publication;
    v_tables record;
BEGIN
    SELECT *
    INTO v_publication
    FROM optics.publication
    WHERE (table_schema, table_name) = (v_target.table_schema, v_target.table_name);
    IF NOT FOUND THEN
        RAISE no_data_found USING
            MESSAGE = format('publication %L does not exist', published),
            HINT = 'optics.publication lists the published tables';
    END IF;
    v_tables := optics._get_published_tables(v_publication);
    IF num_nulls(v_tables.labels, v_tables.clusters) > 0 OR (v_tables.labels, v_tables.clusters) IS DISTINCT FROM (
        to_regclass(format('%I.%I', v_target.table_schema, v_target.table_name)),
        to_regclass(format('%I.%I', v_target.table_schema, v_target.table_name || '_clusters'))
    ) THEN
        RAISE undefined_table USING
            MESSAGE = format('a table of publication %L has been dropped or renamed', published),
            HINT = 'publish it again';
    END IF;
    RETURN v_publication;
END
$$;

COMMENT ON FUNCTION optics._get_publication IS
'Returns the publication whose label table has this name, or raises an error.';
