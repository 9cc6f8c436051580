CREATE OR REPLACE FUNCTION optics.assign(
    published text, geom @postgis@.geometry, group_value text DEFAULT NULL,
    OUT cluster_id integer, OUT stable_id bigint, OUT distance double precision
)
LANGUAGE plpgsql STABLE
SET jit = off
AS $$
DECLARE
    v_assignment record := optics._build_assignment_query(published);
BEGIN
    -- OFFSET 0 prevents subquery pull-up, so the geometry is transformed once.
    EXECUTE format(
        $sql$
        SELECT assignment.*
        FROM (
            SELECT %s AS search_geom, published_group.group_value
            FROM (SELECT $1 AS geom, $2 AS group_text) AS new_row
            %s
            OFFSET 0
        ) AS new_row,
        LATERAL (%s) AS assignment
        $sql$,
        v_assignment.search_geom_expression, v_assignment.group_join, v_assignment.search_query
    )
    INTO cluster_id, stable_id, distance
    USING geom, group_value;
END
$$;

COMMENT ON FUNCTION optics.assign IS
'Returns the published cluster of the core point nearest to geom, if the distance is at most that cluster''s level. '
'Otherwise all three results are NULL.';
