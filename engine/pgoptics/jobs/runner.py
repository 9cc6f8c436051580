"""The lifecycle of a run: acquire its lease, order the table, then publish the result or record the failure."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

import psycopg

from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.db.error_translation import translate_database_error
from pgoptics.errors import InputError, PgopticsError
from pgoptics.jobs.heartbeat import Heartbeat
from pgoptics.jobs.lease import Lease, acquire_lease
from pgoptics.jobs.source_access import find_source_oid
from pgoptics.messages import Option, OptionSyntax
from pgoptics.model.options import PublishOptions, ResourceOptions, RunOptions
from pgoptics.model.run_record import RunRecord, Stage
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.store import retention, run_state
from pgoptics.store.migration import ensure_writable_schema
from pgoptics.store.runs import get_default_run_name
lazy from pgoptics.ordering.pipeline import OrderingResult, order_table
lazy from pgoptics.publishing.publish import (
    expose_running_run,
    publish_clusters,
    validate_publication,
    validate_publication_target,
)

MAX_NAME_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One attempt at a run whose row is in the running state."""

    server: Server
    connection: Connection
    """Registered on `cancellation`. It is closed if the attempt fails."""
    lease: Lease
    record: RunRecord
    reporter: Reporter
    cancellation: CancellationToken


type FailureRecorder = Callable[[Connection, Attempt, BaseException], None]
"""Stores the outcome of a failed attempt, in a transaction on the connection that it is passed."""


