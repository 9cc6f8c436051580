"""Parquet, with GeoParquet metadata if the rows have geometries."""

import json
from pathlib import Path

import pyarrow.parquet as pq
lazy import pyproj

from pgoptics.errors import InputError
from pgoptics.exporting.described_query import DescribedQuery
from pgoptics.exporting.formats.arrow_spool import FormatFeatures, GeometryColumnContent, spool_rows
from pgoptics.model.serialization import JsonObject
from pgoptics.runtime.optional_dependencies import import_optional_dependency

_GEOPARQUET_VERSION = "1.1.0"
_FEATURES = FormatFeatures(has_lists=True, has_extended_geometries=False)


def write_parquet(query: DescribedQuery, path: Path) -> int:
    """Write the rows with every geometry column as WKB, and return their count."""
    geometry_columns = [column for column in query.columns if column.is_geometry]
    with spool_rows(query, path.parent, wkb_columns=geometry_columns, features=_FEATURES) as rows:
        schema = rows.reader.schema
        if geometry_columns:
            metadata = {
                "version": _GEOPARQUET_VERSION,
                "primary_column": (query.primary_geometry or geometry_columns[0]).name,
                "columns": {name: _describe_column(query, content) for name, content in rows.wkb_contents.items()},
            }
            schema = schema.with_metadata({"geo": json.dumps(metadata)})
        with pq.ParquetWriter(path, schema, compression="zstd") as writer:
            for batch in rows.reader:
                writer.write_batch(batch)
    return rows.row_count


def _describe_column(query: DescribedQuery, content: GeometryColumnContent) -> JsonObject:
    crs = content.fetch_crs(query.connection)
    # In GeoParquet a null CRS is undefined, whereas an absent one would mean WGS 84.
    return {
        "encoding": "WKB",
        "geometry_types": sorted(content.geometry_types),
        "crs": None if crs is None else _convert_to_projjson(crs),
    }


def _convert_to_projjson(crs: str) -> JsonObject:
    import_optional_dependency("pyproj", "files")
    try:
        return pyproj.CRS(crs).to_json_dict()
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"PROJ does not recognize the geometries' CRS {crs!r}", hint="correct it in spatial_ref_sys, or write .csv"
        ) from error
