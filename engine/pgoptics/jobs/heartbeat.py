"""The thread that keeps a run's lease and heartbeat current, and cancels the run when either is lost."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import psycopg

from pgoptics.db.connection import Connection
from pgoptics.db.error_translation import translate_database_error
from pgoptics.errors import PgopticsError
from pgoptics.jobs.lease import Lease
from pgoptics.model.run_record import RunRecord
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.store.run_state import update_heartbeat

HEARTBEAT_INTERVAL_SECONDS = 1.0


class Heartbeat:
    """A context manager that renews the lease and `heartbeat_at` on a thread. It uses `connection` until it exits.

    Attributes
    ----------
    cancellation : CancellationToken
        A child of the caller's token. It is cancelled when the lease or `connection` is lost, or when another session
        ends the attempt, as optics.cancel does.
    """

    def __init__(
        self, lease: Lease, connection: Connection, record: RunRecord, cancellation: CancellationToken
    ) -> None:
        self.cancellation = CancellationToken(cancellation)
        self._lease = lease
        self._connection = connection
        self._record = record
        self._connection_lock = threading.Lock()
        self._stop_requested = threading.Event()
        self._thread = threading.Thread(target=self._send_heartbeats, name="pgoptics heartbeat", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_requested.set()
        self._thread.join()

    @contextmanager
    def begin_transaction(self) -> Iterator[None]:
        """Run the block in a short transaction on the heartbeat's connection, as `Lease.begin_transaction` does."""
        with self._connection_lock, self._lease.begin_transaction(self._connection):
            yield
            self.cancellation.raise_if_cancelled()

    def _send_heartbeats(self) -> None:
        # The loop continues after a failure. The lease must last until the run has stopped, and the server ignores a
        # cancel request that arrives between two queries.
        while not self._stop_requested.wait(HEARTBEAT_INTERVAL_SECONDS):
            try:
                self._send_heartbeat()
            except psycopg.Error as error:
                self.cancellation.cancel(translate_database_error(error))
            except PgopticsError as error:
                self.cancellation.cancel(error)

    def _send_heartbeat(self) -> None:
        self._lease.renew_timeout()
        if self._connection_lock.acquire(blocking=False):
            try:
                with self._lease.begin_transaction(self._connection):
                    update_heartbeat(self._connection, self._record)
            finally:
                self._connection_lock.release()