def start_run(
    server: Server,
    options: RunOptions,
    *,
    publish_options: PublishOptions,
    resources: ResourceOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> RunRecord:
    """Execute a new run in this process, and return its row once it is done."""
    with server.open_connection("run", cancellation) as connection:
        ensure_writable_schema(connection)
        name = _resolve_run_name(connection, options)
        with acquire_lease(server, name) as lease:
            with lease.begin_transaction(connection):
                run_state.fail_orphaned_runs(connection, locked_name=name)
                record = run_state.insert_run(connection, name, options, publish_options)
            attempt = Attempt(
                server=server,
                connection=connection,
                lease=lease,
                record=record,
                reporter=reporter,
                cancellation=cancellation,
            )
            with record_failure(attempt, _fail_run):
                return execute_run(attempt, options, publish_options=publish_options, resources=resources)


def execute_run(
    attempt: Attempt, options: RunOptions, *, publish_options: PublishOptions, resources: ResourceOptions
) -> RunRecord:
    """Order, publish and prune. Readers see the previous result until the final transaction commits."""
    # First, so that those who monitor the source's runs see every later failure.
    source_oid = find_source_oid(attempt.connection, options.table, resources.source_dsn, attempt.cancellation)
    with attempt.lease.begin_transaction(attempt.connection):
        run_state.update_run(attempt.connection, attempt.record, {"source_oid": source_oid})
    with _report_error_as_notice(attempt.reporter, "cleanup of orphaned runs"):
        clean_up_orphaned_runs(attempt.connection)
    into = publish_options.into
    if options.min_rows is None and (into is not None or publish_options.keep is not None):
        # A run with too few rows to form a cluster must not replace a result. One weighted row can form a cluster.
        options = replace(options, min_rows=options.min_pts if options.weight is None else 1)
    if into is not None:
        publish_options.validate_cut(options.eps)
        source_table = None if resources.source_dsn else options.table
        with begin_transaction(attempt.connection):
            validate_publication_target(attempt.connection, into, source_table=source_table)

    with Heartbeat(attempt.lease, attempt.connection, attempt.record, attempt.cancellation) as heartbeat:
        ordering = order_table(
            attempt.server,
            attempt.record,
            options,
            resources=resources,
            reporter=attempt.reporter,
            cancellation=heartbeat.cancellation,
            validate_source=None if into is None else partial(_validate_source, attempt, heartbeat, into),
        )
        attempt.reporter.stage(Stage.PUBLISH)
        record = _finish_run(attempt, heartbeat, ordering, publish_options)

    with _report_error_as_notice(attempt.reporter, "dropping old runs"):
        _apply_retention(attempt, publish_options.keep)
    return record


def clean_up_orphaned_runs(connection: Connection) -> None:
    """Record the failure of every orphaned run, whatever its name, and remove the output of failed attempts."""
    with begin_transaction(connection):
        run_state.fail_orphaned_runs(connection)
    retention.drop_abandoned_output(connection)


@contextmanager
def record_failure(attempt: Attempt, recorder: FailureRecorder) -> Iterator[None]:
    """Pass an exception of the block to `recorder`, and re-raise it. If that fails too, the run shows as died."""
    try:
        try:
            yield
        except psycopg.Error as error:
            attempt.cancellation.raise_if_cancelled()  # an interrupted query is only the consequence
            raise translate_database_error(error) from error
    except BaseException as error:
        attempt.connection.close()  # it may be broken, or still hold the lock on the run's row
        # The new connection has no cancellation token, because the attempt's may already be cancelled.
        with suppress(PgopticsError), attempt.server.open_connection("failure") as connection:
            with begin_transaction(connection):
                recorder(connection, attempt, error)
            retention.drop_abandoned_output(connection)
        raise


def describe_error(error: BaseException, syntax: OptionSyntax) -> str:
    """Return the value of optics.run.error for `error`: valid UTF-8 without NUL, with options in `syntax`."""
    match error:
        case KeyboardInterrupt():
            text = "interrupted"
        case PgopticsError():
            text = error.message.render_text(syntax)
        case OSError():
            text = str(error)
        case _:
            text = f"{type(error).__name__}: {error}"
    return text.encode(errors="replace").decode().replace("\0", " ")


def _resolve_run_name(connection: Connection, options: RunOptions) -> str:
    name = get_default_run_name(connection, options.table) if options.name is None else options.name
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InputError(t"{Option.NAME} must have 1 to {MAX_NAME_LENGTH} characters, got {len(name)}")
    return name


def _validate_source(attempt: Attempt, heartbeat: Heartbeat, into: str, description: Mapping[str, object]) -> None:
    """Raise if a source with this `description` cannot be published into `into`."""
    with heartbeat.begin_transaction():
        record = run_state.update_run(attempt.connection, attempt.record, description)
        validate_publication(attempt.connection, record, into)


def _finish_run(
    attempt: Attempt, heartbeat: Heartbeat, ordering: OrderingResult, publish_options: PublishOptions
) -> RunRecord:
    """Publish the clusters and mark the run as done, in one transaction that locks the run's row only at its end."""
    start_time = time.perf_counter()
    statistics = ordering["stats"].copy()

    def mark_as_done(connection: Connection) -> RunRecord:
        statistics["seconds"] = statistics["seconds"] | {Stage.PUBLISH.value: time.perf_counter() - start_time}
        return run_state.finish_run(connection, attempt.record, {**ordering, "stats": statistics})

    with heartbeat.begin_transaction():
        if publish_options.into is None:
            return mark_as_done(attempt.connection)
        record = run_state.update_run(attempt.connection, attempt.record, ordering)
    # On a connection of its own, so that the heartbeat continues, and can interrupt it.
    with (
        attempt.server.open_connection("publish", heartbeat.cancellation) as connection,
        attempt.lease.begin_transaction(connection),
    ):
        expose_running_run(connection, record)
        statistics["published"] = publish_clusters(
            connection, record, publish_options.into, publish_options.choice, attempt.reporter
        )
        heartbeat.cancellation.raise_if_cancelled()
        return mark_as_done(connection)


def _apply_retention(attempt: Attempt, keep: int | None) -> None:
    pruned_ids = retention.prune_runs(attempt.connection, keep, attempt.record.name) if keep else []
    if pruned_ids:
        attempt.reporter.info(f"dropped older runs: {', '.join(map(str, pruned_ids))}")
    timeout_seconds = retention.READER_TIMEOUT_SECONDS if pruned_ids else 0
    retention.reclaim_storage(attempt.server, attempt.connection, attempt.reporter, timeout_seconds)


def _fail_run(connection: Connection, attempt: Attempt, error: BaseException) -> None:
    run_state.fail_attempt(connection, attempt.record, describe_error(error, attempt.reporter.option_syntax))


@contextmanager
def _report_error_as_notice(reporter: Reporter, operation: str) -> Iterator[None]:
    """Keep a failure of the maintenance in the block from failing the run."""
    try:
        yield
    except (psycopg.Error, PgopticsError) as error:
        reporter.notice(f"{operation} is deferred to the next run: {' '.join(str(error).split())}")
