"""The lease on a run name, which keeps two runs of that name from overlapping."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.db.session_settings import IDLE_TRANSACTION_SETTINGS, apply_settings
from pgoptics.errors import AlreadyRunning, PgopticsError
from pgoptics.messages import Option
from pgoptics.store.locks import reset_idle_timer, try_acquire_run_lock

LEASE_TIMEOUT = "5min"
"""The server ends the lease of a process that is suspended or unreachable for this long."""


@dataclass(frozen=True)
class Lease:
    """An open transaction that holds the lock on a run name.

    The transaction holds no snapshot and no table lock, so it blocks neither vacuum nor other sessions.
    """

    connection: Connection

    def renew_timeout(self) -> None:
        """Restart `LEASE_TIMEOUT`, or raise a psycopg error if the lease is lost."""
        reset_idle_timer(self.connection)

    @contextmanager
    def begin_transaction(self, connection: Connection) -> Iterator[None]:
        """Run the block in a transaction on `connection` that can commit only while the lease is held.

        The lease is renewed just before the commit. If the process is suspended after that, the server ends this
        transaction first, because its idle timeout is shorter than `LEASE_TIMEOUT`.
        """
        with begin_transaction(connection):
            apply_settings(connection, IDLE_TRANSACTION_SETTINGS)
            yield
            self.renew_timeout()


@contextmanager
def acquire_lease(server: Server, name: str) -> Iterator[Lease]:
    """Hold the lease on `name` during the block, or raise `AlreadyRunning`.

    Its connection is registered on no cancellation token: the lease must last until a cancelled run has stopped.
    """
    stack = ExitStack()
    try:
        connection = stack.enter_context(server.open_transaction("lease"))
        if not try_acquire_run_lock(connection, name):
            raise AlreadyRunning(
                f"a run named {name!r} is already running", hint=t"wait for it, or choose another {Option.NAME}"
            )
        apply_settings(connection, {"idle_in_transaction_session_timeout": LEASE_TIMEOUT})
        yield Lease(connection)
    finally:
        with suppress(PgopticsError):  # losing the lease at this point does not undo what the run committed
            stack.close()
