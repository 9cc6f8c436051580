CREATE OR REPLACE FUNCTION optics._build_cluster_merge(run optics.run, cluster_table regclass, id_offset integer)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_columns text[] := ARRAY(
        SELECT column_name
        FROM unnest((optics._list_output_columns(run)).cluster_columns) AS column_definition,
            split_part(column_definition, ' ', 1) AS column_name
        WHERE column_name NOT IN ('cluster_id', 'stable_id', 'previous_ids')
    );
    v_query_columns text := array_to_string(v_columns, ', ');
BEGIN
    -- A run without groups clears the values of an earlier run with groups.
    IF run.group_column IS NULL AND optics._find_missing_column(cluster_table, '{group_value text}') IS NULL THEN
        v_columns := v_columns || ARRAY['group_value'];
        v_query_columns := v_query_columns || ', NULL::text AS group_value';
    END IF;
    v_columns := ARRAY['previous_ids'] || v_columns;

    RETURN optics._render_template(
        $sql$
        new_clusters AS MATERIALIZED (
            SELECT cluster_id::integer, (SELECT ids FROM stable_ids)[cluster_id] AS stable_id,
                coalesce(previous_ids, '{}') AS previous_ids, {{query_columns}}
            FROM ({{cluster_query}}) AS clusters
            LEFT JOIN (
                SELECT cluster_id, array_agg(stable_id ORDER BY stable_id) AS previous_ids
                FROM cluster_overlaps
                GROUP BY cluster_id
            ) AS previous_clusters USING (cluster_id)
        ),
        changed_clusters AS MATERIALIZED (
            SELECT new_clusters.*, old_clusters.stable_id IS NULL AS is_new,
                CASE
                    WHEN id_holders.stable_id <> new_clusters.stable_id THEN new_clusters.cluster_id + {{id_offset}}
                    ELSE new_clusters.cluster_id
                END AS stored_cluster_id
            FROM new_clusters
            LEFT JOIN ONLY {{cluster_table}} AS old_clusters ON old_clusters.stable_id = new_clusters.stable_id
            LEFT JOIN ONLY {{cluster_table}} AS id_holders ON id_holders.cluster_id = new_clusters.cluster_id
            WHERE new_clusters.cluster_id IS DISTINCT FROM old_clusters.cluster_id
                OR pg_catalog.record_image_ne(ROW({{new_values}}), ROW({{old_values}}))
        ),
        deleted_clusters AS (
            DELETE FROM ONLY {{cluster_table}} AS clusters
            WHERE NOT EXISTS (SELECT FROM new_clusters WHERE new_clusters.stable_id = clusters.stable_id)
        ),
        updated_clusters AS (
            UPDATE ONLY {{cluster_table}} AS clusters
            SET (cluster_id, {{value_columns}}) = (new_clusters.stored_cluster_id, {{new_values}})
            FROM changed_clusters AS new_clusters
            WHERE new_clusters.stable_id = clusters.stable_id
        ),
        inserted_clusters AS (
            INSERT INTO {{cluster_table}} (cluster_id, stable_id, {{value_columns}})
            SELECT stored_cluster_id, stable_id, {{value_columns}}
            FROM changed_clusters
            WHERE is_new
            ORDER BY cluster_id
        )
        $sql$,
        jsonb_build_object(
            'cluster_table', cluster_table::text,
            'cluster_query', optics._build_cluster_query(run),
            'query_columns', v_query_columns,
            'id_offset', id_offset,
            'value_columns', array_to_string(v_columns, ', '),
            'new_values', 'new_clusters.' || array_to_string(v_columns, ', new_clusters.'),
            'old_values', 'old_clusters.' || array_to_string(v_columns, ', old_clusters.')
        )
    );
END
$$;

COMMENT ON FUNCTION optics._build_cluster_merge IS
'Builds the CTEs that merge the clusters into cluster_table by stable_id, over the CTEs points, cluster_overlaps and '
'stable_ids of optics._publish_labels. new_clusters has every cluster. id_offset is added to a cluster_id that another '
'row still has.';
