"""The input and the output of a format's reader."""

from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from pgoptics.errors import InputError
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken

MAX_COLUMNS = 1_500
BATCH_ROWS = 65_536


@dataclass(frozen=True)
class ReadContext:
    """What a file reader needs besides the path."""

    options: LoadOptions
    reporter: Reporter
    cancellation: CancellationToken
    temporary_directory: Path
    """Private to this load, and removed when it ends."""
    resources: ExitStack
    """Closed when the load ends."""


@dataclass(frozen=True)
class Dataset:
    """Typed rows that can be read more than once, with the metadata of their format."""

    schema: pa.Schema
    iterate_batches: Callable[[], Generator[pa.RecordBatch]]
    """Each call starts at the first row."""
    row_count: int | None = None
    geometry_column: str | None = None
    """The column that the format declares as the geometry: WKB, or a struct of coordinates."""
    crs: str | None = None
    """The CRS of `geometry_column` as the file declares it: a code, WKT or PROJJSON."""
    feature_id_column: str | None = None
    """The format's own row ids, which become the key if no field is named id."""
    decimal_separator: str = "."
    """Applies to coordinates in text columns."""
    default_keys: pa.Array | None = None
    """The key of each row if no column can be the key. If None, rows are numbered from 1."""


def validate_column_count(column_count: int) -> None:
    """Raise if `column_count` exceeds `MAX_COLUMNS`."""
    if column_count > MAX_COLUMNS:
        raise InputError(
            f"the input has {column_count:,} columns, which exceeds the limit of {MAX_COLUMNS:,}",
            hint="remove the columns that are not needed",
        )
