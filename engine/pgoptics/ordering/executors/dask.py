"""Running tiles on a Dask cluster. Each worker reads its tile under the run's snapshot, and returns only the graph."""

import ipaddress
import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from pgoptics.db.columnar_fetch import SERIAL_PLAN_SETTINGS
from pgoptics.db.connection import Connection
from pgoptics.db.portable_session import PortableSession
from pgoptics.db.session_settings import apply_settings
from pgoptics.errors import DatabaseError, PgopticsError
from pgoptics.messages import Option
from pgoptics.model.options import ResourceOptions
from pgoptics.ordering.context import ExecutionContext
from pgoptics.ordering.executors.base import TileResult, TileTask
from pgoptics.ordering.memory_budget import compute_memory_budget
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.optional_dependencies import import_optional_dependency
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.access_path import explain_query
from pgoptics.source.query import Source
from pgoptics.source.snapshot import LOCK_NOT_AVAILABLE, Snapshot, SnapshotConnectionPool

MAX_TASKS_IN_FLIGHT = 64
NO_WORKER_TIMEOUT_SECONDS = 120

_CONNECT_TIMEOUT_SECONDS = 10
_RESULT_POLL_SECONDS = 1.0
_COPIES_IN_TRANSIT = 2
_WORKER_TO_RESULT_RATIO = 8  # a worker's array budget, relative to the largest result that it may return
_MAX_ERROR_CHARACTERS = 200
_CONFIDENTIAL_PROTOCOLS = ("tls", "wss", "inproc")
_MISSING_PASSWORD_HINT = (
    "the driver sends its password only over TLS or loopback, so give each worker PGPASSWORD or a password file,"
    " or use a tls:// scheduler"
)

type _WorkerOutcome = TileResult | PgopticsError | None


