-- Drops the recorded helpers that no file defines, in one statement because they may depend on each other.
-- Never CASCADE, which would drop users' objects.
DO $$
DECLARE
    v_declaration_digests jsonb := '@declaration_digests@';
    v_signatures text;
    v_dependencies text;
BEGIN
    SELECT string_agg(routine.oid::regprocedure::text, ', ') INTO v_signatures
    FROM optics._helper_function AS helper
    JOIN pg_proc AS routine ON routine.oid = to_regprocedure(helper.signature)
    WHERE NOT v_declaration_digests ? routine.proname;
    IF v_signatures IS NOT NULL THEN
        EXECUTE 'DROP FUNCTION ' || v_signatures;
    END IF;
EXCEPTION WHEN dependent_objects_still_exist THEN
    GET STACKED DIAGNOSTICS v_dependencies = PG_EXCEPTION_DETAIL;
    RAISE dependent_objects_still_exist USING
        MESSAGE = format('cannot drop obsolete private functions (%s)', replace(v_dependencies, E'\n', '; ')),
        HINT = 'drop the dependent objects, or define them with public functions only, then migrate again';
END
$$;
