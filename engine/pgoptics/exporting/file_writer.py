"""Writing a query's rows in the file format that the path's suffix selects."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from string.templatelib import Template
from typing import NamedTuple

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import TEXT_OUTPUT_SETTINGS, override_settings
from pgoptics.errors import InputError
from pgoptics.exporting.described_query import DescribedQuery, describe_query
from pgoptics.progress import Reporter
from pgoptics.runtime.atomic_file import FilePath, validate_output_path, write_atomically
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.optional_dependencies import import_optional_dependency
lazy from pgoptics.exporting.formats.csv import write_csv
lazy from pgoptics.exporting.formats.geojson import write_geojson
lazy from pgoptics.exporting.formats.geopackage import write_geopackage
lazy from pgoptics.exporting.formats.parquet import write_parquet


class FileOptions(NamedTuple):
    """How export files are written."""

    replace: bool = False
    escape_formulas: bool = True


class _FileFormat(NamedTuple):
    load_writer: Callable[[FileOptions, Reporter], Callable[[DescribedQuery, Path], int]]
    """Resolves the lazy import of the function that writes the file and returns its row count."""
    required_modules: tuple[str, ...] = ()
    """Modules of the "files" extra."""


_FILE_FORMATS = frozendict(
    {
        ".csv": _FileFormat(
            lambda options, reporter: partial(write_csv, escape_formulas=options.escape_formulas, reporter=reporter)
        ),
        ".geojson": _FileFormat(lambda *_: write_geojson),
        ".parquet": _FileFormat(lambda *_: write_parquet, ("pyarrow",)),
        ".gpkg": _FileFormat(lambda *_: write_geopackage, ("pyarrow", "pyogrio")),
    }
)
# Cursors are read to the end, so they are planned for total time and not for the first rows.
_EXPORT_SETTINGS = TEXT_OUTPUT_SETTINGS | {"cursor_tuple_fraction": "1"}


def validate_export_path(path: FilePath, *, replace: bool) -> Path:
    """Return `path` with `~` expanded, or raise `InputError` if it cannot be written or its format is unavailable."""
    output_path = Path(path).expanduser()
    file_format = _get_file_format(output_path)
    validate_output_path(output_path, replace=replace)
    for module_name in file_format.required_modules:
        import_optional_dependency(module_name, "files")
    return output_path


@contextmanager
def write_staged_file(
    connection: Connection,
    query: Template,
    path: Path,
    *,
    options: FileOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> Iterator[int]:
    """Write the rows of `query` to a temporary file and yield their count. It becomes `path` if the block succeeds.

    `connection` is used only on entry, so the block can outlast its transaction.
    """
    write_file = _get_file_format(path).load_writer(options, reporter)
    with write_atomically(path, replace=options.replace) as temporary_path:
        with override_settings(connection, _EXPORT_SETTINGS):
            row_count = write_file(describe_query(connection, query, cancellation), temporary_path)
        yield row_count


def _get_file_format(path: Path) -> _FileFormat:
    file_format = _FILE_FORMATS.get(path.suffix.lower())
    if file_format is None:
        raise InputError(
            f"cannot infer the file format of '{path}'", hint=f"end its name with one of {', '.join(_FILE_FORMATS)}"
        )
    return file_format
