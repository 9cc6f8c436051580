CREATE OR REPLACE FUNCTION optics._raise_lock_timeout(output_name text, timeout interval, blockers text)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE lock_not_available USING
        MESSAGE = format(
            'timed out after %s s waiting to write %s, which is locked by %s',
            trim_scale(extract(epoch FROM timeout)), output_name, blockers
        ),
        HINT = 'end that transaction, or raise lock_timeout';
END
$$;

COMMENT ON FUNCTION optics._raise_lock_timeout IS 'Raises the error for an output table that stayed locked by blockers.';
