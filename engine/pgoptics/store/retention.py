"""Dropping runs, and reclaiming their storage without blocking readers.

A dropped run is deleted from optics.run immediately, together with its rows in the shared table. A dedicated table is
dropped only once no snapshot can see the run, because a query could otherwise find the run and then no points. The next
run, drop or prune retries what remains.
"""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from psycopg import errors
from psycopg.rows import class_row

from pgoptics.db.connection import Connection, Server, begin_transaction, execute_transaction
from pgoptics.db.notices import forward_notices
from pgoptics.progress import Reporter
from pgoptics.store.locks import try_acquire_reclaim_lock

READER_TIMEOUT_SECONDS = 2.0
"""How long a command that has dropped runs waits for the snapshots that can still see them."""

_READER_POLL_SECONDS = 0.05
_DETACH_TIMEOUT_SECONDS = 3
# Below the default deadlock_timeout, so that in a deadlock this transaction aborts and the reader's does not.
_LOCK_TIMEOUT = "500ms"


@dataclass(frozen=True)
class _ObsoleteTable:
    """A row of optics._list_obsolete_tables."""

    table_name: str
    is_released: bool
    is_detach_pending: bool
    is_visible: bool
    is_detachable: bool
    """Whether the table is attached and this role owns it. DETACH CONCURRENTLY cannot run in a function."""


def drop_run(connection: Connection, run_id: int) -> None:
    """Delete a run, or raise if it is running, protected or published. `reclaim_storage` then drops its tables."""
    execute_transaction(connection, t"SELECT optics._drop_run({run_id:l})")


def prune_runs(connection: Connection, keep: int, name: str | None = None) -> list[int]:
    """Delete this role's old runs of `name`, or of every name, and return their ids."""
    [(run_ids,)] = execute_transaction(connection, t"SELECT optics._prune_runs({keep:l}, {name:l})")
    return list(run_ids)


def protect_run(connection: Connection, run_id: int, *, protected: bool) -> None:
    """Set whether a run is exempt from pruning and dropping."""
    with begin_transaction(connection):
        connection.execute(t"SELECT optics.protect({run_id}, {protected})")


def drop_abandoned_output(connection: Connection) -> None:
    """Remove the output of every attempt that ended unfinished. This skips tables that are in use."""
    execute_transaction(connection, t"SELECT optics._delete_abandoned_rows()")
    for table in _list_obsolete_tables(connection):
        if not table.is_released:
            _try_drop_table(connection, table)


def reclaim_storage(server: Server, connection: Connection, reporter: Reporter, timeout_seconds: float = 0) -> int:
    """Drop the obsolete tables, waiting up to `timeout_seconds` for their readers. Return how many are still in use."""
    deadline = time.monotonic() + timeout_seconds
    settled_names: set[str] = set()  # dropped, or skipped because an object depends on them
    with forward_notices(connection, reporter):
        while tables := [table for table in _list_obsolete_tables(connection) if table.table_name not in settled_names]:
            invisible_tables = [table for table in tables if not table.is_visible]
            if any(table.is_detachable for table in invisible_tables):
                _detach_tables(server, connection)
            settled_names.update(table.table_name for table in invisible_tables if _try_drop_table(connection, table))
            remaining_count = sum(table.table_name not in settled_names for table in tables)
            if not remaining_count or time.monotonic() >= deadline:
                return remaining_count
            time.sleep(_READER_POLL_SECONDS)
    return 0


def _list_obsolete_tables(connection: Connection) -> list[_ObsoleteTable]:
    query = """
    SELECT table_name, is_released, is_detach_pending, is_visible,
        is_attached AND pg_catalog.pg_has_role(owner_id, 'USAGE') AS is_detachable
    FROM optics._list_obsolete_tables()
    """
    return connection.cursor(row_factory=class_row(_ObsoleteTable)).execute(query).fetchall()


def _try_drop_table(connection: Connection, table: _ObsoleteTable) -> bool:
    [(is_settled,)] = execute_transaction(connection, t"SELECT optics._drop_obsolete_table({table.table_name:l})")
    return bool(is_settled)


def _detach_tables(server: Server, connection: Connection) -> None:
    """Detach obsolete tables, so that dropping them needs no instant at which optics.ordering has no reader."""
    # PostgreSQL allows one concurrent detach per table. That runs outside a transaction, so the lock that serializes it
    # needs a connection of its own.
    with server.open_transaction("reclaim") as lock_connection:
        if not try_acquire_reclaim_lock(lock_connection):
            return
        for table in _list_obsolete_tables(connection):
            if table.is_detachable and (table.is_detach_pending or not table.is_visible):
                with suppress(errors.UndefinedTable, errors.ObjectNotInPrerequisiteState):  # dropped concurrently
                    if not _try_detach_table(connection, table):
                        return


def _try_detach_table(connection: Connection, table: _ObsoleteTable) -> bool:
    detach = t"ALTER TABLE optics._ordering_dedicated DETACH PARTITION optics.{table.table_name:i}"
    # A client-side timeout: the statement cannot run in a transaction, and a session's SET leaks through PgBouncer.
    timer = threading.Timer(_DETACH_TIMEOUT_SECONDS, connection.cancel_safe)
    timer.start()
    try:
        if table.is_detach_pending:
            execute_transaction(connection, t"SET LOCAL lock_timeout = {_LOCK_TIMEOUT:l}; {detach:q} FINALIZE")
        else:
            connection.execute(t"{detach:q} CONCURRENTLY")
    except errors.QueryCanceled, errors.LockNotAvailable:
        return False
    finally:
        timer.cancel()
        timer.join()
    return True
