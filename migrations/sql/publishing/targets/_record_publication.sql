CREATE OR REPLACE FUNCTION optics._record_publication(
    new_publication optics.publication, label_table regclass, cluster_table regclass
)
RETURNS void
LANGUAGE sql
SET search_path = pg_catalog, pg_temp
AS $$
    INSERT INTO optics.publication (
        table_schema, table_name, run_id, cut, xi, min_cluster_size, max_level, next_stable_id, published_at,
        label_marker, cluster_marker, label_oid, cluster_oid, catalog_oid
    )
    SELECT table_schema, table_name, run_id, cut, xi, min_cluster_size, max_level, next_stable_id, clock_timestamp(),
        optics._ensure_table_marker(label_table), optics._ensure_table_marker(cluster_table),
        label_table, cluster_table, 'optics.publication'::regclass
    FROM (SELECT new_publication.*) AS new_row
    ON CONFLICT (table_schema, table_name) DO UPDATE
    SET run_id = excluded.run_id,
        cut = excluded.cut,
        xi = excluded.xi,
        min_cluster_size = excluded.min_cluster_size,
        max_level = excluded.max_level,
        next_stable_id = excluded.next_stable_id,
        published_at = excluded.published_at,
        label_marker = excluded.label_marker,
        cluster_marker = excluded.cluster_marker,
        label_oid = excluded.label_oid,
        cluster_oid = excluded.cluster_oid,
        catalog_oid = excluded.catalog_oid
$$;

COMMENT ON FUNCTION optics._record_publication IS
'Stores new_publication in optics.publication, with the current time and the identity of its two tables.';
