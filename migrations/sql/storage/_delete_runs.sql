CREATE OR REPLACE FUNCTION optics._delete_runs(run_ids bigint[])
RETURNS bigint[]
LANGUAGE plpgsql
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_deleted_ids bigint[];
BEGIN
    DELETE FROM optics.publication
    WHERE run_id = ANY (run_ids) AND optics._get_published_tables(publication) IS NULL;
    WITH deleted_runs AS (
        DELETE FROM optics.run
        WHERE id = ANY (run_ids) AND NOT EXISTS (SELECT FROM optics.publication WHERE run_id = run.id)
        RETURNING id
    )
    SELECT coalesce(array_agg(id ORDER BY id), '{}') INTO v_deleted_ids
    FROM deleted_runs;
    RETURN v_deleted_ids;
END
$$;

COMMENT ON FUNCTION optics._delete_runs IS
'Deletes those of the runs that have no published table, and returns their ids. The caller has locked their rows.';
