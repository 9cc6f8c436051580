"""The commands that list, remove and monitor runs."""

from dataclasses import asdict
from typing import Annotated

import typer

from pgoptics.cli.options import AsJson, Dsn, RunArgument
from pgoptics.cli.output import format_table
from pgoptics.cli.session import get_session
from pgoptics.errors import InputError

DEFAULT_RUN_LIMIT = 50

app = typer.Typer()

NameFilter = Annotated[str | None, typer.Option("--name", help="Only the runs of this name.")]


@app.command("runs")
def list_runs(
    context: typer.Context,
    *,
    name: NameFilter = None,
    limit: Annotated[
        int | None,
        typer.Option(help=f"List only this many of the newest runs. Default: {DEFAULT_RUN_LIMIT}, or all with --json."),
    ] = None,
    show_all: Annotated[bool, typer.Option("--all", help="List every run.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """List runs, oldest first."""
    if show_all and limit is not None:
        raise InputError("--all and --limit cannot be combined")
    session = get_session(context)
    has_default_limit = limit is None and not show_all and not as_json
    # The additional run shows whether any is omitted.
    records = session.open_database(dsn).runs(name, limit=DEFAULT_RUN_LIMIT + 1 if has_default_limit else limit)
    footer = ""
    if has_default_limit and len(records) > DEFAULT_RUN_LIMIT:
        records, footer = records[1:], "\nolder runs are not shown: use --all or --limit"
    rows = [
        {
            "id": record.id,
            "name": record.name,
            "state": record.state,
            "points": None if record.n_points is None else f"{record.n_points:,}",
            "eps": None if record.eps is None else f"{record.eps:g} {record.unit or ''}",
            "min_pts": record.min_pts,
            "finished": record.finished_at and record.finished_at.isoformat(" ", "seconds"),
            "protected": "yes" if record.is_protected else None,
            "error": record.error,
        }
        for record in records
    ]
    session.print_result([asdict(record) for record in records], format_table(rows) + footer, as_json=as_json)


@app.command("drop")
def drop_run(context: typer.Context, run: RunArgument, *, dsn: Dsn = None, as_json: AsJson = False) -> None:
    """Remove a run and its ordering."""
    session = get_session(context)
    run_id = session.open_database(dsn).drop(run)
    session.print_result({"dropped": [run_id]}, f"dropped run {run_id}", as_json=as_json)


@app.command("prune")
def prune_runs(
    context: typer.Context,
    *,
    keep: Annotated[int, typer.Option(help="How many finished runs of each name to keep.")],
    name: NameFilter = None,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Remove this role's old runs, other than protected and published ones."""
    session = get_session(context)
    dropped_ids = session.open_database(dsn).prune(keep, name)
    text = f"dropped runs: {', '.join(map(str, dropped_ids)) or 'none'}"
    session.print_result({"dropped": dropped_ids}, text, as_json=as_json)


@app.command("protect")
def protect_run(
    context: typer.Context,
    run: RunArgument,
    *,
    off: Annotated[bool, typer.Option("--off", help="End the protection.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Keep a run from being pruned or dropped."""
    session = get_session(context)
    run_id = session.open_database(dsn).protect(run, protected=not off)
    text = f"run {run_id} is {'not protected' if off else 'protected'}"
    session.print_result({"id": run_id, "is_protected": not off}, text, as_json=as_json)


@app.command("check")
def check_job(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The job's name.")],
    *,
    max_age: Annotated[str | None, typer.Option(help="The greatest acceptable age of its data, such as 26h.")] = None,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Exit with status 1 if a job failed, died, is stale or never ran."""
    session = get_session(context)
    health = session.open_database(dsn).check(name, max_age)
    text = f"{name}: {health.problem or f'ok, at run {health.last_success_id}'}"
    session.print_result({"ok": health.problem is None} | asdict(health), text, as_json=as_json)
    if health.problem:
        raise typer.Exit(1)
