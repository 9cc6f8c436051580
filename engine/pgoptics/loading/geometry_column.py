"""Converting a staging table's `geom` column from WKT or WKB to a typed geometry."""

from dataclasses import dataclass
from string.templatelib import Template

import psycopg
from psycopg import sql

from pgoptics.db.connection import Connection

_CREATE_LENIENT_PARSER = """
CREATE FUNCTION pg_temp.pgoptics_parse_geometry(value anyelement) RETURNS geometry
LANGUAGE plpgsql STRICT AS $$
BEGIN
    RETURN value::geometry;
EXCEPTION WHEN internal_error OR data_exception THEN
    RETURN NULL;
END
$$
"""


@dataclass(frozen=True)
class GeometrySummary:
    """Statistics of the non-empty geometries in a column."""

    geometry_count: int
    out_of_range_count: int
    """Geometries that extend beyond the range of longitudes and latitudes."""
    swappable_count: int
    """Those of them that would be in range with x and y exchanged."""
    geometry_types: list[str]
    srids: list[int]
    has_z: bool


def parse_geometry_column(connection: Connection, staging_table: sql.Identifier) -> GeometrySummary:
    """Convert `geom` to geometry, with NULL for each value that cannot be parsed, and summarize it."""
    try:
        with connection.transaction():
            _set_column_type(connection, staging_table, t"geometry", t"geom::geometry")
    except psycopg.InternalError, psycopg.DataError:
        # The exception block costs a subtransaction per row, so it is used only after the plain cast has failed.
        connection.execute(_CREATE_LENIENT_PARSER)
        _set_column_type(connection, staging_table, t"geometry", t"pg_temp.pgoptics_parse_geometry(geom)")
        connection.execute("DROP FUNCTION pg_temp.pgoptics_parse_geometry")
    return _summarize_geometries(connection, staging_table)


def apply_geometry_type(
    connection: Connection, staging_table: sql.Identifier, summary: GeometrySummary, srid: int
) -> str:
    """Give `geom` the narrowest type that holds every value, and return that type. Empty geometries become NULL."""
    geometry = t"ST_Force3DZ(geom, 'NaN')" if summary.has_z else t"ST_Force2D(geom)"
    match sorted(summary.geometry_types, key=len):
        case [only_type]:
            geometry_type = only_type
        case [single_type, multi_type] if multi_type == f"Multi{single_type}":
            geometry_type = multi_type
            geometry = t"ST_Multi({geometry:q})"
        case _:
            geometry_type = "Geometry"
    if summary.has_z:
        geometry_type += "Z"
    expression = t"CASE WHEN NOT ST_IsEmpty(geom) THEN ST_SetSRID({geometry:q}, {srid:l}) END"
    _set_column_type(connection, staging_table, build_geometry_type_sql(geometry_type, srid), expression)
    return geometry_type


def build_geometry_type_sql(geometry_type: str, srid: int) -> Template:
    """Return the column type for a PostGIS type name such as "PointZ"."""
    return t"geometry({geometry_type:l}, {srid:l})"


def _set_column_type(
    connection: Connection, staging_table: sql.Identifier, sql_type: Template, expression: Template
) -> None:
    connection.execute(t"ALTER TABLE {staging_table:i} ALTER geom TYPE {sql_type:q} USING {expression:q}")


def _summarize_geometries(connection: Connection, staging_table: sql.Identifier) -> GeometrySummary:
    # The bounds have a tolerance, because published borders exceed 180 degrees by a rounding error.
    # OFFSET 0 prevents the subquery from being inlined, which would compute each box several times.
    query = t"""
    SELECT count(*),
        count(*) FILTER (WHERE max_abs_x > 180.001 OR max_abs_y > 90.001),
        count(*) FILTER (WHERE max_abs_x <= 90 AND max_abs_y > 90.001 AND max_abs_y <= 180),
        coalesce(array_agg(DISTINCT geometry_type), ARRAY[]::text[]),
        coalesce(array_agg(DISTINCT srid) FILTER (WHERE srid > 0), ARRAY[]::integer[]),
        coalesce(bool_or(has_z), false)
    FROM (
        SELECT greatest(-ST_XMin(box), ST_XMax(box)) AS max_abs_x, greatest(-ST_YMin(box), ST_YMax(box)) AS max_abs_y,
            geometry_type, srid, has_z
        FROM (
            SELECT Box3D(geom) AS box, substr(ST_GeometryType(geom), 4) AS geometry_type, ST_SRID(geom) AS srid,
                ST_Zmflag(geom) >= 2 AS has_z
            FROM {staging_table:i}
            WHERE NOT ST_IsEmpty(geom)
            OFFSET 0
        ) AS geometries
    ) AS extents
    """
    [row] = connection.execute(query)
    return GeometrySummary(*row)
