"""The commands that compute an ordering and inspect it."""

import sys
import time
from typing import Annotated, Any

import typer

from pgoptics.cli.import_blocker import block_unused_libraries
from pgoptics.cli.options import AsJson, Dsn, RunArgument, add_option_flags
from pgoptics.cli.session import get_session
from pgoptics.model.choice import Choice
from pgoptics.model.options import PublishOptions, ResourceOptions, RunOptions
from pgoptics.model.units import format_bytes, format_count
lazy from pgoptics.model.results import Estimate
lazy from pgoptics.model.run_record import RunRecord, Stage
lazy from pgoptics.model.serialization import JsonObject, format_json

app = typer.Typer()

_RESULT_COLUMNS = ("name", "n_points", "n_skipped", "n_tiles", "eps", "min_pts", "unit", "method", "notices")


@app.command("run")
@add_option_flags(RunOptions, ResourceOptions, PublishOptions, Choice)
def order_table(
    context: typer.Context,
    *,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate rows, tiles, memory and disk.")] = False,
    dsn: Dsn = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Order a table with OPTICS, and store the ordering."""
    start_time = time.perf_counter()
    if options["scheduler"] is None:  # Dask compares the client's libraries with its workers'
        block_unused_libraries()
    session = get_session(context)
    database = session.open_database(dsn)
    if dry_run:
        estimate = database.estimate(**options)
        session.print_result(estimate, _format_estimate(estimate), as_json=as_json)
        return
    record = database.run(**options).record
    result = _build_result(record, time.perf_counter() - start_time)
    session.print_result(result, _format_result(result, options["into"]), as_json=as_json)


@app.command("verify")
def verify_run(
    context: typer.Context,
    run: RunArgument,
    *,
    sample: Annotated[int, typer.Option(min=1, help="The number of points to check.")] = 1000,
    dsn: Dsn = None,
    as_json: AsJson = False,
) -> None:
    """Check a stored ordering against PostGIS's own distances."""
    session = get_session(context)
    finished_run = session.open_database(dsn).get_run(run)
    result = finished_run.verify(sample)
    points = f"{result['checked']:,} of its {result['n_points']:,} points"
    text = f"run {finished_run.id} agrees with PostGIS at {points} checked"
    session.print_result({"run_id": finished_run.id, **result}, text, as_json=as_json)


@app.command("skipped")
def list_skipped_rows(context: typer.Context, run: RunArgument, *, dsn: Dsn = None, as_json: AsJson = False) -> None:
    """List the source rows that a run could not order, one per line, with the reason."""
    session = get_session(context)
    rows = session.open_database(dsn).get_run(run).skipped()
    if not as_json:
        for key, reason in rows:
            session.print_result(None, f"{key}\t{reason}", as_json=False)
        return
    sys.stdout.write("[")  # streamed, since there can be more rows than fit in memory
    for index, (key, reason) in enumerate(rows):
        separator = "," if index else ""
        sys.stdout.write(separator + format_json({"key": key, "reason": reason}))
    sys.stdout.write("]\n")


def _build_result(record: RunRecord, seconds: float) -> JsonObject:
    statistics = dict(record.stats or {})
    return {
        "run_id": record.id,
        **{column: getattr(record, column) for column in _RESULT_COLUMNS},
        "seconds": seconds,
        "stage_seconds": statistics.pop("seconds"),
        **statistics,
    }


def _format_result(result: JsonObject, into: str | None) -> str:
    stage_seconds = result["stage_seconds"]  # jsonb does not preserve the order of keys
    stages = ", ".join(f"{stage} {stage_seconds[stage]:.2f}" for stage in Stage if stage in stage_seconds)
    lines = [
        f"run {result['run_id']} ({result['name']}): {format_count(result['n_points'], 'point')} ordered, "
        f"{result['n_skipped']:,} skipped, in {result['seconds']:.2f} s",
        f"seconds: {stages}",
        f"tiles: {result['n_tiles']:,}; peak memory: {format_bytes(result['peak_memory'])}; "
        f"spool: {format_bytes(result['spool_bytes'])}",
        f"next: pgoptics suggest {result['run_id']}" if into is None else f"published in {into} and {into}_clusters",
    ]
    return "\n".join(lines)


def _format_estimate(estimate: Estimate) -> str:
    return (
        f"rows: about {estimate['rows']:,}\n"
        f"tiles: {estimate['tiles']:,} (halo overhead {estimate['halo_share']:.0%})\n"
        f"memory: about {format_bytes(estimate['memory_bytes'])}\n"
        f"disk: about {format_bytes(estimate['disk_bytes'])}"
    )
