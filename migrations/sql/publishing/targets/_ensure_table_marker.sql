CREATE OR REPLACE FUNCTION optics._ensure_table_marker(published_table regclass)
RETURNS text
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_marker CONSTANT text := 'pgoptics_' || replace(gen_random_uuid()::text, '-', '');
    v_primary_key record;
BEGIN
    SELECT conname, conindid::regclass AS index_id, pg_has_role(relowner, 'USAGE') AS is_owner
    INTO v_primary_key
    FROM pg_constraint
    JOIN pg_class AS class ON class.oid = conrelid
    WHERE conrelid = published_table AND contype = 'p';
    IF v_primary_key.conname ~ '^pgoptics_[0-9a-f]{32}$' THEN
        RETURN v_primary_key.conname;
    ELSIF v_primary_key.is_owner THEN
        -- This renames the constraint too. Unlike ALTER TABLE, it does not block readers.
        EXECUTE format('ALTER INDEX %s RENAME TO %I', v_primary_key.index_id, v_marker);
        RETURN v_marker;
    END IF;
    RETURN NULL;
END
$$;

COMMENT ON FUNCTION optics._ensure_table_marker IS
'Gives the primary key of a published table a unique name, the marker, unless it has one, and returns that name. '
'Returns NULL if the table has no primary key, or if it needs a marker and the caller does not own it.';
