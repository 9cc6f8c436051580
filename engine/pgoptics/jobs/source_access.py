"""The source of a run as a matter of access: which table decides who sees the run, and which role reads it."""

from pgoptics.db.catalog import find_relation
from pgoptics.db.connection import Connection, Server, begin_transaction
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.runtime.cancellation import CancellationToken

_SELECT_DATABASE_IDENTITY = """
SELECT ROW(system_identifier, current_database(), current_schemas(false))::text,
    extract(epoch FROM pg_postmaster_start_time()),
    pg_is_in_recovery()
FROM pg_control_system()
"""
_SELECT_ROLES = "SELECT session_user::text, current_user::text"


def find_source_oid(
    connection: Connection, table: str, source_dsn: str | None, cancellation: CancellationToken
) -> int | None:
    """Return the OID of `table`, or None if it is missing or this database's privileges do not govern it."""
    if source_dsn and not _shares_catalog(connection, Server.parse_dsn(source_dsn), cancellation):
        return None
    try:
        return find_relation(connection, table).oid
    except InputError:
        return None


def validate_source_role(connection: Connection, source_dsn: str, cancellation: CancellationToken) -> None:
    """Raise unless `source_dsn` connects as the login role of `connection`, which submitted the worker's jobs."""
    [(submitter, _)] = connection.execute(_SELECT_ROLES)
    with Server.parse_dsn(source_dsn).open_connection("worker", cancellation) as source_connection:
        [source_roles] = source_connection.execute(_SELECT_ROLES)
    for role in source_roles:
        if role != submitter:
            raise InputError(
                t"a worker's {Option.SOURCE_DSN} must connect as the submitter's role {submitter!r}, got {role!r}",
                hint="create a role of that name on the source server, and connect as it",
            )


def _shares_catalog(connection: Connection, source_server: Server, cancellation: CancellationToken) -> bool:
    """Return whether a name resolves to the same table on both. A restored copy of the cluster can have diverged."""
    with begin_transaction(connection):
        [(identity, start_time, _)] = connection.execute(_SELECT_DATABASE_IDENTITY)
    with source_server.open_transaction("source", cancellation, read_only=True) as source_connection:
        [(source_identity, source_start_time, is_replica)] = source_connection.execute(_SELECT_DATABASE_IDENTITY)
    return bool(source_identity == identity and (is_replica or source_start_time == start_time))
