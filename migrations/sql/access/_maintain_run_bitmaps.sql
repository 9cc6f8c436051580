-- It runs once per statement, because each update of a bitmap in one transaction is slower than the previous one.
CREATE OR REPLACE FUNCTION optics._maintain_run_bitmaps()
RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    v_change record;
BEGIN
    -- A caller could attach this function to a table of its own, whose rows no policy has checked.
    IF TG_RELID <> 'optics.run'::regclass THEN
        RAISE insufficient_privilege USING MESSAGE = 'optics._maintain_run_bitmaps must be a trigger on optics.run';
    ELSIF TG_OP = 'INSERT' THEN
        PERFORM optics._index_runs(ARRAY(SELECT id FROM new_runs), is_new => true);
        RETURN NULL;
    END IF;

    FOR v_change IN
        SELECT
            array_agg(id) AS run_ids,
            CASE WHEN old_runs.state IN ('done', 'failed') THEN old_runs.source_dependencies END AS old_dependencies,
            old_runs.name <> new_runs.name AS is_renamed
        FROM old_runs
        FULL JOIN new_runs USING (id)  -- never a nested loop, although the cached plan may be for one row
        WHERE (old_runs.name, old_runs.state, old_runs.source_dependencies)
            IS DISTINCT FROM (new_runs.name, new_runs.state, new_runs.source_dependencies)
        GROUP BY old_dependencies, is_renamed
    LOOP
        IF v_change.old_dependencies IS NOT NULL THEN
            UPDATE optics._run_set
            SET run_bits = optics._set_run_bits(run_bits, v_change.run_ids, 0)
            WHERE source_dependencies = v_change.old_dependencies;
        END IF;
        IF v_change.is_renamed THEN
            UPDATE optics._run_name
            SET run_bits = optics._set_run_bits(run_bits, v_change.run_ids, 0)
            WHERE (name, owned_by) IN (SELECT name, owned_by FROM old_runs WHERE id = ANY (v_change.run_ids));
        END IF;
        PERFORM optics._index_runs(v_change.run_ids, is_new => v_change.is_renamed);
    END LOOP;
    RETURN NULL;
END
$$;

COMMENT ON FUNCTION optics._maintain_run_bitmaps IS 'Keeps optics._run_set and optics._run_name current.';

CREATE OR REPLACE TRIGGER index_inserted_runs
AFTER INSERT ON optics.run
REFERENCING NEW TABLE AS new_runs
FOR EACH STATEMENT EXECUTE FUNCTION optics._maintain_run_bitmaps();

CREATE OR REPLACE TRIGGER index_updated_runs
AFTER UPDATE ON optics.run
REFERENCING OLD TABLE AS old_runs NEW TABLE AS new_runs
FOR EACH STATEMENT EXECUTE FUNCTION optics._maintain_run_bitmaps();
