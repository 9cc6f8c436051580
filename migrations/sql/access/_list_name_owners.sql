-- Each writer has its own run names, and the administrators share theirs. A name means the current role's own runs,
-- if it has any, and otherwise those of the role that used the name first. So no writer can redirect the readers of
-- another's job by reusing its name.
CREATE OR REPLACE FUNCTION optics._list_name_owners(run_name text)
RETURNS text[]
LANGUAGE plpgsql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_owners CONSTANT text[] := ARRAY(SELECT owned_by FROM optics._run_name WHERE name = run_name);
BEGIN
    IF cardinality(v_owners) <= 1 THEN
        RETURN nullif(v_owners, '{}');
    END IF;
    RETURN (
        SELECT array_agg(owned_by)
        FROM optics._run_name
        CROSS JOIN LATERAL optics._get_lock_key(name, owned_by) AS lock_key
        WHERE name = run_name
            AND EXISTS (SELECT FROM optics.run WHERE run.name = run_name AND run.owned_by = _run_name.owned_by OFFSET 0)
        GROUP BY lock_key
        ORDER BY lock_key = optics._get_lock_key(run_name) DESC, min(first_run_id)
        LIMIT 1
    );
END
$$;

COMMENT ON FUNCTION optics._list_name_owners IS
'Returns the roles whose runs a name refers to for the current role, or NULL if it has no visible run.';
