"""Connections that all read the source under one exported snapshot."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from string.templatelib import Template
from typing import Self

import psycopg

from pgoptics.db.columnar_fetch import SERIAL_PLAN_SETTINGS
from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.db.error_translation import translate_database_error
from pgoptics.db.portable_session import PortableSession
from pgoptics.db.session_settings import TEXT_OUTPUT_SETTINGS, apply_settings
from pgoptics.errors import DatabaseError, PgopticsError
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import POLL_SECONDS, ThreadPool

MAX_CONNECTIONS = 8
LOCK_NOT_AVAILABLE = "55P03"

_CONNECTION_FAILURE = "08006"
_MISSING_SNAPSHOT_ERRORS = (
    psycopg.errors.InvalidParameterValue,  # up to PostgreSQL 16
    psycopg.errors.UndefinedObject,  # from PostgreSQL 17
    psycopg.errors.ObjectNotInPrerequisiteState,  # while the exporting process exits
)

# Without lock_timeout, a new connection would queue behind a TRUNCATE that is itself waiting for this run's lock.
_READ_SETTINGS = TEXT_OUTPUT_SETTINGS | frozendict(
    lock_timeout="3s", cursor_tuple_fraction="1", client_min_messages="error"
)
# With less than 64MB, a tile's bitmap becomes lossy, and every row of its pages is rechecked.
_RAISE_WORK_MEM = """
SELECT set_config('work_mem', greatest(setting::int, 65536)::text, true)
FROM pg_settings
WHERE name = 'work_mem'
"""
_EXPORT_SNAPSHOT = """
SELECT pg_export_snapshot(), to_json(statement_timestamp()) #>> '{}',
    current_setting('TimeZone'), current_setting('DateStyle')
