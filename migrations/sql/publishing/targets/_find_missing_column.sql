CREATE OR REPLACE FUNCTION optics._find_missing_column(output_table regclass, column_definitions text[])
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_srid_pattern CONSTANT text := ',[0-9]+[)]$';
    v_modifier_pattern CONSTANT text := '[(][A-Za-z0-9,]+[)]$';
BEGIN
    -- A missing SRID or type modifier on either side matches any: an empty run has no SRID, and an unconstrained
    -- column accepts every geometry. optics._describe_geometry_conflict compares the SRIDs of the rows.
    RETURN (
        SELECT expected
        FROM unnest(column_definitions) AS expected
        WHERE NOT EXISTS (
            SELECT
            FROM pg_catalog.pg_attribute,
                format('%I %s', attname, format_type(atttypid, nullif(atttypmod, -1))) AS actual,
                format('%I %s', attname, format_type(atttypid, -1)) AS actual_without_modifier
            WHERE attrelid = output_table
                AND NOT attisdropped
                AND (
                    expected IN (actual, actual_without_modifier, regexp_replace(actual, v_srid_pattern, ')'))
                    OR actual = regexp_replace(expected, v_srid_pattern, ')')
                    OR actual = regexp_replace(expected, v_modifier_pattern, '')
                )
        )
        LIMIT 1
    );
END
$$;

COMMENT ON FUNCTION optics._find_missing_column IS
'Returns the first of column_definitions, each "name type", that output_table lacks, or NULL if it has them all.';
