CREATE OR REPLACE FUNCTION optics._get_source_table(run optics.run)
RETURNS regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_source_table regclass;
    v_missing_column text;
BEGIN
    IF run.source_is_remote THEN
        PERFORM optics._reject_source(run.id, 'is in another database');
    END IF;
    v_source_table := to_regclass(format('%I.%I', run.source_schema, run.source_table));
    IF v_source_table IS NULL THEN
        PERFORM optics._reject_source(run.id, 'does not exist');
    END IF;

    SELECT min(column_name)
    INTO v_missing_column
    FROM unnest(run.key_columns || run.geom_column || run.feature_columns || run.time_column) AS column_name
    WHERE column_name NOT IN (SELECT attname FROM pg_attribute WHERE attrelid = v_source_table);
    IF v_missing_column IS NOT NULL THEN
        PERFORM optics._reject_source(run.id, format('has no column %I', v_missing_column));
    END IF;
    RETURN v_source_table;
END
$$;

COMMENT ON FUNCTION optics._get_source_table IS
'Returns the source of a format 1 run, or raises an error if it or one of the run''s columns is not in this database.';
