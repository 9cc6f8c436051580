"""Spooling a query's rows as Arrow batches.

Parquet and GeoPackage declare a column's geometry types and CRS before its rows, so every row is read before writing.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string.templatelib import Template
from typing import Any, NamedTuple

import pyarrow as pa

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.exporting.described_query import DescribedQuery, QueryColumn, build_simple_feature_sql, build_wkt_sql

UNKNOWN_GEOMETRY_TYPE = "Unknown"

_ARROW_TYPES = frozendict(
    bool=pa.bool_(),
    int2=pa.int16(),
    int4=pa.int32(),
    int8=pa.int64(),
    float4=pa.float32(),
    float8=pa.float64(),
    date=pa.date32(),
    timestamp=pa.timestamp("us"),
    timestamptz=pa.timestamp("us", "UTC"),
    bytea=pa.binary(),
)
_GEOMETRY_TYPES = (
    "Point",
    "LineString",
    "Polygon",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
    "GeometryCollection",
)
_WKB_TYPE_BYTES = slice(1, 5)
_GEOMETRY_TYPES_BY_WKB_CODE = frozendict(
    ((code + offset).to_bytes(4, "little"), geometry_type + suffix)
    for code, geometry_type in enumerate(_GEOMETRY_TYPES, 1)
    for offset, suffix in ((0, ""), (1000, " Z"))
)


@dataclass
class GeometryColumnContent:
    """The distinct SRIDs and geometry types in a column."""

    srids: set[int] = field(default_factory=set)
    geometry_types: set[str] = field(default_factory=set)

    def add_batch(self, wkb_values: Sequence[bytes | None], srids: Sequence[int | None]) -> None:
        """Add the SRIDs and types of one batch of little-endian WKB."""
        self.srids.update(srid for srid in set(srids) if srid is not None)
        type_codes = {wkb[_WKB_TYPE_BYTES] for wkb in wkb_values if wkb}
        self.geometry_types.update(_GEOMETRY_TYPES_BY_WKB_CODE.get(code, UNKNOWN_GEOMETRY_TYPE) for code in type_codes)

    def fetch_crs(self, connection: Connection) -> str | None:
        """Return the column's CRS as an authority code, WKT or a PROJ string, or None if it has none."""
        if len(self.srids) > 1:
            raise InputError(f"the geometries must have one SRID, got {sorted(self.srids)}", hint="transform them")
        query = t"""
        SELECT CASE
            WHEN auth_name IN ('EPSG', 'ESRI') THEN auth_name || ':' || auth_srid
            ELSE coalesce(nullif(srtext, ''), proj4text)
        END
        FROM spatial_ref_sys
        WHERE srid = {next(iter(self.srids), 0)}
        """
        row = connection.execute(query).fetchone()
        return row[0] if row else None


class FormatFeatures(NamedTuple):
    """What a file format can represent."""

    has_lists: bool
    has_extended_geometries: bool
    """Curves and M values."""


class SpooledRows(NamedTuple):
    """A query's rows, and the content of each of its WKB columns by name."""

    reader: pa.RecordBatchReader
    wkb_contents: Mapping[str, GeometryColumnContent]
    row_count: int


@contextmanager
def spool_rows(
    query: DescribedQuery, directory: Path, *, wkb_columns: Sequence[QueryColumn], features: FormatFeatures
) -> Iterator[SpooledRows]:
    """Copy the rows to an unlinked file in `directory`. Geometries outside `wkb_columns` become WKT."""
    expressions, fields = [], []
    for column in query.columns:
        expression, arrow_type = _choose_encoding(column, features, as_wkb=column in wkb_columns)
        expressions.append(expression)
        fields.append((column.name, arrow_type))
    schema = pa.schema(fields)
    srid_expressions = [t"ST_SRID({column.alias:i})" for column in wkb_columns]
    wkb_contents = {column.name: GeometryColumnContent() for column in wkb_columns}
    row_count = 0
    with tempfile.TemporaryFile(dir=directory) as spool:
        with (
            pa.ipc.new_stream(spool, schema) as writer,
            closing(query.iterate_batches(expressions + srid_expressions)) as batches,
        ):
            for rows in batches:
                columns = list(zip(*rows, strict=True))
                value_columns, srid_columns = columns[: len(schema)], columns[len(schema) :]
                for (name, content), srids in zip(wkb_contents.items(), srid_columns, strict=True):
                    content.add_batch(value_columns[schema.get_field_index(name)], srids)
                arrays = list(map(_build_array, value_columns, schema, strict=True))
                writer.write_batch(pa.record_batch(arrays, schema=schema))
                row_count += len(rows)
        spool.seek(0)
        yield SpooledRows(pa.ipc.open_stream(spool), wkb_contents, row_count)


def _choose_encoding(column: QueryColumn, features: FormatFeatures, *, as_wkb: bool) -> tuple[Template, pa.DataType]:
    """Return the SQL expression for the column and its Arrow type. A type that Arrow lacks becomes lossless text."""
    value = t"{column.alias:i}"
    if as_wkb:
        geometry = t"{value:q}::geometry" if features.has_extended_geometries else build_simple_feature_sql(value)
        return t"ST_AsBinary({geometry:q}, 'NDR')", pa.binary()
    if column.is_geometry:
        return build_wkt_sql(value), pa.string()
    if column.is_array and not features.has_lists:
        return t"to_json({value:q})::text", pa.string()
    arrow_type = _ARROW_TYPES.get(column.type_name)
    if arrow_type is None:
        arrow_type = pa.string()
        value = t"{value:q}::text[]" if column.is_array else t"{value:q}::text"
    return value, pa.list_(arrow_type) if column.is_array else arrow_type


def _build_array(values: tuple[Any, ...], arrow_field: pa.Field) -> pa.Array:
    try:
        return pa.array(values, arrow_field.type)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise InputError(
            f"column {arrow_field.name!r} cannot be converted to the Parquet type {arrow_field.type}",
            hint="write .csv or .gpkg",
        ) from error
