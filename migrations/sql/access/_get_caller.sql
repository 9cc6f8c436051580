CREATE OR REPLACE FUNCTION optics._get_caller()
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN coalesce(nullif(current_setting('role'), 'none'), session_user::text);

COMMENT ON FUNCTION optics._get_caller IS
'Returns the role of SET ROLE, or else the login role. Unlike current_user, SECURITY DEFINER does not change it.';
