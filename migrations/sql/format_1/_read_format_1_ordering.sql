-- Format 1 stored neither geometries nor a checksum, so two independent checks establish that a source row is the one
-- that the run measured:
--   1. Its reachability and border distance are max(core distance, distance) from the points that gave them. That
--      constrains no isolated point, and no connected set of points that moves as a whole.
--   2. Its geometry equals the published one or, without a publication, the row has not been written since the run.
--
-- One statement reads the source, checks it and returns it, so the check holds for a source that has no snapshot too.
-- The planner can underestimate a filtered view by any factor, and a nested loop would then take quadratic time.
CREATE OR REPLACE FUNCTION optics._read_format_1_ordering(run optics.run)
RETURNS TABLE (
    "position" bigint, point_id bigint, point_key text, weight bigint, core_distance double precision,
    border_position bigint, border_distance double precision, geom @postgis@.geometry
)
LANGUAGE plpgsql STABLE ROWS 1000000
SET enable_nestloop = off
SET jit = off
AS $$
DECLARE
    v_published_query CONSTANT text := optics._build_published_geometry_query(run);
    v_keys record;
    v_publication_join text := '';
    v_is_unchanged text := 'source_rows.is_unmodified';
BEGIN
    IF run.n_points = 0 THEN
        RETURN;
    END IF;
    SELECT string_agg(alias, ', ') AS aliases, string_agg(expression || ' AS ' || alias, ', ') AS typed_columns
    INTO v_keys
    FROM optics._list_key_columns(run.id);
    IF v_published_query IS NOT NULL THEN
        v_publication_join := format('LEFT JOIN (%s) AS published_rows USING (%s)', v_published_query, v_keys.aliases);
        v_is_unchanged := format(
            $sql$coalesce(published_rows.geom OPERATOR(@postgis@.=) source_rows.geom, %s)$sql$, v_is_unchanged
        );
    END IF;

    RETURN QUERY EXECUTE optics._render_template(
        $sql$
        WITH points AS MATERIALIZED (
            SELECT position, point_id, point_key, weight, reachability, core_distance, predecessor, border_position,
                border_distance, source_rows.geom, axes, {{shape}} AS shape, {{is_unchanged}} AS is_unchanged
            FROM (
                SELECT *, {{typed_key_columns}}
                FROM optics.ordering
                WHERE run_id = {{run_id}}
            ) AS ordering
            JOIN ({{source_query}}) AS source_rows USING ({{key_aliases}})
            {{publication_join}}
        ),
        counts AS (
            SELECT count(*) - count(DISTINCT position) AS repeated_count,
                {{point_count}} - count(DISTINCT position) FILTER (
                    WHERE NOT @postgis@.ST_IsEmpty(geom) AND array_position(axes, NULL) IS NULL
                ) AS missing_count,
                max(@postgis@.ST_SRID(geom)) FILTER (WHERE @postgis@.ST_SRID(geom) <> {{srid}}) AS other_srid,
                count(*) FILTER (WHERE NOT is_unchanged) AS changed_count,
                count(*) FILTER (WHERE is_unchanged IS NULL) AS unknown_count
            FROM points
        ),
        mismatches AS (
            SELECT count(*) AS mismatch_count
            FROM (
                SELECT shape, axes, predecessor, reachability
                FROM points
                UNION ALL
                SELECT shape, axes, border_position, border_distance
                FROM points
                WHERE border_position <> position AND border_position IS DISTINCT FROM predecessor
            ) AS links (shape, axes, linked_position, stored_distance)
            JOIN points AS linked_points ON linked_points.position = links.linked_position
            WHERE abs(greatest(linked_points.core_distance, {{distance}}) - stored_distance) > {{tolerance}}
        )
        SELECT position, point_id, point_key, weight, core_distance, border_position, border_distance, geom
        FROM points
        WHERE (
            -- CASE evaluates the distances only if the keys are unique and the geometries are comparable.
            SELECT optics._reject_source({{run_id}}, CASE
                WHEN repeated_count > 0 THEN 'has several rows for one of the run''s keys'
                WHEN missing_count > 0 THEN format('lacks %s of the run''s {{point_count}} rows', missing_count)
                WHEN other_srid IS NOT NULL THEN format('has changed from SRID {{srid}} to %s', other_srid)
                WHEN (TABLE mismatches) > 0 THEN 'has rows that have moved since the run'
                WHEN changed_count > 0 THEN 'has been modified since the run'
                WHEN unknown_count > 0 AND optics._find_run_transaction({{run_id}}) IS NULL
                    THEN 'cannot be checked, because the database has been restored or upgraded since the run'
                WHEN unknown_count > 0 THEN 'has no row versions that this role can read, so it cannot be checked'
            END) IS NULL
            FROM counts
        )
        $sql$,
        optics._build_distance_expressions(run) || jsonb_build_object(
            'run_id', run.id,
            'point_count', run.n_points,
            'srid', coalesce(run.srid, 0),
            'typed_key_columns', v_keys.typed_columns,
            'key_aliases', v_keys.aliases,
            'source_query', optics._build_source_query(run),
            'publication_join', v_publication_join,
            'is_unchanged', v_is_unchanged
        )
    );
END
$$;

COMMENT ON FUNCTION optics._read_format_1_ordering IS
'Returns the ordering of a format 1 run with the geometries of its source, or raises an error if they have changed.';
