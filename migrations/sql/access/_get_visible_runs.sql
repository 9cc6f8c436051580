-- Policies call this instead of reading the view, so that its plan is cached for the session.
CREATE OR REPLACE FUNCTION optics._get_visible_runs()
RETURNS bit varying
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    RETURN (SELECT run_bits FROM optics._visible_runs);
END
$$;

COMMENT ON FUNCTION optics._get_visible_runs IS
'Returns the bitmap of the runs that the current role may see, or NULL if there are none.';
