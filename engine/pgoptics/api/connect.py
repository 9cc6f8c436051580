"""Choosing the database."""

import os

lazy from sqlalchemy import Engine

from pgoptics.api.database import Database
from pgoptics.db.connection import Server
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
lazy from pgoptics.api.sqlalchemy_engine import create_engine_server
lazy from pgoptics.embedded.server import start_server

_LIBPQ_TARGET_VARIABLES = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE")


def connect(dsn: str | Engine | None = None, *, reporter: Reporter | None = None) -> Database:
    """Choose a database. No connection stays open between calls.

    Parameters
    ----------
    dsn : str or sqlalchemy.Engine, optional
        A libpq connection string or URL, or an Engine for PostgreSQL. The default is ``PGOPTICS_DSN``, then libpq's
        ``PG*`` variables if they name a server or database, then the embedded server, which is installed and started
        if necessary. An Engine's connection hooks run on every connection.
    reporter : pgoptics.progress.Reporter, optional
        Receives progress and notices. By default, notices go to the ``pgoptics`` logger.

    Returns
    -------
    Database
    """
    reporter = reporter or Reporter()
    server = resolve_server(dsn, reporter) if dsn is None or isinstance(dsn, str) else create_engine_server(dsn)
    return Database(server, reporter, CancellationToken())


def resolve_server(dsn: str | None, reporter: Reporter) -> Server:
    """Return the server that `connect` documents for `dsn`."""
    dsn = dsn or os.environ.get("PGOPTICS_DSN", "")
    if dsn or any(os.environ.get(variable) for variable in _LIBPQ_TARGET_VARIABLES):
        return Server.parse_dsn(dsn)
    return Server(start_server(reporter), "the embedded server", is_embedded=True)
