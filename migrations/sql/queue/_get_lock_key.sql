CREATE OR REPLACE FUNCTION optics._get_lock_key(run_name text, role_name text DEFAULT current_user)
RETURNS bigint
LANGUAGE sql STABLE STRICT PARALLEL SAFE
RETURN hashtextextended(
    'pgoptics run ' || run_name,
    CASE WHEN optics._is_administrator(role_name) THEN 0 ELSE hashtextextended(role_name, 0) END
);

COMMENT ON FUNCTION optics._get_lock_key IS
'Returns the key of the advisory lock that a running run holds. Each writer has its own; administrators share theirs.';
