"""`pgoptics worker`."""

from typing import Annotated, Any

import typer

from pgoptics.cli.options import AsJson, Dsn, add_option_flags
from pgoptics.cli.progress import LineReporter
from pgoptics.cli.session import get_session
from pgoptics.model.options import ResourceOptions

app = typer.Typer()


@app.command("worker")
@add_option_flags(ResourceOptions)
def run_worker(
    context: typer.Context,
    *,
    once: Annotated[bool, typer.Option("--once", help="Stop when no job is ready. Exit with 1 if one failed.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **resources: Any,
) -> None:
    """Run the jobs that this role queued with optics.submit."""
    session = get_session(context)
    session.reporter = LineReporter()  # bars would accumulate for as long as the worker runs
    counts = session.open_database(dsn).work(once=once, **resources)
    session.print_result(counts, f"jobs done: {counts['done']}; attempts failed: {counts['failed']}", as_json=as_json)
    if once and counts["failed"] and session.cancellation.reason is None:
        raise typer.Exit(1)
