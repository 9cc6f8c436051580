"""Reading optics.run and optics.status."""

from dataclasses import dataclass, fields, replace
from string.templatelib import Template

from psycopg.rows import class_row

from pgoptics.db.catalog import find_relation
from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.model.run_record import RunRecord, RunState
from pgoptics.model.templates import join_templates

RUN_COLUMNS = join_templates(", ", (t"{field.name:i}" for field in fields(RunRecord)))

_MAX_RUN_ID_DIGITS = 18  # every such number fits a bigint


@dataclass(frozen=True)
class JobStatus:
    """The columns of a row of optics.status that a health check uses."""

    state: str
    error: str | None
    last_success_id: int | None
    age_seconds: float | None
    is_unexpectedly_empty: bool
    """Whether the last success has no points, and was not given min_rows=0."""


def fetch_records(connection: Connection, statement: Template) -> list[RunRecord]:
    """Execute a statement that returns `RUN_COLUMNS`."""
    return connection.cursor(row_factory=class_row(RunRecord)).execute(statement).fetchall()


def find_run(connection: Connection, run: int | str) -> RunRecord:
    """Return the run with this id, or the latest finished run of this name. Raise if digits match one of each."""
    text = str(run)
    run_id = int(text) if text.isascii() and text.isdigit() and len(text) <= _MAX_RUN_ID_DIGITS else None
    name = run if isinstance(run, str) else None
    query = t"""
    SELECT {RUN_COLUMNS:q}
    FROM optics.run
    WHERE id IN ({run_id}::bigint, (SELECT optics._find_latest_run({name}::text)))
    ORDER BY id = {run_id}::bigint
    """
    records = fetch_records(connection, query)
    if not records:
        raise InputError(f"there is no finished run {run!r}", hint="`pgoptics runs` lists the runs")
    if len(records) > 1:
        raise InputError(
            f"{run} is both a run id and a run name",
            hint=f"give 0{run} for that id, or 0{records[0].id} for the latest run of that name",
        )
    return records[0]


def list_runs(connection: Connection, name: str | None = None, limit: int | None = None) -> list[RunRecord]:
    """Return the newest `limit` runs in any state, oldest first. An orphaned run has the state "died"."""
    has_name = t"true" if name is None else t"name = {name}"
    query = t"""
    SELECT {RUN_COLUMNS:q}
    FROM optics.run
    WHERE {has_name:q}
    ORDER BY id DESC
    LIMIT {limit}
    """
    records = fetch_records(connection, query)[::-1]
    orphaned_rows = connection.execute("SELECT id FROM optics.run WHERE state = 'running' AND optics._is_orphaned(run)")
    orphaned_ids = {run_id for (run_id,) in orphaned_rows}
    return [replace(record, state=RunState.DIED.value) if record.id in orphaned_ids else record for record in records]


def require_finished_run(connection: Connection, run_id: int) -> None:
    """Raise if the run has been dropped or has no ordering."""
    connection.execute(t"SELECT FROM optics._get_finished_run({run_id})")


def fetch_job_status(connection: Connection, name: str) -> JobStatus | None:
    """Return the status of a run name, or None if it has no runs."""
    query = t"""
    SELECT state, error, last_success_id, extract(epoch FROM data_age)::float8 AS age_seconds,
        EXISTS (
            SELECT FROM optics.run WHERE id = last_success_id AND optics._is_unexpectedly_empty(run)
        ) AS is_unexpectedly_empty
    FROM optics.status
    WHERE name = {name}
    """
    return connection.cursor(row_factory=class_row(JobStatus)).execute(query).fetchone()


def share_runs(connection: Connection, name: str, role: str, *, revoke: bool) -> bool:
    """Share this role's runs of `name` with `role`, or revoke that share. Return whether anything changed."""
    [(has_changed,)] = connection.execute(t"SELECT optics.share({name}, {role}, {revoke})")
    return has_changed


def get_default_run_name(connection: Connection, table: str) -> str:
    """Return the canonical name of `table`, or `table` itself if it is missing, so that the failure can be recorded."""
    try:
        relation = find_relation(connection, table)
    except InputError:
        return table
    [(name,)] = connection.execute(t"SELECT optics._get_default_run_name({relation.oid}::oid)")
    return name
