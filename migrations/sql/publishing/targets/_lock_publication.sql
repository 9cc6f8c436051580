CREATE OR REPLACE FUNCTION optics._lock_publication(target text)
RETURNS void
LANGUAGE plpgsql
AS $$
DECLARE
    v_timeout CONSTANT interval := optics._get_lock_timeout();
    v_target record := optics._resolve_publication_target(target, NULL, NULL);
    v_lock_key CONSTANT bigint := pg_catalog.hashtextextended(
        pg_catalog.format('pgoptics publish %L.%L', v_target.table_schema, v_target.table_name), 0
    );
BEGIN
    PERFORM optics._acquire_output_lock(target, v_lock_key, '{}', v_timeout);
    -- The target is resolved again, because the previous holder of the lock may have created its tables.
    v_target := optics._resolve_publication_target(target, NULL, NULL);
    PERFORM optics._acquire_output_lock(target, NULL, ARRAY[v_target.label_table, v_target.cluster_table], v_timeout);
END
$$;

COMMENT ON FUNCTION optics._lock_publication IS
'Locks a target against other publishers, and its existing tables against other writers.';
