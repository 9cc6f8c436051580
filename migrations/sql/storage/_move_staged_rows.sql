CREATE OR REPLACE FUNCTION optics._move_staged_rows(staging_table optics._ordering_table, target_table regclass)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_select_list text;
BEGIN
    SELECT string_agg(
        CASE attname
            WHEN 'run_id' THEN staging_table.run_id::text
            WHEN 'is_dedicated' THEN 'false'
            ELSE quote_ident(attname)
        END,
        ', ' ORDER BY attnum
    )
    INTO v_select_list
    FROM pg_attribute
    WHERE attrelid = target_table AND attnum > 0 AND NOT attisdropped;
    EXECUTE format('INSERT INTO %s SELECT %s FROM optics.%I', target_table, v_select_list, staging_table.table_name);
    EXECUTE format('DROP TABLE optics.%I', staging_table.table_name);
    DELETE FROM optics._ordering_table WHERE table_name = staging_table.table_name;
END
$$;

COMMENT ON FUNCTION optics._move_staged_rows IS 'Inserts the rows of a staging table into target_table, and drops it.';
