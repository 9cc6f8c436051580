"""Connections and transactions. All settings are transaction-local, so they also work through PgBouncer."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from string.templatelib import Template
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from pgoptics.db.error_translation import translate_database_error
from pgoptics.errors import DatabaseError, InputError
from pgoptics.runtime.cancellation import CancellationToken

Connection = psycopg.Connection[tuple[Any, ...]]

type Connector = Callable[[str], AbstractContextManager[Connection]]
"""Takes an application name, and opens a UTF-8 autocommit connection that prepares no statements."""

_CANCEL_TIMEOUT_SECONDS = 2
_AT_SIGN_IN_PATH = re.compile(r"postgres(ql)?://[^/]*/[^?]*@")
_LABEL_VARIABLES = frozendict(service="PGSERVICE", host="PGHOST", port="PGPORT", dbname="PGDATABASE", user="PGUSER")

# A role's timeouts are meant for interactive queries, and a run's transactions are long, so they are disabled.
# Keepalives and the connection check end the queries and locks of a client that was killed or disconnected.
# PostGIS may be installed outside the search path. The rest of the path is kept, for the user's own SQL.
_TRANSACTION_SETTINGS = t"""
SET LOCAL statement_timeout = 0;
SET LOCAL idle_in_transaction_session_timeout = 0;
SET LOCAL jit = off;
SET LOCAL quote_all_identifiers = off;
SET LOCAL tcp_keepalives_idle = 60;
SELECT pg_catalog.set_config('client_connection_check_interval', '1s', true) WHERE pg_catalog.version() LIKE '%linux%';
SELECT pg_catalog.set_config('transaction_timeout', '0', true)
WHERE pg_catalog.current_setting('transaction_timeout', true) IS NOT NULL;
SELECT pg_catalog.set_config('search_path', pg_catalog.concat_ws(', ',
    nullif(pg_catalog.current_setting('search_path'), ''), extnamespace::pg_catalog.regnamespace), true)
FROM pg_catalog.pg_extension WHERE extname = 'postgis'
"""


@dataclass(frozen=True)
class Server:
    """A database to connect to. Only `label` may be displayed, because `conninfo` can contain a password."""

    conninfo: str = field(repr=False)
    label: str
    is_embedded: bool = False
    connector: Connector | None = field(default=None, repr=False)
    """If set, it opens every connection, and `conninfo` is not used to connect."""

    @classmethod
    def parse_dsn(cls, dsn: str) -> Server:
        """Validate a DSN. libpq's environment variables supply whatever it omits."""
        return cls(dsn, _describe_dsn(dsn))

    @contextmanager
    def open_connection(self, purpose: str, cancellation: CancellationToken | None = None) -> Iterator[Connection]:
        """Open an autocommit connection with `purpose` in its application name.

        psycopg errors in the block are translated. Cancelling `cancellation` interrupts the current query, and the
        block then raises the token's reason.
        """
        cancellation = cancellation or CancellationToken()
        connector = self.connector or self._create_connection
        try:
            with connector(f"pgoptics {purpose}") as connection, cancel_queries_on(cancellation, connection):
                _configure_session(connection)
                yield connection
        except psycopg.Error as error:
            raise translate_database_error(error) from error
        except UnicodeEncodeError as error:
            raise InputError(
                f"{error.object[:60]!a} is not valid text", hint="give names and values in UTF-8"
            ) from None

    @contextmanager
    def open_transaction(
        self,
        purpose: str,
        cancellation: CancellationToken | None = None,
        *,
        read_only: bool = False,
        snapshot_id: str | None = None,
    ) -> Iterator[Connection]:
        """Open a connection, and run the block in one transaction on it."""
        with (
            self.open_connection(purpose, cancellation) as connection,
            begin_transaction(connection, read_only=read_only, snapshot_id=snapshot_id),
        ):
            yield connection

    def _create_connection(self, application_name: str) -> AbstractContextManager[Connection]:
        try:
            connection = psycopg.connect(
                self.conninfo,
                autocommit=True,
                prepare_threshold=None,
                client_encoding="UTF8",
                application_name=application_name,
                keepalives_idle=conninfo_to_dict(self.conninfo).get("keepalives_idle", 60),
            )
        except psycopg.Error as error:
            raise DatabaseError(f"cannot connect to {self.label}: {translate_database_error(error)}") from None
        return closing(connection)


