"""GeoJSON, whose features the server formats."""

from contextlib import closing
from pathlib import Path
from string.templatelib import Template

from pgoptics.errors import InputError
from pgoptics.exporting.described_query import DescribedQuery, QueryColumn, build_simple_feature_sql, build_wkt_sql
from pgoptics.model.templates import join_templates


def write_geojson(query: DescribedQuery, path: Path) -> int:
    """Write a FeatureCollection in WGS 84, with one feature per line, and return the row count."""
    geometry = query.primary_geometry
    lacks_crs_sql = t"ST_SRID({geometry.alias:i}) = 0" if geometry else t"false"
    row_count = 0
    with (
        path.open("w", encoding="utf-8") as file,
        closing(query.iterate_batches([_build_feature_sql(query), lacks_crs_sql])) as batches,
    ):
        file.write('{"type":"FeatureCollection","features":[')
        for rows in batches:
            if any(lacks_crs for _, lacks_crs in rows):
                raise InputError(
                    "GeoJSON requires WGS 84, but the geometries have no CRS (SRID 0)",
                    hint="write .gpkg, .parquet or .csv",
                )
            file.write(",\n" if row_count else "\n")
            file.write(",\n".join(feature for feature, _ in rows))
            row_count += len(rows)
        file.write("\n]}\n")
    return row_count


def _build_feature_sql(query: DescribedQuery) -> Template:
    geometry = query.primary_geometry
    properties = join_templates(", ", (_build_property_sql(column) for column in query.columns if column != geometry))
    geometry_json = t"NULL"
    if geometry is not None:
        geometry_json = t"ST_AsGeoJSON(ST_ForcePolygonCCW({_build_wgs84_sql(geometry):q}), 15, 0)"
    return t"""concat(
        '{{"type":"Feature","properties":', (SELECT to_json(properties.*) FROM (SELECT {properties:q}) AS properties),
        ',"geometry":', coalesce({geometry_json:q}, 'null'), '}}'
    )"""


def _build_property_sql(column: QueryColumn) -> Template:
    value = build_wkt_sql(_build_wgs84_sql(column)) if column.is_geometry else t"{column.alias:i}"
    return t"{value:q} AS {column.name:i}"


def _build_wgs84_sql(column: QueryColumn) -> Template:
    """Build the expression for the geometry in WGS 84. A Z of NaN is dropped, because JSON cannot represent it."""
    stored = t"{column.alias:i}::geometry"
    simple = build_simple_feature_sql(stored)
    finite = t"CASE WHEN ST_ZMax({stored:q}) = 'NaN' THEN ST_Force2D({simple:q}) ELSE {simple:q} END"
    return t"(CASE ST_SRID({stored:q}) WHEN 0 THEN {finite:q} ELSE ST_Transform({finite:q}, 4326) END)"
