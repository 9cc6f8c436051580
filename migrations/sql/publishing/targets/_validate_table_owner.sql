-- The owner of a table can read whatever is written into it, whichever role has the privilege to write.
CREATE OR REPLACE FUNCTION optics._validate_table_owner(run optics.run, output_table regclass)
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_owner CONSTANT name := (SELECT pg_get_userbyid(relowner) FROM pg_class WHERE oid = output_table);
BEGIN
    IF v_owner NOT IN (current_user, run.owned_by)
        AND NOT optics._is_administrator(v_owner)
        AND NOT optics._can_read_source(v_owner, run.source_dependencies)
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = format(
                'permission denied: table %s is owned by role %I, which may not read all of the run''s source',
                output_table, v_owner
            ),
            HINT = 'publish into another name, or change the owner of both published tables';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._validate_table_owner IS
'Raises an error unless the owner of output_table may receive the run''s rows. It does nothing for NULL.';
