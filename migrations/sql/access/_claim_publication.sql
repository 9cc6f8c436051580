-- The caller may be unable to see the existing record, and policies keep it from replacing that of another role.
CREATE OR REPLACE FUNCTION optics._claim_publication(run_id bigint, target_schema text, target_name text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    v_publication optics.publication;
BEGIN
    PERFORM optics._require_run_owner(run_id);
    SELECT publication.* INTO v_publication
    FROM optics.publication
    JOIN optics.run ON run.id = publication.run_id
    WHERE (table_schema, table_name) = (target_schema, target_name) AND run.owned_by <> optics._get_caller();
    IF NOT FOUND THEN
        RETURN;
    ELSIF EXISTS (
        SELECT
        FROM optics._get_published_tables(v_publication) AS published
        JOIN pg_class AS class ON class.oid IN (published.labels, published.clusters)
        JOIN pg_namespace AS namespace ON namespace.oid = class.relnamespace
        WHERE nspname = target_schema AND relname IN (target_name, target_name || '_clusters')
    ) OR NOT has_schema_privilege(optics._get_caller(), target_schema, 'CREATE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied: %I.%I is published by another role', target_schema, target_name),
            HINT = 'publish into another name';
    END IF;
    DELETE FROM optics.publication WHERE (table_schema, table_name) = (target_schema, target_name);
END
$$;

COMMENT ON FUNCTION optics._claim_publication IS
'Raises an error unless a writer may publish a run under a name. Deletes another role''s record whose tables are gone.';
