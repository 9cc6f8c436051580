-- Only rows that differ are written. That blocks no reader, preserves grants and views and, unlike TRUNCATE, keeps the
-- old rows visible to earlier snapshots.
--
-- cluster_merge is part of the same statement, so that point_query, which extracts the clusters, is evaluated once.
-- The caller has locked label_table against other writers, so each ctid stays valid.
CREATE OR REPLACE FUNCTION optics._publish_labels(
    run optics.run, point_query text, label_table regclass, cluster_merge text, INOUT next_stable_id bigint,
    OUT point_count bigint, OUT noise_count bigint, OUT cluster_count bigint, OUT max_level double precision
)
LANGUAGE plpgsql
SET enable_nestloop = off  -- quadratic if the planner underestimates the run's rows
AS $$
DECLARE
    v_has_geometry CONSTANT boolean := optics._has_geometry(run);
    v_value_columns CONSTANT text[] := CASE WHEN v_has_geometry THEN ARRAY['is_core', 'geom'] ELSE ARRAY['is_core'] END;
    v_keys record;
    v_compared_columns text[];
BEGIN
    SELECT array_agg(quote_ident(output_name)) AS names, array_agg(alias) AS aliases
    INTO v_keys
    FROM optics._list_key_columns(run.id);
    -- Keys are compared too, because equal keys can differ in representation, as 1.0 and 1.00 do.
    v_compared_columns := v_keys.aliases || v_value_columns;

    EXECUTE optics._render_template(
        $sql$
        WITH matched_rows AS MATERIALIZED (
            SELECT new_rows.*, old_ctid, old_cluster_id, old_stable_id,
                pg_catalog.record_image_ne(ROW({{new_values}}), ROW({{old_values}})) AS has_new_values
            FROM ({{point_query}}) AS new_rows
            FULL JOIN (
                SELECT ctid, cluster_id, stable_id, {{key_columns}}, {{value_columns}}
                FROM ONLY {{label_table}}
            ) AS old_rows (old_ctid, old_cluster_id, old_stable_id, {{key_aliases}}) USING ({{key_aliases}})
        ),
        points AS NOT MATERIALIZED (
            SELECT *
            FROM matched_rows
            WHERE position IS NOT NULL
        ),
        cluster_overlaps AS MATERIALIZED (
            SELECT cluster_id, old_stable_id AS stable_id, count(*) AS shared_key_count
            FROM matched_rows
            WHERE cluster_id IS NOT NULL AND old_stable_id IS NOT NULL
            GROUP BY cluster_id, old_stable_id
        ),
        stable_ids AS MATERIALIZED (
            SELECT optics._assign_stable_ids(
                (SELECT coalesce(max(cluster_id) + 1, 0) FROM points),
                $1,
                array_agg(cluster_id ORDER BY shared_key_count DESC, stable_id, cluster_id),
                array_agg(stable_id ORDER BY shared_key_count DESC, stable_id, cluster_id)
            ) AS ids
            FROM cluster_overlaps
        ),
        changes AS MATERIALIZED (
            SELECT *
            FROM (
                SELECT old_ctid, {{key_aliases}}, cluster_id, stable_id, {{value_columns}},
                    CASE
                        WHEN position IS NULL THEN 'delete'
                        WHEN has_new_values OR (cluster_id, stable_id) IS DISTINCT FROM (old_cluster_id, old_stable_id)
                        THEN 'update'
                    END AS change_type
                FROM (
                    SELECT *, (SELECT ids FROM stable_ids)[cluster_id] AS stable_id
                    FROM matched_rows
                    WHERE old_ctid IS NOT NULL
                ) AS existing_rows
            ) AS classified_rows
            WHERE change_type IN ('delete', 'update')
            ORDER BY old_ctid  -- so that each heap page is visited once
        ),
        deleted_labels AS (
            DELETE FROM ONLY {{label_table}} AS labels
            USING changes
            WHERE changes.change_type = 'delete' AND labels.ctid = changes.old_ctid
        ),
        updated_labels AS (
            UPDATE ONLY {{label_table}} AS labels
            SET (cluster_id, stable_id, {{key_columns}}, {{value_columns}})
                = (changes.cluster_id, changes.stable_id, {{changed_values}})
            FROM changes
            WHERE changes.change_type = 'update' AND labels.ctid = changes.old_ctid
        ),
        inserted_labels AS (
            INSERT INTO {{label_table}} ({{key_columns}}, cluster_id, stable_id, {{value_columns}})
            SELECT {{key_aliases}}, cluster_id, (SELECT ids FROM stable_ids)[cluster_id], {{value_columns}}
            FROM matched_rows
            WHERE old_ctid IS NULL
        ),
        {{cluster_merge}}
        SELECT *
        FROM (
            SELECT count(*), count(*) - count(cluster_id)
            FROM points
        ) AS point_totals, (
            SELECT count(*), greatest(max(stable_id) + 1, $1), max(level)
            FROM new_clusters
        ) AS cluster_totals
        $sql$,
        jsonb_build_object(
            'point_query', point_query,
            'label_table', label_table::text,
            'cluster_merge', cluster_merge,
            'key_columns', array_to_string(v_keys.names, ', '),
            'key_aliases', array_to_string(v_keys.aliases, ', '),
            'value_columns', array_to_string(v_value_columns, ', '),
            'new_values', 'new_rows.' || array_to_string(v_compared_columns, ', new_rows.'),
            'old_values', 'old_rows.' || array_to_string(v_compared_columns, ', old_rows.'),
            'changed_values', 'changes.' || array_to_string(v_compared_columns, ', changes.')
        )
    )
    INTO point_count, noise_count, cluster_count, next_stable_id, max_level
    USING next_stable_id;

    -- A run that is dropped or cancelled meanwhile loses its rows, which must not empty the publication.
    IF point_count <> run.n_points THEN
        RAISE no_data_found USING
            MESSAGE = format('only %s of the %s points of run %s are readable', point_count, run.n_points, run.id),
            HINT = 'run again';
    END IF;
END
$$;

COMMENT ON FUNCTION optics._publish_labels IS
'Makes label_table equal to the rows of point_query, assigns stable ids and executes cluster_merge, in one statement.';
