-- The geography type has no curves, so they are linearized. A table that was first published in format 1 has an index
-- on the expression without that step, and a query uses an index only if it repeats the index's expression.
CREATE OR REPLACE FUNCTION optics._build_geography_expression(run optics.run, label_table regclass, geom text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, @postgis@, pg_temp
SET quote_all_identifiers = off
AS $$
    SELECT format(
        -- A geography index assumes the Earth's radius, so degrees on another ellipsoid are labelled as EPSG:4326.
        CASE optics._get_antimeridian_x(run)
            WHEN 180 THEN $sql$@postgis@.ST_SetSRID(%s, 4326)::@postgis@.geography$sql$
            WHEN 200 THEN $sql$@postgis@.ST_SetSRID(@postgis@.ST_Scale(%s, 0.9, 0.9), 4326)::@postgis@.geography$sql$
            ELSE $sql$@postgis@.ST_Transform(%s, 4326)::@postgis@.geography$sql$
        END,
        CASE
            WHEN run.semi_major_axis IS NULL AND EXISTS (
                SELECT
                FROM pg_index
                WHERE indrelid = label_table
                    AND pg_get_expr(indexprs, indrelid) = '(st_transform(geom, 4326))::geography'
            ) THEN geom
            ELSE format($sql$@postgis@.ST_ForceSFS(%s)$sql$, geom)
        END
    )
$$;

COMMENT ON FUNCTION optics._build_geography_expression IS
'Builds the expression that converts geom, a reference to the geometry column of label_table, to indexed geography.';
