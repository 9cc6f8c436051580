CREATE OR REPLACE FUNCTION optics._require_writer()
RETURNS void
LANGUAGE plpgsql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT has_any_column_privilege(optics._get_caller(), 'optics.run'::regclass, 'INSERT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied: role %I has no write access to optics.run', optics._get_caller()),
            HINT = 'an administrator grants it with `pgoptics migrate --grant-write ROLE`';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._require_writer IS 'Raises an error unless the caller is a writer or an administrator.';
