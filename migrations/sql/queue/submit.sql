CREATE OR REPLACE FUNCTION optics.submit(
    source regclass,
    name text DEFAULT NULL,
    eps anycompatible DEFAULT NULL,
    min_pts integer DEFAULT NULL,
    key text[] DEFAULT NULL,
    geom text DEFAULT NULL,
    columns text[] DEFAULT NULL,
    standardize boolean DEFAULT NULL,
    z boolean DEFAULT NULL,
    where_sql text DEFAULT NULL,
    weight text DEFAULT NULL,
    group_by text DEFAULT NULL,
    time_column text DEFAULT NULL,
    time_scale text DEFAULT NULL,
    start text DEFAULT NULL,
    method text DEFAULT NULL,
    min_rows bigint DEFAULT NULL,
    publish_into text DEFAULT NULL,
    cut anycompatible DEFAULT NULL,
    xi double precision DEFAULT NULL,
    min_cluster_size integer DEFAULT NULL,
    keep integer DEFAULT NULL,
    max_attempts integer DEFAULT 3
)
RETURNS bigint
LANGUAGE plpgsql
AS $$
DECLARE
    v_qualified_name text;
    v_options jsonb;
    v_publish_options jsonb;
    v_run_id bigint;
BEGIN
    SELECT pg_catalog.format('%I.%I', nspname, relname) INTO v_qualified_name
    FROM pg_catalog.pg_class AS class
    JOIN pg_catalog.pg_namespace AS namespace ON namespace.oid = class.relnamespace
    WHERE class.oid = source AND relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't';
    IF v_qualified_name IS NULL THEN
        RAISE 'source must be a table or view that is not temporary, got %', source;
    ELSIF NOT pg_catalog.has_any_column_privilege(source, 'SELECT') THEN
        RAISE insufficient_privilege USING MESSAGE = pg_catalog.format('permission denied for table %s', source);
    ELSIF pg_catalog.length(name) NOT BETWEEN 1 AND 200 THEN
        RAISE 'name must have 1 to 200 characters, got %', pg_catalog.length(name);
    ELSIF max_attempts NOT BETWEEN 1 AND 100 THEN
        RAISE 'max_attempts must be from 1 to 100, got %', max_attempts;
    END IF;

    -- The keys are the stored format that pgoptics.model.serialization decodes. An omitted key takes its default.
    v_options := pg_catalog.jsonb_build_object(
        'table', v_qualified_name,
        'eps', eps,
        'min_pts', min_pts,
        'key', key,
        'geom', geom,
        'columns', columns,
        'standardize', standardize,
        'z', z,
        'where', where_sql,
        'weight', weight,
        'by', group_by,
        'time', time_column,
        'time_scale', time_scale,
        'start', start,
        'method', method,
        'min_rows', min_rows
    );
    v_publish_options := pg_catalog.jsonb_build_object(
        'into', publish_into,
        'keep', keep,
        'choice', pg_catalog.jsonb_build_object('cut', cut, 'xi', xi, 'min_cluster_size', min_cluster_size)
    );

    INSERT INTO optics.run (name, state, max_attempts, options, delivery, source_oid)
    VALUES (
        coalesce(submit.name, optics._get_default_run_name(source)),
        'queued',
        submit.max_attempts,
        pg_catalog.jsonb_strip_nulls(v_options),
        pg_catalog.jsonb_strip_nulls(v_publish_options),
        source
    )
    -- The parentheses allow a qualified column, which distinguishes it from the argument of the same name.
    ON CONFLICT (submitted_by, (run.name)) WHERE state = 'queued' DO UPDATE
    SET options = excluded.options,
        delivery = excluded.delivery,
        source_oid = excluded.source_oid,
        max_attempts = excluded.max_attempts,
        attempts = 0,
        retry_at = NULL
    RETURNING id INTO v_run_id;
    RETURN v_run_id;
END
$$;

COMMENT ON FUNCTION optics.submit IS
'Queues a run for a worker of the same login role, and returns its id. If a job of that name is already queued, its
options are replaced instead. Give eps and cut both as numbers or both as text (''500m'', ''p25'').';
