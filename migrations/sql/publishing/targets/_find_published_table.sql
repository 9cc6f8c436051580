-- A name proves nothing, because a user may have replaced the table, and an OID does not survive a dump. The marker
-- does, and CREATE TABLE ... LIKE does not copy it. The catalog is read directly, which needs no USAGE on the schema.
CREATE OR REPLACE FUNCTION optics._find_published_table(
    publication optics.publication, published_name name, marker name, recorded_oid oid
)
RETURNS regclass
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_is_restored CONSTANT boolean := publication.catalog_oid <> 'optics.publication'::regclass;
    v_table regclass;
BEGIN
    SELECT class.oid
    INTO v_table
    FROM pg_class AS class
    JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
    WHERE nspname = publication.table_schema::name AND relname = published_name AND relkind = 'r' AND (
        class.oid = recorded_oid AND NOT v_is_restored
        OR EXISTS (
            SELECT
            FROM pg_constraint
            WHERE conrelid = class.oid AND conname = marker
        )
        -- A table of format 1 that was dumped before it got a marker is recognized by its definition.
        OR marker IS NULL AND v_is_restored AND EXISTS (
            SELECT
            FROM pg_attribute
            JOIN pg_index ON indrelid = attrelid AND indisprimary
            WHERE attrelid = class.oid
                AND (attname = 'previous_ids' OR attname = 'stable_id' AND 'fillfactor=49' = ANY (reloptions))
        )
    );
    IF NOT FOUND THEN  -- it may have been renamed
        SELECT conrelid INTO v_table FROM pg_constraint WHERE conname = marker;
    END IF;
    RETURN v_table;
END
$$;

COMMENT ON FUNCTION optics._find_published_table IS
'Returns the table that was published as published_name, or NULL if it no longer exists.';
