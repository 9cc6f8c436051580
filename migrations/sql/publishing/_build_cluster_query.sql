-- Every step is an aggregate, so work_mem bounds the memory for clusters of any size.
CREATE OR REPLACE FUNCTION optics._build_cluster_query(run optics.run)
RETURNS text
LANGUAGE plpgsql STABLE
AS $$
DECLARE
    v_group_column text := '';
BEGIN
    IF run.group_column IS NOT NULL THEN
        v_group_column := optics._render_template(
            $sql$(
                SELECT value
                FROM optics.run_group
                WHERE run_id = {{run_id}}
                    AND group_id = width_bucket(
                        clusters.position::double precision,
                        (SELECT group_starts FROM optics._get_min_cluster_sizes({{run_id}}, 1))
                    ) - 1
            ) AS group_value,$sql$,
            jsonb_build_object('run_id', run.id)
        );
    END IF;

    IF NOT optics._has_geometry(run) THEN
        RETURN optics._render_template(
            $sql$
            SELECT cluster_id, {{group_column}} n_points, size, level
            FROM (
                SELECT cluster_id, min(position) AS position, count(*) AS n_points, sum(weight)::bigint AS size,
                    max(level) AS level
                FROM points
                WHERE cluster_id IS NOT NULL
                GROUP BY cluster_id
            ) AS clusters
            $sql$,
            jsonb_build_object('group_column', v_group_column)
        );
    END IF;

    -- Each OFFSET 0 prevents subquery pull-up, which would evaluate a PostGIS call once per reference.
    RETURN optics._render_template(
        $sql$
        WITH sites AS MATERIALIZED (
            SELECT cluster_id, position, n_points, weight, level, shape, is_point,
                @postgis@.ST_X(centroid) AS x, @postgis@.ST_Y(centroid) AS y
            FROM (
                SELECT *, CASE WHEN is_point THEN shape ELSE {{shape_centroid}} END AS centroid
                FROM (
                    SELECT cluster_id, min(position) AS position, count(*) AS n_points, sum(weight)::bigint AS weight,
                        max(level) AS level, @postgis@.ST_GeometryType(geom) = 'ST_Point' AS is_point,
                        CASE WHEN NOT @postgis@.ST_IsEmpty(geom) THEN {{shape}} END AS shape
                    FROM points
                    WHERE cluster_id IS NOT NULL
                    GROUP BY cluster_id, geom
                ) AS distinct_geometries
                OFFSET 0
            ) AS site_centroids
            ORDER BY cluster_id, position  -- so that the rounding of a centre's sums does not depend on the plan
        ),
        totals AS MATERIALIZED (
            SELECT cluster_id, min(position) AS position, sum(n_points)::bigint AS n_points,
                sum(weight)::bigint AS size, count(shape) AS n_places, max(level) AS level,
                bool_and(is_point) AS has_only_points, {{weighted_centre}} AS centre,
                optics._get_outline_cell_size(
                    @postgis@.ST_Extent(shape), {{shifted_extent}}, {{min_cell_size}}
                ) AS cell_size
            FROM sites
            GROUP BY cluster_id
        ),
        occupied_cells AS (
            SELECT DISTINCT cluster_id, round(x / cell_size[0]) AS cell_x, round(y / cell_size[1]) AS cell_y
            FROM sites
            JOIN totals USING (cluster_id)
            WHERE is_point
            UNION ALL
            SELECT DISTINCT cluster_id,
                round(@postgis@.ST_X(vertex) / cell_size[0]), round(@postgis@.ST_Y(vertex) / cell_size[1])
            FROM (
                SELECT cluster_id, cell_size, (@postgis@.ST_DumpPoints({{densified_shape}})).geom AS vertex
                FROM sites
                JOIN totals USING (cluster_id)
                WHERE NOT is_point
            ) AS vertices
        ),
        outlines AS MATERIALIZED (
            SELECT totals.*,
                optics._build_outline(
                    cells, cell_size, level, {{level_units_per_crs_unit}}, {{is_geographic}}, has_only_points
                ) AS outline
            FROM totals
            LEFT JOIN (
                SELECT cluster_id,
                    @postgis@.ST_Collect(@postgis@.ST_MakePoint(cell_x, cell_y) ORDER BY cell_x, cell_y) AS cells
                FROM occupied_cells
                WHERE cell_x IS NOT NULL
                GROUP BY cluster_id
            ) AS cluster_cells USING (cluster_id)
        )
        SELECT cluster_id, {{group_column}} n_points, size, level, n_places, area, size / nullif(area, 0) AS density,
            centre, geom
        FROM (
            SELECT cluster_id, position, n_points, size, level, n_places, {{outline_area}} AS area,
                {{source_crs_centre}} AS centre, {{source_crs_outline}} AS geom
            FROM outlines
            OFFSET 0
        ) AS clusters
        $sql$,
        optics._build_outline_expressions(run) || jsonb_build_object('group_column', v_group_column)
    );
END
$$;

COMMENT ON FUNCTION optics._build_cluster_query IS
'Builds a query with one row per cluster. It reads the rows of optics._build_point_query from a CTE named "points".';
