CREATE OR REPLACE FUNCTION optics._is_administrator(role_name text)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN coalesce(
        pg_has_role(
            to_regrole(quote_ident(role_name)),
            (SELECT relowner FROM pg_class WHERE oid = 'optics.run'::regclass),
            'MEMBER'
        ),
        false
    );
END
$$;

COMMENT ON FUNCTION optics._is_administrator IS 'Returns whether a role exists and is a member of the schema''s owner.';
