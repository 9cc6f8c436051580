CREATE OR REPLACE FUNCTION optics._get_view_rule(relation_oid oid)
RETURNS text
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ev_action::text
    FROM pg_rewrite
    JOIN pg_class AS class ON class.oid = ev_class
    WHERE ev_class = relation_oid AND ev_type = '1' AND relkind = 'v'
$$;

COMMENT ON FUNCTION optics._get_view_rule IS 'Returns the query tree of a view as text, or NULL for another relation.';
