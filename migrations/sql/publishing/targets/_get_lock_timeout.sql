CREATE OR REPLACE FUNCTION optics._get_lock_timeout()
RETURNS interval
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(nullif(current_setting('lock_timeout'), '0'), '1min')::interval
$$;

COMMENT ON FUNCTION optics._get_lock_timeout IS
'Returns how long to wait for a lock on an output table: the session''s lock_timeout, or one minute if it has none.';
