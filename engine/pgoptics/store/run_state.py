"""The state transitions of a row of optics.run. Every function runs in its caller's transaction.

An attempt is identified by its run's id and `started_at`. Each transition checks both and the state, so a process whose
run was cancelled or recorded as orphaned cannot modify the row.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from string.templatelib import Template

from psycopg import errors
from psycopg.types.json import Jsonb

from pgoptics.db.connection import Connection
from pgoptics.errors import PgopticsError
from pgoptics.model.options import PublishOptions, RunOptions
from pgoptics.model.run_record import RunRecord
from pgoptics.model.serialization import encode_infinity, encode_publish_options, encode_run_options
from pgoptics.model.templates import join_templates
from pgoptics.store.runs import RUN_COLUMNS, fetch_records

ORPHANED_RUN_ERROR = "the run's process exited or lost its connection"
"""optics.status reports the same text until the failure is recorded."""

_IS_READY = t"state = 'queued' AND submitted_by = session_user AND coalesce(retry_at <= clock_timestamp(), true)"

# Without ASCII escapes, an unpaired surrogate is rejected as invalid text. Statistics can hold numpy scalars.
_dump_json = partial(json.dumps, ensure_ascii=False, default=lambda scalar: scalar.item())


def insert_run(connection: Connection, name: str, options: RunOptions, publish_options: PublishOptions) -> RunRecord:
    """Insert a run in the running state."""
    options_json = _encode_jsonb(encode_run_options(options))
    publish_options_json = _encode_jsonb(encode_publish_options(publish_options))
    statement = t"""
    INSERT INTO optics.run (name, state, options, delivery, attempts, started_at, heartbeat_at)
    VALUES ({name}, 'running', {options_json}, {publish_options_json}, 1, clock_timestamp(), clock_timestamp())
    RETURNING {RUN_COLUMNS:q}
    """
    [record] = fetch_records(connection, statement)
    return record


def list_ready_jobs(connection: Connection) -> list[tuple[int, str]]:
    """Return the id and name of each queued job that this login role can start, oldest first."""
    query = t"""
    SELECT id, name
    FROM optics.run
    WHERE {_IS_READY:q}
    ORDER BY id
    LIMIT 1000
    """
    return connection.execute(query).fetchall()


def claim_job(connection: Connection, run_id: int, name: str) -> RunRecord | None:
    """Start an attempt at a queued job, or return None if the job is no longer ready or its row is locked."""
    statement = t"""
    UPDATE optics.run
    SET state = 'running', attempts = attempts + 1, retry_at = NULL,
        started_at = clock_timestamp(), heartbeat_at = clock_timestamp()
    WHERE id = (
        SELECT id
        FROM optics.run
        WHERE id = {run_id} AND name = {name} AND {_IS_READY:q}
        FOR NO KEY UPDATE SKIP LOCKED
    )
    RETURNING {RUN_COLUMNS:q}
    """
    records = fetch_records(connection, statement)
    return records[0] if records else None


def update_heartbeat(connection: Connection, record: RunRecord) -> None:
    """Renew `heartbeat_at`, or raise if another session has ended the attempt."""
    is_attempt = _build_attempt_condition(record)
    # Written at most every 5 seconds, because the run's own snapshot keeps vacuum from removing old row versions.
    connection.execute(t"""
    UPDATE optics.run
    SET heartbeat_at = clock_timestamp()
    WHERE {is_attempt:q} AND heartbeat_at < clock_timestamp() - interval '5 seconds'
    """)
    if not connection.execute(t"SELECT FROM optics.run WHERE {is_attempt:q}").rowcount:
        raise _build_stopped_error(connection, record)


def update_run(connection: Connection, record: RunRecord, column_values: Mapping[str, object]) -> RunRecord:
    """Store `column_values` in a running run, or raise if another session has ended the attempt."""
    return _update_attempt(connection, record, _build_assignments(column_values))


def finish_run(connection: Connection, record: RunRecord, column_values: Mapping[str, object]) -> RunRecord:
    """Mark the run as done and store `column_values`, or raise if another session has ended the attempt."""
    assignments = t"state = 'done', error = NULL, finished_at = clock_timestamp()"
    return _update_attempt(connection, record, t"{assignments:q}, {_build_assignments(column_values):q}")


def fail_attempt(
    connection: Connection, record: RunRecord, error_text: str, *, retry_delay_seconds: float | None = None
) -> None:
    """End the attempt with an error. With `retry_delay_seconds`, requeue a job that has attempts left."""
    if retry_delay_seconds is not None:
        retry_at = t"clock_timestamp() + make_interval(secs => {retry_delay_seconds})"
        _try_requeue(
            connection, record, t"error = {error_text}, retry_at = {retry_at:q}", condition=t"attempts < max_attempts"
        )
    # This matches no row if the job was requeued.
    connection.execute(t"""
    UPDATE optics.run
    SET state = 'failed', error = {error_text}, finished_at = clock_timestamp()
    WHERE {_build_attempt_condition(record):q}
    """)


def requeue_job(connection: Connection, record: RunRecord) -> None:
    """Requeue a job without counting this attempt, or fail it if a newer job of its name is queued."""
    _try_requeue(connection, record, t"attempts = attempts - 1")
    fail_attempt(connection, record, "interrupted, and superseded by a newer job of the same name")


def fail_orphaned_runs(connection: Connection, *, locked_name: str | None = None) -> int:
    """Fail or requeue the running runs that have no process, and return their number.

    With `locked_name`, whose run lock the caller holds, this applies to every running run under that lock and no other.
    """
    if locked_name is None:
        # CASE fixes the order of evaluation, so that pg_locks is read only for running runs.
        condition = t"state = 'running' AND CASE WHEN state = 'running' THEN optics._is_orphaned(run) END"
        locking_clause = t"FOR NO KEY UPDATE SKIP LOCKED"
    else:
        is_same_lock = t"optics._get_lock_key(name, owned_by) = optics._get_lock_key({locked_name})"
        condition = t"state = 'running' AND name = {locked_name} AND {is_same_lock:q}"
        locking_clause = t"FOR NO KEY UPDATE"
    query = t"""
    SELECT {RUN_COLUMNS:q}
    FROM optics.run
    WHERE {condition:q}
    ORDER BY id
    {locking_clause:q}
    """
    records = fetch_records(connection, query)
    for record in records:
        fail_attempt(connection, record, ORPHANED_RUN_ERROR, retry_delay_seconds=0)
    return len(records)


def _build_assignments(column_values: Mapping[str, object]) -> Template:
    assignments = (
        t"{column:i} = {_encode_jsonb(value) if isinstance(value, Mapping) else value}"
        for column, value in column_values.items()
    )
    return join_templates(", ", assignments)


def _update_attempt(connection: Connection, record: RunRecord, assignments: Template) -> RunRecord:
    statement = t"""
    UPDATE optics.run
    SET {assignments:q}
    WHERE {_build_attempt_condition(record):q}
    RETURNING {RUN_COLUMNS:q}
    """
    records = fetch_records(connection, statement)
    if not records:
        raise _build_stopped_error(connection, record)
    return records[0]


def _try_requeue(
    connection: Connection, record: RunRecord, assignments: Template, *, condition: Template = t"true"
) -> None:
    # A unique violation means that a newer job of this name is queued, which supersedes this one.
    with suppress(errors.UniqueViolation), connection.transaction():
        connection.execute(t"""
        UPDATE optics.run
        SET state = 'queued', heartbeat_at = clock_timestamp(), {assignments:q}
        WHERE {_build_attempt_condition(record):q} AND {condition:q}
        """)


def _build_attempt_condition(record: RunRecord) -> Template:
    return t"id = {record.id} AND state = 'running' AND started_at = {record.started_at}"


def _build_stopped_error(connection: Connection, record: RunRecord) -> PgopticsError:
    row = connection.execute(t"SELECT error FROM optics.run WHERE id = {record.id}").fetchone()
    return PgopticsError(f"run {record.id} was stopped: {row[0] if row else 'it has been dropped'}")


def _encode_jsonb(value: object) -> Jsonb:
    return Jsonb(encode_infinity(value), dumps=_dump_json)
