"""`pgoptics demo`."""

from pathlib import Path
from typing import Annotated

import typer

from pgoptics.cli.options import AsJson, Dsn
from pgoptics.cli.session import get_session
lazy from pgoptics.demo.runner import DemoResult, run_demo

app = typer.Typer()


@app.command("demo")
def show_demo(
    context: typer.Context,
    *,
    example: Annotated[str, typer.Option(help="places (Australia's towns) or textbook (17 points).")] = "places",
    table: Annotated[str | None, typer.Option(help="The table to create. Default: pgoptics_demo_EXAMPLE.")] = None,
    output_directory: Annotated[
        Path, typer.Option("--folder", help="The directory for the picture and the page.")
    ] = Path(),
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite files that pgoptics did not draw.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Load real places, order them, draw their clusters, and show SQL to try next."""
    session = get_session(context)
    database = session.open_database(dsn)
    result = run_demo(database, example, output_directory, table=table, replace=replace)
    session.print_result(result, _format_result(result, is_embedded=database.server.is_embedded), as_json=as_json)


def _format_result(result: DemoResult, *, is_embedded: bool) -> str:
    summary = (
        f"{result['table']}: {result['about']}\n"
        f"run {result['run_id']}: {result['n_points']:,} points ordered; "
        f"{result['method'].upper()} finds {result['n_clusters']:,} clusters; {result['n_noise']:,} are noise"
    )
    heading = "Try this next, in psql (`pgoptics db psql` opens it):" if is_embedded else "Try this next, in psql:"
    queries = [f"-- {description}\n{query}" for description, query in result["sql"].items()]
    page = f"page:    {result['page']}" if result["page"] else f"no page to explore: {result['why_no_page']}"
    return "\n\n".join([summary, heading, *queries, f"picture: {result['picture']}\n{page}"])
