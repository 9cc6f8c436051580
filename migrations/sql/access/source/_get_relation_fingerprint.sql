-- The name is included because a restore reassigns OIDs. The rule is not deparsed, which would lock the view's tables.
CREATE OR REPLACE FUNCTION optics._get_relation_fingerprint(relation_oid oid)
RETURNS text
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (
        SELECT ROW(
            namespace.nspname,
            class.relname,
            (SELECT count(*) FROM pg_attribute WHERE attrelid = relation_oid AND attisdropped),
            CASE WHEN class.relkind = 'v' THEN hashtextextended(optics._get_view_rule(relation_oid), 0) END
        )::text
        FROM pg_class AS class
        JOIN pg_namespace AS namespace ON namespace.oid = class.relnamespace
        WHERE class.oid = relation_oid
    );
END
$$;

COMMENT ON FUNCTION optics._get_relation_fingerprint IS
'Returns text that changes when a relation is renamed, loses a column or, if it is a view, is redefined.';