class DaskScheduler:
    """A connection to a scheduler. `max_concurrency` is fixed when it is made, because the plan depends on it."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.max_concurrency = max(1, min(self.count_worker_threads(), MAX_TASKS_IN_FLIGHT))

    def count_worker_threads(self) -> int:
        """Return the current number of threads on all workers."""
        return sum(self.client.nthreads().values())

    def is_confidential(self) -> bool:
        """Return whether a task crosses only TLS or loopback connections, to the scheduler and on to any worker.

        A worker receives tasks over its own connection to the scheduler, so the listeners cover those that join later.
        The current workers' addresses reveal a proxy in front of a loopback listener.
        """
        try:
            listen_addresses = self.client.run_on_scheduler(_list_listen_addresses)
        except Exception:  # for example, the scheduler lacks pgoptics, which the first task reports
            return False
        addresses = [self.client.scheduler.address, *listen_addresses, *self.client.nthreads()]
        return all(map(is_confidential_address, addresses))


def is_confidential_address(address: str) -> bool:
    """Return whether a Dask address is encrypted or on the loopback interface. No host name is resolved."""
    try:
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if url.scheme in _CONFIDENTIAL_PROTOCOLS or url.hostname == "localhost":
            return True
        return ipaddress.ip_address(url.hostname or "").is_loopback
    except ValueError:
        return False


def _list_listen_addresses(dask_scheduler: Any) -> list[str]:
    return [listener.listen_address for listener in dask_scheduler.listeners]


@contextmanager
def connect_scheduler(address: str) -> Iterator[DaskScheduler]:
    """Connect to the Dask scheduler at `address` for the duration of the block."""
    distributed = import_optional_dependency("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False, timeout=_CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise PgopticsError(
            "cannot reach the Dask scheduler", hint=t"check {Option.SCHEDULER}, such as tcp://host:8786"
        ) from error
    with client:
        yield DaskScheduler(client)


class DaskTileExecutor:
    """Implements `TileExecutor`. Dask runs a task again if its worker dies."""

    def __init__(
        self, scheduler: DaskScheduler, source: Source, connections: SnapshotConnectionPool, context: ExecutionContext
    ) -> None:
        self.max_concurrency = scheduler.max_concurrency
        self._scheduler = scheduler
        self._snapshot = connections.snapshot
        self._session = _capture_session(connections, source, include_secrets=scheduler.is_confidential())
        self._cancellation = context.cancellation
        self._max_result_bytes = context.budget.array_bytes / self.max_concurrency / _COPIES_IN_TRANSIT

    def execute_task(self, task: TileTask) -> TileResult | None:
        """Run `task` on a worker. It is declined if the result is too large, or the worker cannot lock the source."""
        # Neither this key nor the arguments' reprs contain a password, so logs and the dashboard cannot show one.
        key = f"pgoptics-tile-{uuid.uuid4().hex}"
        future = self._scheduler.client.submit(
            _execute_on_worker, self._session, self._snapshot, task, self._max_result_bytes, key=key, pure=False
        )
        try:
            outcome = self._wait_for_outcome(future)
        finally:
            future.release()
        if isinstance(outcome, PgopticsError):
            raise outcome
        return outcome

    def _wait_for_outcome(self, future: Any) -> _WorkerOutcome:
        deadline = time.monotonic() + NO_WORKER_TIMEOUT_SECONDS
        while True:
            self._cancellation.raise_if_cancelled()
            try:
                return future.result(timeout=_RESULT_POLL_SECONDS)
            except TimeoutError:
                pass
            except Exception as error:
                description = " ".join(str(error).split())[:_MAX_ERROR_CHARACTERS]
                raise PgopticsError(
                    f"a Dask worker failed ({type(error).__name__}: {description})",
                    hint="give every worker this version of pgoptics, and enough memory",
                ) from error
            if self._scheduler.client.status != "running":
                raise PgopticsError(
                    "the connection to the Dask scheduler was lost", hint=t"restart it, or omit {Option.SCHEDULER}"
                )
            if self._scheduler.count_worker_threads():
                deadline = time.monotonic() + NO_WORKER_TIMEOUT_SECONDS
            elif time.monotonic() > deadline:
                raise PgopticsError("the Dask cluster has no workers", hint=t"start some, or omit {Option.SCHEDULER}")


def _capture_session(connections: SnapshotConnectionPool, source: Source, *, include_secrets: bool) -> PortableSession:
    def capture_session(connection: Connection) -> PortableSession:
        # The plan includes the definitions of views, row security policies and inlined functions.
        plan_text = json.dumps(explain_query(connection, source.build_validated_query()), ensure_ascii=False)
        return PortableSession.capture_from(connections.server, connection, plan_text, include_secrets=include_secrets)

    return connections.run_task(capture_session)


def _execute_on_worker(
    session: PortableSession, snapshot: Snapshot, task: TileTask, max_result_bytes: float
) -> _WorkerOutcome:
    """Run `task`. A `PgopticsError` is returned, so that it reaches the user and not the worker's log."""
    budget = compute_memory_budget(ResourceOptions(workers=1))
    array_bytes = min(budget.array_bytes, _WORKER_TO_RESULT_RATIO * max_result_bytes)
    allocator = ArrayAllocator(array_bytes, budget.spool_directory)
    try:
        result = task.build_tile_graph(_open_fetch_connection(session, snapshot), allocator, ThreadPool())
    except DatabaseError as error:
        if error.sqlstate == LOCK_NOT_AVAILABLE:  # the driver's connections already hold the lock
            return None
        lacks_password = "password" in str(error) and "password" not in session.parameters
        hint = _MISSING_PASSWORD_HINT if lacks_password else None
        return DatabaseError(t"on a Dask worker: {error.message}", error.sqlstate, hint=hint)
    except PgopticsError as error:
        return error
    return result if result.row_graph.byte_count <= max_result_bytes else None


@contextmanager
def _open_fetch_connection(session: PortableSession, snapshot: Snapshot) -> Iterator[Connection]:
    with snapshot.open_connection(session.create_server(), session=session) as connection:
        apply_settings(connection, SERIAL_PLAN_SETTINGS)
        yield connection
