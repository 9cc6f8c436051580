CREATE OR REPLACE FUNCTION optics.publish(
    run_id bigint, target text,
    cut double precision DEFAULT NULL, xi double precision DEFAULT NULL, min_cluster_size bigint DEFAULT NULL,
    OUT labels regclass, OUT clusters regclass, OUT n_points bigint, OUT n_clusters bigint, OUT n_noise bigint
)
LANGUAGE plpgsql
SET jit = off
SET work_mem = '64MB'
SET quote_all_identifiers = off  -- column definitions are compared as text
AS $$
DECLARE
    v_run CONSTANT optics.run := optics._get_finished_run(run_id);
    v_columns record := optics._list_output_columns(v_run);
    v_target record;
    v_written record;
    v_publication optics.publication;
BEGIN
    PERFORM optics._check_empty_run(v_run);
    IF cut IS NOT NULL THEN
        PERFORM optics._validate_cut(v_run.id, cut);
    END IF;

    PERFORM optics._lock_publication(target);
    IF NOT optics._is_administrator(current_user) THEN
        PERFORM optics._claim_publication(v_run.id, table_schema, table_name) FROM optics._parse_table_name(target);
    END IF;
    PERFORM FROM optics.run WHERE id = v_run.id AND state = 'done' FOR KEY SHARE;  -- pruning skips a locked run
    v_target := optics._validate_publication(v_run, target);

    labels := v_target.label_table;
    IF labels IS NULL THEN
        labels := optics._create_output_table(v_target.table_schema, v_target.table_name, v_columns.label_columns);
        -- Every row's new version fits on its own page, so relabelling is a HOT update that writes no index entry.
        EXECUTE format('ALTER TABLE %s SET (fillfactor = 49)', labels);
    END IF;
    clusters := coalesce(
        v_target.cluster_table,
        optics._create_output_table(
            v_target.table_schema, v_target.table_name || '_clusters', v_columns.cluster_columns
        )
    );

    PERFORM optics._restrict_output_table(new_table, v_run.source_dependencies)
    FROM unnest(ARRAY[nullif(labels, v_target.label_table), nullif(clusters, v_target.cluster_table)]) AS new_table;

    v_written := optics._merge_output_tables(
        v_run,
        point_query => optics._build_point_query(v_run, cut, xi, min_cluster_size),
        label_table => labels,
        cluster_table => clusters,
        timeout => optics._get_lock_timeout(),
        next_stable_id => v_target.next_stable_id
    );

    -- Only tables that were created above need indexes.
    PERFORM optics._create_output_indexes(
        v_run, nullif(labels, v_target.label_table), nullif(clusters, v_target.cluster_table)
    );
    EXECUTE format('ANALYZE (SKIP_LOCKED) %s, %s', labels, clusters);

    v_publication.table_schema := v_target.table_schema;
    v_publication.table_name := v_target.table_name;
    v_publication.run_id := v_run.id;
    v_publication.cut := cut;
    v_publication.xi := xi;
    v_publication.min_cluster_size := min_cluster_size;
    v_publication.max_level := v_written.max_level;
    v_publication.next_stable_id := v_written.next_stable_id;
    PERFORM optics._record_publication(v_publication, labels, clusters);

    n_points := v_written.point_count;
    n_clusters := v_written.cluster_count;
    n_noise := v_written.noise_count;
END
$$;

COMMENT ON FUNCTION optics.publish IS
'Fills the tables target (one row per point) and target_clusters (one row per cluster, with its outline) in one '
'transaction. The clusters are those of a cut, of xi or, if neither is given, of HDBSCAN.';
