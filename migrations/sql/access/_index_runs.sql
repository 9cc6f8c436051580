CREATE OR REPLACE FUNCTION optics._index_runs(run_ids bigint[], is_new boolean)
RETURNS void
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF is_new THEN
        INSERT INTO optics._run_name AS existing (name, owned_by, first_run_id, run_bits, owner_oid, table_oid)
        SELECT
            name, owned_by, min(id), optics._set_run_bits(B'', array_agg(id)),
            coalesce(to_regrole(quote_ident(owned_by))::oid, 0), 'optics._run_name'::regclass
        FROM optics.run
        WHERE id = ANY (run_ids)
        GROUP BY name, owned_by
        ON CONFLICT (name, owned_by) DO UPDATE
        SET run_bits = optics._set_run_bits(existing.run_bits, ARRAY(
            SELECT id FROM optics.run WHERE id = ANY (run_ids) AND (name, owned_by) = (existing.name, existing.owned_by)
        ));
        PERFORM optics._add_to_run_set(array_agg(id), owned_by, NULL)
        FROM optics.run
        WHERE id = ANY (run_ids)
        GROUP BY owned_by;
    END IF;
    PERFORM optics._add_to_run_set(array_agg(id), NULL, source_dependencies)
    FROM optics.run
    WHERE id = ANY (run_ids) AND state IN ('done', 'failed') AND source_dependencies IS NOT NULL
    GROUP BY source_dependencies;
END
$$;

COMMENT ON FUNCTION optics._index_runs IS
'Adds ended runs to the bitmaps of their sources and, if is_new, all of the runs to those of their names and roles.';
