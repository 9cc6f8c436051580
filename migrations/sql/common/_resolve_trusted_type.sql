-- A cast to a domain evaluates the constraints of every domain in its chain, with the privileges of the current role.
CREATE OR REPLACE FUNCTION optics._resolve_trusted_type(type_oid oid)
RETURNS oid
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_base_oid oid := type_oid;
    v_owner name;
BEGIN
    LOOP
        SELECT typbasetype, pg_get_userbyid(typowner) INTO v_base_oid, v_owner
        FROM pg_type
        WHERE oid = v_base_oid AND typtype = 'd';
        EXIT WHEN NOT FOUND;
        IF v_owner <> current_user AND NOT optics._is_administrator(v_owner) THEN
            type_oid := v_base_oid;
        END IF;
    END LOOP;
    RETURN type_oid;
END
$$;

COMMENT ON FUNCTION optics._resolve_trusted_type IS
'Returns a type, or its nearest base type that involves only domains of the current role and of administrators.';
