-- CREATE OR REPLACE cannot change a function's arguments or result type, and a trigger or a view may still depend on
-- the installed function. So a helper whose declaration has changed is renamed here, and dropped once it is replaced.
DO $$
DECLARE
    v_declaration_digests jsonb := '@declaration_digests@';
    v_helper record;
BEGIN
    FOR v_helper IN
        SELECT helper.signature, routine.oid::regprocedure AS routine_id, routine.proname
        FROM optics._helper_function AS helper
        JOIN pg_proc AS routine ON routine.oid = to_regprocedure(helper.signature)
        WHERE v_declaration_digests ? routine.proname
            AND helper.declaration_digest IS DISTINCT FROM v_declaration_digests ->> routine.proname
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I', v_helper.routine_id, v_helper.proname || '_obsolete');
        UPDATE optics._helper_function
        SET signature = v_helper.routine_id::text
        WHERE signature = v_helper.signature;
    END LOOP;
END
$$;