"""
# A streaming replica that has replayed all the WAL it received is current, however old its last commit.
_SELECT_REPLAY_TIMESTAMP = """
SELECT to_json(greatest(pg_last_xact_replay_timestamp(), checkpoint_time)) #>> '{}'
FROM pg_control_checkpoint()
WHERE (pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn() AND EXISTS (SELECT FROM pg_stat_wal_receiver)) IS NOT TRUE
"""


@dataclass(frozen=True)
class Snapshot:
    """An exported snapshot, with the settings and the lock for reading the source under it. It can be pickled."""

    snapshot_id: str
    snapshot_at: datetime
    """The instant whose data it shows. On a lagging replica, that is earlier than the export."""
    time_zone: str
    date_style: str
    lock_query: Template = field(repr=False)

    @contextmanager
    def open_connection(
        self, server: Server, cancellation: CancellationToken | None = None, session: PortableSession | None = None
    ) -> Iterator[Connection]:
        """Open a read-only transaction that imports the snapshot and holds a lock on the source.

        `session` gives the connection the settings and the role of one on another machine.
        """
        with server.open_connection("read", cancellation) as connection, self._import_snapshot(connection):
            if session is not None:
                session.apply_settings(connection)
            apply_settings(connection, {**_READ_SETTINGS, "TimeZone": self.time_zone, "DateStyle": self.date_style})
            connection.execute(_RAISE_WORK_MEM)
            try:
                connection.execute(self.lock_query)
            except psycopg.errors.LockNotAvailable as error:
                raise DatabaseError(
                    "another session is waiting to truncate, alter or drop the source",
                    error.sqlstate,
                    hint="run again when it has finished",
                ) from error
            yield connection

    @contextmanager
    def _import_snapshot(self, connection: Connection) -> Iterator[None]:
        with ExitStack() as transaction_stack:
            try:
                transaction_stack.enter_context(
                    begin_transaction(connection, read_only=True, snapshot_id=self.snapshot_id)
                )
            except _MISSING_SNAPSHOT_ERRORS as error:
                raise DatabaseError(
                    f"the connection that holds the run's snapshot was lost ({error.diag.message_primary})",
                    _CONNECTION_FAILURE,
                    hint="run again",
                ) from error
            yield


def export_snapshot(connection: Connection, lock_query: Template) -> Snapshot:
    """Export a snapshot that stays valid until the transaction on `connection` ends."""
    replay_timestamp = _fetch_replay_timestamp(connection)
    [(snapshot_id, export_timestamp, time_zone, date_style)] = connection.execute(_EXPORT_SNAPSHOT)
    snapshot_at = datetime.fromisoformat(replay_timestamp or export_timestamp)
    return Snapshot(snapshot_id, snapshot_at, time_zone, date_style, lock_query)


def _fetch_replay_timestamp(connection: Connection) -> str | None:
    """Return how far a replica has replayed, or None unless it lags or is disconnected from its primary."""
    if not connection.execute("SELECT WHERE pg_is_in_recovery()").rowcount:
        return None
    # Aurora's reader instances reject the WAL functions.
    with suppress(psycopg.NotSupportedError, psycopg.errors.ObjectNotInPrerequisiteState), connection.transaction():
        for (timestamp,) in connection.execute(_SELECT_REPLAY_TIMESTAMP):
            return str(timestamp)
    return None


class SnapshotConnectionPool:
    """Up to `MAX_CONNECTIONS` connections under one snapshot, opened on demand.

    If the server rejects a further connection, tasks share those that are open. Cancelling the thread pool's token
    interrupts every query.
    """

    def __init__(self, server: Server, snapshot: Snapshot, thread_pool: ThreadPool) -> None:
        self.server = server
        self.snapshot = snapshot
        self.cancellation = thread_pool.cancellation
        self._thread_pool = thread_pool
        self._exit_stack = ExitStack()
        self._connections: list[Connection] = []
        self._fetch_connections: set[Connection] = set()
        self._idle_connections = [self._open_connection()]
        self._remaining_capacity = MAX_CONNECTIONS - 1
        self._availability = threading.Condition()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(PgopticsError):  # a failed commit loses nothing: the transactions are read-only, and fully read
            self._exit_stack.close()

    @property
    def connection_count(self) -> int:
        """The number of connections that were opened."""
        return len(self._connections)

    def run_task[Result](self, function: Callable[[Connection], Result]) -> Result:
        """Call `function` with a connection on a pool thread, so that the caller's thread keeps polling."""
        [result] = self.map_tasks(lambda connection, _: function(connection), [None])
        return result

    def map_tasks[Task, Result](
        self, function: Callable[[Connection, Task], Result], tasks: Iterable[Task], *, for_fetch: bool = False
    ) -> list[Result]:
        """Call `function` with a connection for each task, in parallel, and return the results in order."""

        def run_with_connection(task: Task) -> Result:
            with self.borrow_connection(for_fetch=for_fetch) as connection:
                return function(connection, task)

        return self._thread_pool.map_tasks(run_with_connection, tasks)

    @contextmanager
    def borrow_connection(self, *, for_fetch: bool = False) -> Iterator[Connection]:
        """Reserve a connection for the block, and translate psycopg's errors.

        `for_fetch` applies `SERIAL_PLAN_SETTINGS` for the rest of the connection's transaction. A run does nothing but
        fetch after its first fetch, so restoring them would only add round trips to every batch.
        """
        connection = self._acquire_connection()
        try:
            if for_fetch and connection not in self._fetch_connections:
                apply_settings(connection, SERIAL_PLAN_SETTINGS)
                self._fetch_connections.add(connection)
            yield connection
        except psycopg.Error as error:
            self.cancellation.raise_if_cancelled()
            raise translate_database_error(error) from error
        with self._availability:  # not reached after a failure, which may have aborted the transaction
            self._idle_connections.append(connection)
            self._availability.notify()

    def _acquire_connection(self) -> Connection:
        while True:
            self.cancellation.raise_if_cancelled()
            with self._availability:
                if self._idle_connections:
                    return self._idle_connections.pop()
                if self._remaining_capacity <= 0:
                    self._availability.wait(POLL_SECONDS)
                    continue
                self._remaining_capacity -= 1
            try:
                return self._open_connection()
            except DatabaseError:
                self._remaining_capacity = 0

    def _open_connection(self) -> Connection:
        connection = self._exit_stack.enter_context(self.snapshot.open_connection(self.server, self.cancellation))
        self._connections.append(connection)
        return connection
