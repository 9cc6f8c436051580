"""Loading a file or a DataFrame into a new table, in one transaction."""

import os
import re
from pathlib import Path

from pgoptics.db.connection import Server, begin_transaction
from pgoptics.db.identifiers import GEOMETRY_COLUMN, truncate_identifier
from pgoptics.errors import InputError
from pgoptics.loading.staging_table import ensure_postgis, install_staging_table, resolve_target
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.results import LoadResult
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.optional_dependencies import import_optional_dependency

# These need an extra, so they are imported only after `load_table` has checked for it.
lazy from pgoptics.loading.compression import get_format_suffix
lazy from pgoptics.loading.registry import open_dataset, validate_file
lazy from pgoptics.loading.table_writer import TableWriter


def load_table(
    server: Server,
    source: object,
    table: str | None,
    *,
    options: LoadOptions,
    replace: bool,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> LoadResult:
    """Create `table` from a path, a DataFrame or a GeoDataFrame. For a path, `table` defaults to the file's name."""
    extra = "files" if isinstance(source, str | os.PathLike) else "frames"
    for module_name in ("pyarrow", "pgpq"):
        import_optional_dependency(module_name, extra)
    if isinstance(source, str | os.PathLike):
        source = Path(source).expanduser()
        validate_file(source, cancellation)
        if table is None:
            table = _get_default_table_name(source, options.layer)
    elif table is None:
        raise InputError(t"{Option.TABLE} is required for a DataFrame", hint="give one, as in load(frame, 'trips')")

    with server.open_connection("load", cancellation) as connection:
        resolve_target(connection, table, replace=replace)  # fails early: opening the dataset can scan the whole file
        with open_dataset(source, options, reporter, cancellation) as dataset, begin_transaction(connection):
            ensure_postgis(connection)
            target = resolve_target(connection, table, replace=replace)
            writer = TableWriter(
                connection, target, dataset, options=options, reporter=reporter, cancellation=cancellation
            )
            staged_table = writer.write_table()
            cancellation.raise_if_cancelled()
            install_staging_table(connection, staged_table.identifier, target)
            cancellation.raise_if_cancelled()

    if staged_table.null_geometry_count:
        reporter.notice(
            f"{staged_table.null_geometry_count:,} of {staged_table.row_count:,} rows have missing or bad coordinates; "
            f"list them with: SELECT * FROM {target.identifier.as_string()} WHERE {GEOMETRY_COLUMN} IS NULL"
        )
    return LoadResult(
        table=table,
        rows=staged_table.row_count,
        rows_without_geometry=staged_table.null_geometry_count,
        srid=staged_table.srid,
        geometry_type=staged_table.geometry_type,
    )


def _get_default_table_name(path: Path, layer: str | None) -> str:
    """Join the file's stem and the layer into a name that needs no quotes in a shell."""
    stem = path.name.lower().rpartition(get_format_suffix(path))[0].removesuffix(".shp")
    name = stem if layer is None or layer.lower() == stem else f"{stem}_{layer.lower()}"
    return truncate_identifier(re.sub(r"\W+", "_", name).strip("_") or "loaded")
