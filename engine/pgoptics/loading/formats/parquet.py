"""Parquet and GeoParquet."""

import json
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pgoptics.db.identifiers import deduplicate_names
from pgoptics.errors import InputError
from pgoptics.loading.compression import validate_decompressed_size
from pgoptics.loading.dataset import BATCH_ROWS, Dataset, ReadContext

_BATCH_BYTES = 16 << 20
_DEFAULT_CRS = "OGC:CRS84"
_WKB_COLUMN_NAMES = ("geometry", "geom", "wkb")


class _GeometryMetadata(NamedTuple):
    column_name: str | None = None
    crs: str | None = None
    covering_columns: frozenset[str] = frozenset()
    """Columns that hold only the geometries' bounding boxes, and are not loaded."""


def read_parquet(path: Path, context: ReadContext) -> Dataset:
    """Read a Parquet file in batches of bounded size."""
    stream = context.resources.enter_context(path.open("rb"))
    with _translate_errors():
        file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        geometry = _read_geometry_metadata(file)
    row_count = file.metadata.num_rows
    row_groups = range(file.num_row_groups)
    decompressed_size = sum(file.metadata.row_group(row_group).total_byte_size for row_group in row_groups)
    validate_decompressed_size(decompressed_size, path.stat().st_size)
    batch_rows = max(1, min(BATCH_ROWS, _BATCH_BYTES * row_count // max(decompressed_size, 1)))

    fields = {
        index: field for index, field in enumerate(file.schema_arrow) if field.name not in geometry.covering_columns
    }
    original_names = [field.name for field in fields.values()]
    names = deduplicate_names(name.replace("__index_level_0__", "index") for name in original_names)
    has_geometry = geometry.column_name in original_names

    def iterate_batches() -> Generator[pa.RecordBatch]:
        with _translate_errors():
            for row_group in row_groups:
                for batch in file.iter_batches(batch_rows, [row_group], use_threads=False):
                    yield batch.select(list(fields)).rename_columns(names)

    return Dataset(
        pa.schema(map(pa.Field.with_name, fields.values(), names, strict=True)),
        iterate_batches,
        row_count=row_count,
        geometry_column=names[original_names.index(geometry.column_name)] if has_geometry else None,
        crs=geometry.crs,
    )


def _read_geometry_metadata(file: pq.ParquetFile) -> _GeometryMetadata:
    """Find the geometry by GeoParquet's metadata, else by Parquet's logical types, else by a binary column's name."""
    metadata = file.metadata.metadata or {}
    if b"geo" in metadata:
        return _parse_geoparquet_metadata(metadata[b"geo"])
    for column in map(file.schema.column, range(len(file.schema))):
        logical_type = json.loads(column.logical_type.to_json())
        if logical_type.get("Type") in ("Geometry", "Geography"):
            crs = _format_crs(logical_type.get("crs")) or _DEFAULT_CRS
            # "projjson:KEY" refers to an entry of the file's metadata.
            referenced_crs = metadata.get(crs.removeprefix("projjson:").encode())
            return _GeometryMetadata(column.path, crs if referenced_crs is None else referenced_crs.decode())
    for field in file.schema_arrow:
        if field.type in (pa.binary(), pa.large_binary()) and field.name.lower() in _WKB_COLUMN_NAMES:
            return _GeometryMetadata(field.name)
    return _GeometryMetadata()


def _parse_geoparquet_metadata(data: bytes) -> _GeometryMetadata:
    metadata = json.loads(data)
    column_name = metadata["primary_column"]
    column = metadata["columns"][column_name]
    if column["encoding"] not in ("WKB", "point"):
        raise InputError(
            f"the geometry encoding must be WKB or GeoArrow point, got {column['encoding']!r}",
            hint="save it as WKB, the default",
        )
    field_paths = column.get("covering", {}).get("bbox", {}).values()
    covering_columns = frozenset(field_path[0] for field_path in field_paths if len(field_path) > 1)
    return _GeometryMetadata(column_name, _format_crs(column.get("crs", _DEFAULT_CRS)), covering_columns)


def _format_crs(crs: Any) -> str | None:
    return json.dumps(crs) if isinstance(crs, dict) else crs


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the file is corrupt or is not Parquet ({cause})", hint="save it again") from error
