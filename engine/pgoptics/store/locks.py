"""Advisory locks. All are transaction-level, because PgBouncer's transaction mode does not support session locks."""

from pgoptics.db.connection import Connection

MIGRATION_LOCK_SQL = "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended('pgoptics migrate', 0));"
"""Serializes migrations. It is text because migration scripts include it."""


def try_acquire_run_lock(connection: Connection, name: str) -> bool:
    """Lock the run name `name` for the current transaction, and return False if another session holds the lock."""
    [(is_acquired,)] = connection.execute(t"SELECT pg_try_advisory_xact_lock(optics._get_lock_key({name}))")
    return is_acquired


def try_acquire_reclaim_lock(connection: Connection) -> bool:
    """Acquire the right to detach partitions for the current transaction, unless another session holds it."""
    [(is_acquired,)] = connection.execute("SELECT pg_try_advisory_xact_lock(hashtextextended('pgoptics reclaim', 0))")
    return is_acquired


def reset_idle_timer(connection: Connection) -> None:
    """Keep an idle transaction, and its locks, from timing out. It takes no snapshot that outlasts the call."""
    connection.execute("SELECT")
