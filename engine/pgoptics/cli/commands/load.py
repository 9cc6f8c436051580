"""`pgoptics load`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from pgoptics.cli.import_blocker import block_unused_libraries
from pgoptics.cli.options import AsJson, Dsn, add_option_flags
from pgoptics.cli.session import get_session
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.units import format_count

app = typer.Typer()


@app.command("load")
@add_option_flags(LoadOptions)
def load_file(
    context: typer.Context,
    file: Annotated[
        Path, typer.Argument(help="CSV, TSV, xlsx, GeoJSON, GeoPackage, Shapefile, FlatGeobuf, Parquet, or a zip.")
    ],
    table: Annotated[str | None, typer.Option(help="The table to create. Default: the file's name.")] = None,
    *,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the table if it exists.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Load a file into a new table, with a primary key and a spatial index."""
    block_unused_libraries()
    session = get_session(context)
    result = session.open_database(dsn).load(file, table, replace=replace, **options)
    geometry = f" ({result.geometry_type}, SRID {result.srid})" if result.geometry_type else ""
    text = f"loaded {format_count(result.rows, 'row')} into {result.table}{geometry}"
    session.print_result(asdict(result), text, as_json=as_json)
