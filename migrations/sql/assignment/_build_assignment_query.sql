-- The index's nearest neighbour is approximate, because <-> ignores the ellipsoid and Z, and breaks ties arbitrarily.
-- Its distance is the radius of a second, exact search.
CREATE OR REPLACE FUNCTION optics._build_assignment_query(
    published text,
    OUT search_geom_expression text, OUT group_join text, OUT search_query text, OUT group_column text
)
LANGUAGE plpgsql STABLE
SET extra_float_digits = 1
AS $$
DECLARE
    v_publication CONSTANT optics.publication := optics._get_publication(published);
    v_tables record := optics._get_published_tables(v_publication);
    v_run CONSTANT optics.run := optics._get_finished_run(v_publication.run_id);
    v_is_geographic CONSTANT boolean := optics._is_geographic(v_run);
    v_unsupported_dimension CONSTANT text := CASE
        WHEN v_run.geom_column IS NULL THEN 'numeric columns'
        WHEN v_run.time_column IS NOT NULL THEN 'time'
        WHEN v_run.use_z AND v_is_geographic THEN 'height'
    END;
    v_max_level CONSTANT text := format('%L::double precision', v_publication.max_level);
    v_core_geom text := 'core_points.geom';
    v_new_geom text := 'new_row.search_geom';
    v_core_point_query text := format('SELECT * FROM %s AS labels WHERE is_core', v_tables.labels);
    v_distance text;
    v_radius_factor double precision := 1.000001;
    v_group_cluster_query text;
    v_bounding_box_condition text := 'true';
BEGIN
    IF v_unsupported_dimension IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format(
                'cannot assign a geometry to %L, whose distances include %s', published, v_unsupported_dimension
            ),
            HINT = 'run again with the new rows';
    END IF;

    -- An empty run has no SRID, and accepts any.
    search_geom_expression := format(
        'optics._transform_to_search_crs(new_row.geom, %s, %L, %L)',
        CASE
            WHEN v_run.n_points > 0 THEN coalesce(v_run.srid, 0)::text
            ELSE $sql$@postgis@.ST_SRID(new_row.geom)$sql$
        END,
        v_is_geographic,
        optics._get_antimeridian_x(v_run)
    );

    IF v_is_geographic THEN
        v_core_geom := optics._build_geography_expression(v_run, v_tables.labels, v_core_geom);
        v_new_geom := CASE
            WHEN v_run.semi_major_axis IS NULL THEN $sql$new_row.search_geom::@postgis@.geography$sql$
            ELSE optics._build_geography_expression(v_run, NULL, v_new_geom)
        END;
    ELSIF v_publication.max_level < 'Infinity' THEN
        -- The planar index includes noise. Without this bound, the search for an outlier would scan all of the noise.
        v_bounding_box_condition := format(
            $sql$core_points.geom OPERATOR(@postgis@.&&) @postgis@.ST_Expand(new_row.search_geom, %s * 1.000001)$sql$,
            v_max_level
        );
    END IF;
    v_distance := format(
        $sql$@postgis@.%s(%s, %s)$sql$,
        CASE WHEN v_run.use_z THEN 'ST_3DDistance' ELSE 'ST_Distance' END, v_core_geom, v_new_geom
    );
    IF v_run.semi_major_axis IS NOT NULL THEN
        -- The search is in metres on WGS 84, whose greatest radius of curvature is under 6,400 km. The distance is on
        -- the ellipsoid of the run's SRID, whose least radius of curvature is the divisor.
        v_radius_factor := 6.4e6 / (v_run.semi_minor_axis ^ 2 / v_run.semi_major_axis);
        v_distance := format(
            $sql$@postgis@.ST_Distance(
                @postgis@.ST_SetSRID(%1$s::@postgis@.geometry, %3$s)::@postgis@.geography,
                @postgis@.ST_SetSRID(%2$s::@postgis@.geometry, %3$s)::@postgis@.geography
            )$sql$,
            v_core_geom, v_new_geom, v_run.srid
        );
    END IF;

    group_column := v_run.group_column;
    group_join := optics._build_group_join(v_run, v_tables.clusters);
    IF group_column IS NOT NULL THEN
        v_group_cluster_query := format(
            'SELECT stable_id
            FROM %s AS clusters
            WHERE clusters.group_value = new_row.group_value
                OR (clusters.group_value IS NULL AND new_row.group_value IS NULL)',
            v_tables.clusters
        );
        v_core_point_query := v_core_point_query
            || format(' AND EXISTS (%s) AND stable_id = ANY (ARRAY(%s))', v_group_cluster_query, v_group_cluster_query);
        -- If groups average under 500 points, reading a whole group by stable_id is faster than a spatial index scan
        -- that filters out the other groups. OFFSET 0 forces that plan.
        IF v_run.n_points < 500 * (SELECT max(group_id) + 1::bigint FROM optics.run_group WHERE run_id = v_run.id) THEN
            v_core_point_query := v_core_point_query || ' OFFSET 0';
        END IF;
    END IF;

    search_query := optics._render_template(
        $sql$
        SELECT clusters.cluster_id, clusters.stable_id, nearest.distance
        FROM (
            SELECT {{distance}} AS distance
            FROM ({{core_point_query}}) AS core_points
            WHERE new_row.search_geom IS NOT NULL AND {{max_level}} IS NOT NULL AND {{bounding_box_condition}}
            ORDER BY {{core_geom}} OPERATOR(@postgis@.<->) {{new_geom}}
            LIMIT 1
        ) AS approximate,
        LATERAL (
            SELECT core_points.cluster_id, {{distance}} AS distance
            FROM ({{core_point_query}}) AS core_points
            WHERE @postgis@.ST_DWithin(
                {{core_geom}}, {{new_geom}},
                least(approximate.distance, {{max_level}}) * {{radius_factor}} + {{radius_padding}}
            )
            ORDER BY distance, core_points.cluster_id
            LIMIT 1
        ) AS nearest
        JOIN {{cluster_table}} AS clusters ON clusters.cluster_id = nearest.cluster_id
        WHERE nearest.distance <= clusters.level
        $sql$,
        jsonb_build_object(
            'distance', v_distance,
            'core_geom', v_core_geom,
            'new_geom', v_new_geom,
            'core_point_query', v_core_point_query,
            'max_level', v_max_level,
            'bounding_box_condition', v_bounding_box_condition,
            'radius_factor', v_radius_factor::text,
            -- On geography, ST_DWithin can be false at exactly the distance that ST_Distance returns.
            'radius_padding', CASE WHEN v_is_geographic THEN '0.001' ELSE '0' END,
            'cluster_table', v_tables.clusters::text
        )
    );
END
$$;

COMMENT ON FUNCTION optics._build_assignment_query IS
'Builds SQL over a row aliased new_row: the expression for its search_geom from its geom, the join that gives '
'published_group.group_value from its group_text, and the lateral query for cluster_id, stable_id and distance from '
'its search_geom and group_value.';
