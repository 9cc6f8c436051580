-- A user's function never qualifies: it can be replaced, and PostgreSQL does not verify its volatility.
CREATE OR REPLACE FUNCTION optics._is_role_independent(function_oid oid)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN pronamespace <> 'pg_catalog'::regnamespace THEN provolatile = 'i' AND EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = function_oid AND deptype = 'e'
        )
        WHEN provolatile = 'v' THEN proname = 'clock_timestamp'
        ELSE proname !~ '^(pg|has|current|txid|row_security|inet_client|inet_server)_'
            AND proname !~ '(_|getpg)user|_to_xml|(^|_)reg[^e]'
    END
    FROM pg_proc
    WHERE oid = function_oid
$$;

COMMENT ON FUNCTION optics._is_role_independent IS
'Returns whether a function is known to read no table, and to give every role the same result.';
