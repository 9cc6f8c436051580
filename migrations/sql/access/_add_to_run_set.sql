CREATE OR REPLACE FUNCTION optics._add_to_run_set(run_ids bigint[], role_name text, dependencies jsonb)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- If another transaction has locked the set's row, the set gets a further row, so that no run waits for another.
    UPDATE optics._run_set
    SET run_bits = optics._set_run_bits(run_bits, run_ids)
    WHERE id = (
        SELECT id
        FROM optics._run_set
        WHERE owned_by = role_name OR source_dependencies = dependencies
        LIMIT 1
        FOR UPDATE SKIP LOCKED
    );
    IF NOT FOUND THEN
        -- Otherwise a source that is dropped and created before each run would leave one set per run.
        DELETE FROM optics._run_set
        WHERE id IN (
            SELECT id
            FROM optics._run_set
            WHERE source_dependencies IS NOT NULL
                AND NOT EXISTS (SELECT FROM pg_class WHERE oid = (source_dependencies -> 0 ->> 'relation_oid')::oid)
            FOR UPDATE SKIP LOCKED
        );
        INSERT INTO optics._run_set (owned_by, source_dependencies, run_bits)
        VALUES (role_name, dependencies, optics._set_run_bits(B'', run_ids));
    END IF;
END
$$;

COMMENT ON FUNCTION optics._add_to_run_set IS 'Adds runs to the set of a role, or to that of a source.';
