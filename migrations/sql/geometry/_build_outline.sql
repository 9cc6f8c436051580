-- cells is a multipoint of integer grid coordinates. The grid bounds the time and memory for a cluster of any size.
-- The hull is buffered by one cell, so it covers every point and never degenerates to a point or a line.
-- level is in metres, and cell_size in degrees, if is_geographic. Otherwise they have the same unit.
CREATE OR REPLACE FUNCTION optics._build_outline(
    cells @postgis@.geometry, cell_size point, level double precision, level_units_per_crs_unit double precision,
    is_geographic boolean, allow_holes boolean
)
RETURNS @postgis@.geometry
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp
AS $$
DECLARE
    v_cells_per_360_degrees CONSTANT double precision := 360 / cell_size[0];
    v_min_x double precision := ST_XMin(cells);
    v_min_y CONSTANT double precision := ST_YMin(cells);
    v_edge_length_ratio double precision;
    v_hull geometry;
    v_lonlat_bounds geometry;
BEGIN
    -- Unwrap the longitudes so that the discontinuity lies in the widest gap between them.
    IF is_geographic AND ST_XMax(cells) - v_min_x > v_cells_per_360_degrees / 2 THEN
        SELECT x
        INTO v_min_x
        FROM (SELECT DISTINCT ST_X(geom) AS x FROM ST_Dump(cells)) AS longitudes
        ORDER BY x - lag(x, 1, ST_XMax(cells) - v_cells_per_360_degrees) OVER (ORDER BY x) DESC, x
        LIMIT 1;

        SELECT ST_Collect(
            CASE WHEN ST_X(geom) < v_min_x THEN ST_Translate(geom, v_cells_per_360_degrees, 0) ELSE geom END
        )
        INTO cells
        FROM ST_Dump(cells);
    END IF;
    cells := ST_Translate(cells, -v_min_x, -v_min_y);

    -- The hull excludes concavities wider than about 3 * level. The cluster's extent is up to 100 cells.
    v_edge_length_ratio := greatest(0.1, 3 * level / cell_size[1] / level_units_per_crs_unit / 100);
    IF v_edge_length_ratio < 1 AND ST_NumGeometries(cells) > 8 THEN
        v_hull := ST_ConcaveHull(cells, v_edge_length_ratio, allow_holes);
    END IF;
    IF v_hull IS NULL OR NOT ST_Covers(v_hull, cells) THEN  -- the triangulation can omit nearly collinear points
        v_hull := ST_ConvexHull(cells);
    END IF;
    v_hull := ST_TransScale(ST_Buffer(v_hull, 1, 'quad_segs=2'), v_min_x, v_min_y, cell_size[0], cell_size[1]);

    -- Split at the antimeridian, and clip at the poles.
    IF is_geographic
        AND (ST_XMin(v_hull) < -180 OR ST_XMax(v_hull) > 180 OR ST_YMin(v_hull) < -90 OR ST_YMax(v_hull) > 90)
    THEN
        v_lonlat_bounds := ST_MakeEnvelope(-180, -90, 180, 90);
        SELECT ST_Union(ST_CollectionExtract(
            ST_Intersection(optics._make_valid_multipolygon(ST_Translate(v_hull, x_offset, 0)), v_lonlat_bounds), 3
        ))
        INTO v_hull
        FROM unnest(ARRAY[-360, 0, 360]) AS x_offset;
    END IF;
    RETURN optics._make_valid_multipolygon(v_hull);
END
$$;

COMMENT ON FUNCTION optics._build_outline IS
'Builds a concave outline around a cluster''s grid cells. A geographic one is split at the antimeridian.';
