"""Executing the jobs that optics.submit queues."""

import time

from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.errors import AlreadyRunning, DatabaseError, InputError
from pgoptics.jobs.lease import acquire_lease
from pgoptics.jobs.option_syntax import JobReporter
from pgoptics.jobs.runner import Attempt, describe_error, execute_run, record_failure
from pgoptics.jobs.source_access import validate_source_role
from pgoptics.model.options import ResourceOptions
from pgoptics.model.results import WorkerCounts
from pgoptics.model.serialization import decode_publish_options, decode_run_options

# Never lazy: a broken installation must stop the worker at start-up instead of failing each job in the queue.
from pgoptics.ordering import pipeline
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.store import retention, run_state
from pgoptics.store.migration import ensure_schema, ensure_writable_schema

_QUEUE_POLL_SECONDS = 1.0
_CANCELLATION_POLL_SECONDS = 0.25
_INITIAL_RETRY_DELAY_SECONDS = 30
_MAX_RETRY_DELAY_SECONDS = 3600
_INITIAL_RECONNECT_DELAY_SECONDS = 1.0
_MAX_RECONNECT_DELAY_SECONDS = 30.0

_TRANSIENT_SQLSTATE_PREFIXES = (
    "08",  # connection exception
    "25006",  # read-only transaction, as after a failover
    "25P03",  # idle-in-transaction timeout
    "40",  # deadlock or serialization failure
    "53",  # insufficient resources
    "55P03",  # lock not available
    "57",  # operator intervention, such as a shutdown
    "58",  # system error, such as an I/O error
)


def run_worker(
    server: Server, resources: ResourceOptions, *, once: bool, reporter: Reporter, cancellation: CancellationToken
) -> WorkerCounts:
    """Execute this login role's jobs until interrupted or, with `once`, until no job is ready."""
    worker = _Worker(server, resources, reporter, cancellation)
    try:
        worker.validate_configuration()
        worker.process_queue(once=once)
    except KeyboardInterrupt:
        reporter.info("stopped")
    return worker.counts


def is_transient(error: BaseException) -> bool:
    """Return whether a job that failed with `error` might succeed on a retry."""
    if isinstance(error, DatabaseError):
        return error.sqlstate is None or error.sqlstate.startswith(_TRANSIENT_SQLSTATE_PREFIXES)
    if isinstance(error, InputError):
        return False
    return isinstance(error, OSError) or isinstance(error.__cause__, OSError)


class _Worker:
    """Executes one job at a time. Any number of workers can share a queue."""

    def __init__(
        self, server: Server, resources: ResourceOptions, reporter: Reporter, cancellation: CancellationToken
    ) -> None:
        self.counts = WorkerCounts(done=0, failed=0)
        self._server = server
        self._resources = resources
        self._reporter = reporter
        self._cancellation = cancellation

    def validate_configuration(self) -> None:
        """Raise for a fault in the worker's own options, which would otherwise fail every job."""
        with self._server.open_connection("schema", self._cancellation) as connection:
            ensure_schema(connection)
            if self._resources.source_dsn:
                validate_source_role(connection, self._resources.source_dsn, self._cancellation)
        pipeline.compute_memory_budget(self._resources)

    def process_queue(self, *, once: bool) -> None:
        """Execute jobs as they become ready, and reconnect with exponential backoff after a transient error."""
        reconnect_delay = _INITIAL_RECONNECT_DELAY_SECONDS
        while True:
            try:
                with self._server.open_connection("worker", self._cancellation) as connection:
                    while not connection.closed:  # a failed attempt closes it
                        if not self._execute_next_job(connection):
                            if once:
                                return
                            self._sleep_unless_cancelled(_QUEUE_POLL_SECONDS)
                        reconnect_delay = _INITIAL_RECONNECT_DELAY_SECONDS
            except DatabaseError as error:
                if once or not is_transient(error):
                    raise
                self._reporter.notice(f"{error}; retrying in {reconnect_delay:g} s")
                self._sleep_unless_cancelled(reconnect_delay)
                reconnect_delay = min(2 * reconnect_delay, _MAX_RECONNECT_DELAY_SECONDS)

    def _execute_next_job(self, connection: Connection) -> bool:
        """Attempt the oldest ready job whose name is not locked, and return whether there was one."""
        self._cancellation.raise_if_cancelled()
        ensure_writable_schema(connection)
        with begin_transaction(connection):
            orphaned_count = run_state.fail_orphaned_runs(connection)
            ready_jobs = run_state.list_ready_jobs(connection)
        if orphaned_count:
            retention.drop_abandoned_output(connection)
        return any(self._try_job(connection, run_id, name) for run_id, name in ready_jobs)

    def _try_job(self, connection: Connection, run_id: int, name: str) -> bool:
        """Claim and attempt a job. Return False if its name is locked or it is no longer ready."""
        try:
            with acquire_lease(self._server, name) as lease:
                with lease.begin_transaction(connection):
                    run_state.fail_orphaned_runs(connection, locked_name=name)
                    record = run_state.claim_job(connection, run_id, name)
                if record is None:
                    return False
                attempt = Attempt(
                    server=self._server,
                    connection=connection,
                    lease=lease,
                    record=record,
                    reporter=JobReporter(self._reporter),
                    cancellation=self._cancellation,
                )
                self._execute_attempt(attempt)
                return True
        except AlreadyRunning:
            return False

    def _execute_attempt(self, attempt: Attempt) -> None:
        record = attempt.record
        job_label = f"run {record.id} ({record.name})"
        try:
            with record_failure(attempt, _record_job_failure):
                self._reporter.info(f"{job_label}: attempt {record.attempts}")
                finished_record = execute_run(
                    attempt,
                    decode_run_options(record.options),
                    publish_options=decode_publish_options(record.delivery),
                    resources=self._resources,
                )
        except Exception as error:
            self._cancellation.raise_if_cancelled()
            self.counts["failed"] += 1
            self._reporter.notice(f"{job_label} failed: {describe_error(error, attempt.reporter.option_syntax)}")
        else:
            self.counts["done"] += 1
            self._reporter.info(f"{job_label} is done: {finished_record.n_points:,} points")

    def _sleep_unless_cancelled(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            self._cancellation.raise_if_cancelled()
            time.sleep(min(remaining_seconds, _CANCELLATION_POLL_SECONDS))


def _record_job_failure(connection: Connection, attempt: Attempt, error: BaseException) -> None:
    """Requeue the job if the worker is stopping, schedule a retry if `error` is transient, and otherwise fail it."""
    record = attempt.record
    if isinstance(error, KeyboardInterrupt) or attempt.cancellation.reason is not None:
        run_state.requeue_job(connection, record)
        return
    retry_delay = min(_INITIAL_RETRY_DELAY_SECONDS * 2 ** (record.attempts - 1), _MAX_RETRY_DELAY_SECONDS)
    run_state.fail_attempt(
        connection,
        record,
        describe_error(error, attempt.reporter.option_syntax),
        retry_delay_seconds=retry_delay if is_transient(error) else None,
    )
