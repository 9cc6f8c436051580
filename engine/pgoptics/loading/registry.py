"""Choosing the reader for a file by its suffix. Each reader and its libraries are imported on first use."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path

from pgoptics.errors import InputError
from pgoptics.loading.compression import (
    extract_members,
    get_format_suffix,
    is_compressed,
    open_zip,
    validate_small_compressed_file,
)
from pgoptics.loading.dataset import Dataset, ReadContext
from pgoptics.loading.names import select_layer
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
lazy from pgoptics.loading.formats.csv import read_csv
lazy from pgoptics.loading.formats.dataframe import read_dataframe
lazy from pgoptics.loading.formats.excel import read_worksheet
lazy from pgoptics.loading.formats.geojson import read_geojson
lazy from pgoptics.loading.formats.ogr import read_binary_layer
lazy from pgoptics.loading.formats.parquet import read_parquet


class FileFormat(Enum):
    """The files that share a reader."""

    CSV = auto()
    EXCEL = auto()
    GEOJSON = auto()
    OGR_BINARY = auto()
    PARQUET = auto()
    ZIP = auto()


_FORMAT_BY_SUFFIX = frozendict(
    {
        **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), FileFormat.CSV),
        **dict.fromkeys((".xlsx", ".xlsm"), FileFormat.EXCEL),
        **dict.fromkeys((".geojson", ".json"), FileFormat.GEOJSON),
        **dict.fromkeys((".gpkg", ".shp", ".fgb"), FileFormat.OGR_BINARY),
        **dict.fromkeys((".parquet", ".geoparquet", ".pq"), FileFormat.PARQUET),
        ".zip": FileFormat.ZIP,
    }
)
_COMPRESSIBLE_FORMATS = (FileFormat.CSV, FileFormat.GEOJSON)
_METADATA_SUFFIXES = (".txt", ".json")
"""Zip members with these suffixes are usually documentation, so any other table is preferred."""


def validate_file(path: Path, cancellation: CancellationToken) -> None:
    """Raise unless `path` is a readable, non-empty file of a supported format."""
    if not path.exists():
        raise InputError(f"file {str(path)!r} does not exist")
    if not path.is_file():
        raise InputError(f"{str(path)!r} must be a regular file, not a directory or a pipe")
    if not os.access(path, os.R_OK):
        raise InputError(f"file {str(path)!r} is not readable", hint="check its permissions")
    if not path.stat().st_size:
        raise InputError(f"file {str(path)!r} is empty", hint="export it again")
    suffix = get_format_suffix(path)
    if suffix not in _FORMAT_BY_SUFFIX:
        raise InputError(
            f"file {str(path)!r} has an unsupported suffix",
            hint=f"save or rename it as one of {', '.join(_FORMAT_BY_SUFFIX)}",
        )
    if is_compressed(path) and _FORMAT_BY_SUFFIX[suffix] not in _COMPRESSIBLE_FORMATS:
        raise InputError(f"a {suffix} file cannot be read inside {path.suffix}", hint="decompress it first")
    validate_small_compressed_file(path, cancellation)


@contextmanager
def open_dataset(
    source: object, options: LoadOptions, reporter: Reporter, cancellation: CancellationToken
) -> Iterator[Dataset]:
    """Open a DataFrame, or a `Path` that passed `validate_file`, for the duration of the block."""
    if not isinstance(source, Path):
        yield read_dataframe(source, reporter)
        return
    with tempfile.TemporaryDirectory(prefix="pgoptics-") as directory, ExitStack() as resources:
        yield _read_file(source, ReadContext(options, reporter, cancellation, Path(directory), resources))


def _read_file(path: Path, context: ReadContext) -> Dataset:
    match _FORMAT_BY_SUFFIX[get_format_suffix(path)]:
        case FileFormat.CSV:
            return read_csv(path, context)
        case FileFormat.EXCEL:
            return read_worksheet(path, context)
        case FileFormat.GEOJSON:
            return read_geojson(path, context)
        case FileFormat.OGR_BINARY:
            return read_binary_layer(path, context)
        case FileFormat.PARQUET:
            return read_parquet(path, context)
        case FileFormat.ZIP:
            return _read_zip(path, context)


def _read_zip(path: Path, context: ReadContext) -> Dataset:
    """Extract one table of an archive, with the sidecar files that share its stem, and read it."""
    output_directory = context.temporary_directory / "extracted"
    output_directory.mkdir()
    with open_zip(path) as archive:
        members = [name for name in archive.namelist() if not (name.endswith("/") or Path(name).name.startswith("."))]
        table_member, inner_layer = _select_member(members, context.options.layer)
        stem = Path(table_member).with_suffix("")
        related_members = [name for name in members if Path(name).with_suffix("") == stem]
        extract_members(archive, related_members, output_directory, context.cancellation)
    table_path = output_directory / Path(table_member).name
    validate_file(table_path, context.cancellation)
    return _read_file(table_path, replace(context, options=replace(context.options, layer=inner_layer)))


def _select_member(members: list[str], layer: str | None) -> tuple[str, str | None]:
    """Return the zip member to load, and `layer` if it names a layer inside that member and not the member."""
    tables = [name for name in members if _is_table_member(name)]
    preferred_tables = [name for name in tables if Path(name).suffix.lower() not in _METADATA_SUFFIXES]
    stem_matches = [name for name in tables if Path(name).stem == layer]
    if len(stem_matches) == 1:
        return stem_matches[0], None
    candidates = preferred_tables or tables
    if len(candidates) == 1 and layer not in tables:
        return candidates[0], layer
    return select_layer(layer, tables, preferred_tables, "table"), None


def _is_table_member(name: str) -> bool:
    return _FORMAT_BY_SUFFIX.get(Path(name).suffix.lower()) not in (None, FileFormat.ZIP)
