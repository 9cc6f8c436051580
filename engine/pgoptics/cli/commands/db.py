"""`pgoptics db`: the embedded server."""

import os

import typer

from pgoptics.cli.options import AsJson
from pgoptics.cli.session import get_session
lazy from pgoptics.embedded.server import get_instance, start_server, stop_server

app = typer.Typer(help="Manage the embedded server.", no_args_is_help=True)


@app.command("url")
def print_url(context: typer.Context, *, as_json: AsJson = False) -> None:
    """Start the embedded server, and print its URL."""
    session = get_session(context)
    url = start_server(session.reporter)
    session.print_result({"url": url}, url, as_json=as_json)


@app.command("psql", context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def open_psql(context: typer.Context) -> None:
    """Open psql on the embedded server. Further arguments go to psql."""
    url = start_server(get_session(context).reporter)
    program = str(get_instance().bin_directory / "psql")
    os.execv(program, [program, "--dbname", url, *context.args])


@app.command("stop")
def stop_embedded_server(context: typer.Context, *, as_json: AsJson = False) -> None:
    """Stop the embedded server. Its data is kept."""
    was_running = stop_server()
    text = f"the embedded server {'has stopped' if was_running else 'was not running'}"
    get_session(context).print_result({"stopped": was_running}, text, as_json=as_json)