@contextmanager
def begin_transaction(
    connection: Connection, *, read_only: bool = False, snapshot_id: str | None = None
) -> Iterator[None]:
    """Run the block in a transaction. A read-only one sees one snapshot: its own, or the exported `snapshot_id`."""
    isolation = t"REPEATABLE READ, READ ONLY" if read_only else t"READ COMMITTED"
    import_snapshot = t"SET TRANSACTION SNAPSHOT {snapshot_id:l};" if snapshot_id else t""
    with connection.transaction():
        connection.execute(
            t"SET TRANSACTION ISOLATION LEVEL {isolation:q}; {import_snapshot:q} {_TRANSACTION_SETTINGS:q}"
        )
        yield


def execute_transaction(connection: Connection, statement: Template) -> psycopg.Cursor[tuple[Any, ...]]:
    """Execute `statement`, whose values must be literals, as a transaction in one round trip.

    The server commits without waiting for the client, so a suspended client cannot keep the statement's locks.
    """
    script = t"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_TRANSACTION_SETTINGS:q}; {statement:q}"
    return connection.execute(script).set_result(-1)


@contextmanager
def cancel_queries_on(cancellation: CancellationToken, connection: Connection) -> Iterator[None]:
    """Interrupt the query on `connection` if `cancellation` is cancelled during the block, and raise its reason."""

    def cancel_query() -> None:
        with suppress(psycopg.Error):
            connection.cancel_safe(timeout=_CANCEL_TIMEOUT_SECONDS)

    with cancellation.register_callback(cancel_query):
        try:
            yield
        except psycopg.errors.QueryCanceled:
            cancellation.raise_if_cancelled()
            raise


def _configure_session(connection: Connection) -> None:
    # psycopg parses timestamps only in the ISO style. PgBouncer tracks this setting per client, unlike most.
    if not (connection.info.parameter_status("DateStyle") or "").startswith("ISO"):
        connection.execute("SET DateStyle = ISO")
    # A replica rejects every query of a role that defaults to serializable, so this is safe to leave in a pool.
    if connection.info.parameter_status("in_hot_standby") == "on" and _is_serializable(connection):
        connection.execute("SET default_transaction_isolation = 'repeatable read'")
    # A run leaves connections idle between transactions. A pooler reports a pid of its own, so nothing leaks into it.
    connection.execute(t"""
    SELECT pg_catalog.set_config('idle_session_timeout', '0', false)
    WHERE pg_catalog.pg_backend_pid() = {connection.info.backend_pid:l}
    """)


def _is_serializable(connection: Connection) -> bool:
    return connection.execute("SHOW default_transaction_isolation").fetchone() == ("serializable",)


def _describe_dsn(dsn: str) -> str:
    try:
        parameters = conninfo_to_dict(dsn)
    except psycopg.Error, UnicodeError:
        # libpq's own message quotes the DSN, which may contain a password.
        raise InputError("cannot parse the DSN", hint="write it like postgresql://user@host:5432/database") from None
    has_invalid_port = not str(parameters.get("port", "0")).replace(",", "").isdigit()
    if "@" in str(parameters.get("host", ""))[1:] or has_invalid_port or _AT_SIGN_IN_PATH.match(dsn):
        # An unescaped @ or / in a password moves part of it into the host, port or database, which errors would show.
        raise InputError(
            "cannot parse the DSN", hint="percent-encode the password's special characters (@ is %40, / is %2F)"
        )
    values = {name: parameters.get(name) or os.environ.get(variable) for name, variable in _LABEL_VARIABLES.items()}
    return " ".join(f"{name}={value}" for name, value in values.items() if value) or "libpq's default server"
