CREATE OR REPLACE FUNCTION optics._get_published_tables(
    publication optics.publication, OUT labels regclass, OUT clusters regclass
)
LANGUAGE sql STABLE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT
        optics._find_published_table(
            publication, publication.table_name, publication.label_marker, publication.label_oid
        ),
        optics._find_published_table(
            publication, publication.table_name || '_clusters', publication.cluster_marker, publication.cluster_oid
        )
$$;

COMMENT ON FUNCTION optics._get_published_tables IS
'Returns the label table and the cluster table of a publication. Each is NULL if it no longer exists.';
