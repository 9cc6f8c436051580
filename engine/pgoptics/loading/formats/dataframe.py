"""pandas DataFrames and GeoDataFrames."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
lazy from geopandas import GeoSeries  # used only for a geometry column, which cannot exist without geopandas

from pgoptics.db.identifiers import deduplicate_names
from pgoptics.errors import InputError
from pgoptics.loading.crs_lookup import identify_crs
from pgoptics.loading.dataset import BATCH_ROWS, Dataset
from pgoptics.progress import Reporter
from pgoptics.runtime.optional_dependencies import import_optional_dependency


def read_dataframe(frame: Any, reporter: Reporter) -> Dataset:
    """Convert a frame's columns, and any index other than the default, to Arrow."""
    pandas = import_optional_dependency("pandas", "frames")
    if not isinstance(frame, pandas.DataFrame):
        raise InputError(f"source must be a path, a DataFrame or a GeoDataFrame, got {type(frame).__name__}")
    columns = list(frame.items())
    if frame.index.names != [None] or not frame.index.equals(pandas.RangeIndex(len(frame))):
        for level, label in enumerate(frame.index.names):
            columns.append(("index" if label is None else label, pandas.Series(frame.index.get_level_values(level))))
    names = deduplicate_names(
        _format_label(label) or f"column_{ordinal}" for ordinal, (label, _) in enumerate(columns, 1)
    )

    is_geodataframe = hasattr(type(frame), "set_geometry")
    active_geometry_label = getattr(frame, "_geometry_column_name", None) if is_geodataframe else None
    arrays = []
    geometry_column = crs = None
    for name, (label, series) in zip(names, columns, strict=True):
        if series.dtype.name != "geometry":
            arrays.append(_convert_series(series))
        elif geometry_column is None and active_geometry_label in (None, label):
            arrays.append(pa.array(GeoSeries(series.array).to_wkb(flavor="iso"), pa.large_binary()))
            geometry_column = name
            crs = _format_crs(series.array.crs)
        else:
            arrays.append(pa.array(GeoSeries(series.array).to_wkt(rounding_precision=-1), pa.large_string()))
    table = pa.table(arrays, names)

    def iterate_batches() -> Generator[pa.RecordBatch]:
        yield from table.to_batches(BATCH_ROWS)

    return Dataset(
        table.schema,
        iterate_batches,
        row_count=len(frame),
        geometry_column=geometry_column,
        crs=crs,
        default_keys=_compute_default_keys(frame.index, reporter),
    )


def _compute_default_keys(index: Any, reporter: Reporter) -> pa.Array:
    """Use the index if it is a valid bigint key, so that results join back to the frame; otherwise `iloc` positions."""
    if index.dtype.kind in "iu" and index.is_unique and not index.hasnans and not (index >= 2**63).any():
        return pa.array(index.to_numpy(np.int64))
    reporter.notice("the index does not hold distinct integers, so the key is a numeric id or each row's position")
    return pa.array(np.arange(len(index)))


def _format_label(label: Any) -> str:
    """Return a column label as text. The levels of a MultiIndex label are joined by underscores."""
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)


def _convert_series(series: Any) -> pa.Array:
    """Convert to Arrow, or to text if Arrow has no native type for the values, as for numbers mixed with strings."""
    with suppress(pa.ArrowException, OverflowError, TypeError):
        array = pa.array(series, from_pandas=True)
        if not getattr(array.type, "extension_name", "").startswith("pandas."):  # periods and intervals
            return array
    return pa.array([str(value) for value in series], pa.large_string(), mask=series.isna().to_numpy())


def _format_crs(crs: Any) -> str | None:
    return None if crs is None else identify_crs(crs) or crs.to_wkt()
