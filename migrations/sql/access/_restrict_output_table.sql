CREATE OR REPLACE FUNCTION optics._restrict_output_table(output_table regclass, source_dependencies jsonb)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_grantees CONSTANT text := optics._revoke_privileges(output_table, source_dependencies);
BEGIN
    IF v_grantees IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format(
                'default privileges on %s were not granted to %s, which may not read all of the source',
                output_table, v_grantees
            ),
            HINT = 'use GRANT to give access';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._restrict_output_table IS
'Revokes the default privileges on a new table from each role that may not read all of its source. '
'It does nothing if output_table is NULL.';
