"""`pgoptics plot`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pgoptics.cli.options import AsJson, Dsn, RunArgument, add_option_flags
from pgoptics.cli.output import format_label_counts
from pgoptics.cli.session import get_session
from pgoptics.model.choice import Choice

app = typer.Typer()


@app.command("plot")
@add_option_flags(Choice)
def plot_run(
    context: typer.Context,
    run: RunArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A .png or .svg picture, or an .html page to explore the run in.")
    ],
    *,
    group: Annotated[str | None, typer.Option(help="Draw only this value of the run's --by column.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a file that pgoptics did not draw.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **choice_keywords: Any,
) -> None:
    """Draw a run's reachability plot and map, coloured by cluster."""
    session, choice = get_session(context), Choice(**choice_keywords)
    result = session.open_database(dsn).get_run(run).save_plot(output, choice, group=group, replace=replace)
    text = f"{format_label_counts(result['run_id'], result)}\nwrote {result['file']}"
    session.print_result(result, text, as_json=as_json)
