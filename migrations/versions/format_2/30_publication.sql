-- A regclass value is dumped as a name, so one table that a dump omits fails the restore of every publication.
-- No published table is altered here, because the migrating role may not own it.
ALTER TABLE optics.publication
    ADD label_marker text,
    ADD cluster_marker text,
    ADD label_oid oid,
    ADD cluster_oid oid,
    ADD catalog_oid oid;

COMMENT ON COLUMN optics.publication.label_marker IS
'The unique name of the label table''s primary key; NULL until an owner of the table publishes into it';
COMMENT ON COLUMN optics.publication.cluster_marker IS 'The same for the cluster table';
COMMENT ON COLUMN optics.publication.label_oid IS 'The OID of the label table when it was last published';
COMMENT ON COLUMN optics.publication.cluster_oid IS 'The same for the cluster table';
COMMENT ON COLUMN optics.publication.catalog_oid IS
'The OID of optics.publication at that time. It differs after a restore, which changes every OID.';

UPDATE optics.publication
SET label_oid = labels, cluster_oid = clusters, catalog_oid = tableoid, labels = NULL, clusters = NULL;

DO $$
BEGIN
    ALTER TABLE optics.publication DROP labels, DROP clusters;
EXCEPTION WHEN dependent_objects_still_exist THEN
    NULL;  -- a user's view selects the columns, so they remain, and are always NULL
END
$$;

ALTER TABLE optics.run ADD read_relations text[];

COMMENT ON COLUMN optics.run.read_relations IS
'The materialized views, and the tables with a stable_id column, that reading the source locked';
