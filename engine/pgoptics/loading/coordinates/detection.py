"""Choosing the columns that `geom` is built from."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pgoptics.errors import InputError
from pgoptics.loading.coordinates.column_names import are_angular_names, find_coordinate_pairs, find_z_column
from pgoptics.loading.dataset import Dataset
from pgoptics.loading.names import format_names, quote_value, resolve_name
from pgoptics.loading.sql_types import NUMBER_TYPES, SqlType, get_sql_type, unwrap_array
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.templates import join_templates

_COORDINATE_TYPES = (SqlType.TEXT, *NUMBER_TYPES)
_GEOMETRY_TEXT_PREFIX = re.compile(  # WKT, EWKT or hex EWKB
    r"\s*(srid=\d+;)?((multi)?(point|linestring|polygon)|geometrycollection)\s*z?m?\s*(\(|empty)|01[0-9a-f]{40}", re.I
)
_WKT_COLUMN_NAMES = ("wkt", "geom", "geometry", "the_geom")
_WKT_SAMPLE_SIZE = 20
_MAX_LISTED_PAIRS = 5

type _ColumnTypes = Mapping[str, SqlType]


@dataclass(frozen=True)
class CoordinateColumns:
    """The columns that `geom` is built from."""

    names: list[str]
    """The columns of x, y and possibly z, or one column of geometries."""
    is_native: bool = False
    """Whether the column is the format's own geometry, which `geom` replaces."""
    decimal_separator: str = "."

    @property
    def has_angular_names(self) -> bool:
        """Whether the names mean longitude and latitude."""
        return len(self.names) > 1 and are_angular_names(*self.names[:2])

    @property
    def is_wkt(self) -> bool:
        """Whether this is one column of geometries as text."""
        return len(self.names) == 1 and not self.is_native


def find_coordinate_columns(
    dataset: Dataset, first_batch: pa.RecordBatch, options: LoadOptions
) -> CoordinateColumns | None:
    """Return the first that exists of: the columns in `options`, the native geometry, a named pair, a WKT column."""
    column_types = {
        field.name: get_sql_type(field.type) for field in dataset.schema if field.name != dataset.feature_id_column
    }
    if options.wkt:
        return CoordinateColumns([_resolve_column(options.wkt, Option.WKT, column_types, [SqlType.TEXT])])
    if names := _find_xy_columns(dataset, column_types, options):
        if options.z:
            names.append(_resolve_column(options.z, Option.Z, column_types, _COORDINATE_TYPES))
        else:
            candidates = [name for name in _filter_by_type(column_types, NUMBER_TYPES) if name not in names]
            if z_name := find_z_column(candidates, names[0]):
                names.append(z_name)
        return CoordinateColumns(names, decimal_separator=dataset.decimal_separator)
    if options.z:
        raise InputError(t"{Option.Z} requires columns of x and y", hint=t"pass {Option.X} and {Option.Y} too")
    if dataset.geometry_column:
        return CoordinateColumns([dataset.geometry_column], is_native=True)
    wkt_name = _find_wkt_column(_filter_by_type(column_types, [SqlType.TEXT]), first_batch)
    return None if wkt_name is None else CoordinateColumns([wkt_name])


def _filter_by_type(column_types: _ColumnTypes, allowed_types: Sequence[SqlType]) -> list[str]:
    return [name for name, sql_type in column_types.items() if sql_type in allowed_types]


def _resolve_column(
    requested: str, option: Option, column_types: _ColumnTypes, allowed_types: Sequence[SqlType]
) -> str:
    name = resolve_name(requested, list(column_types), option)
    if column_types[name] not in allowed_types:
        raise InputError(
            t"{option} must be a column of coordinates, but column {quote_value(name)} is {column_types[name]}",
            hint="name another column",
        )
    return name


def _find_xy_columns(dataset: Dataset, column_types: _ColumnTypes, options: LoadOptions) -> list[str]:
    """Return the names of the x and y columns, or an empty list."""
    if options.x and options.y:
        return [
            _resolve_column(options.x, Option.X, column_types, _COORDINATE_TYPES),
            _resolve_column(options.y, Option.Y, column_types, _COORDINATE_TYPES),
        ]
    if dataset.geometry_column:
        return []
    pairs = find_coordinate_pairs(_filter_by_type(column_types, _COORDINATE_TYPES))
    if len(pairs) > 1:
        choices = (t"{Option.X.with_value(x)} {Option.Y.with_value(y)}" for x, y in pairs[:_MAX_LISTED_PAIRS])
        raise InputError(
            "several pairs of columns have coordinate names", hint=t"pass {join_templates(' or ', choices)}"
        )
    return list(pairs[0]) if pairs else []


def _find_wkt_column(text_names: Sequence[str], first_batch: pa.RecordBatch) -> str | None:
    wkt_names = [name for name in text_names if _is_wkt_column(name, first_batch[name])]
    candidates = [name for name in wkt_names if name.lower() in _WKT_COLUMN_NAMES] or wkt_names
    if len(candidates) > 1:
        raise InputError(
            "several columns hold geometries", hint=t"pass {Option.WKT} with one of {format_names(candidates)}"
        )
    return candidates[0] if candidates else None


def _is_wkt_column(name: str, values: pa.Array) -> bool:
    """Test a sample. A conventional name requires one match or an empty sample, and any other name a majority."""
    sample = unwrap_array(values).cast(pa.large_string()).drop_null()[:_WKT_SAMPLE_SIZE].to_pylist()
    match_count = len(list(filter(_GEOMETRY_TEXT_PREFIX.match, sample)))
    if name.lower() in _WKT_COLUMN_NAMES:
        return match_count > 0 or not sample
    return 2 * match_count > len(sample)
