"""Connecting through a SQLAlchemy Engine, so that pgoptics has the role and the settings that its hooks give."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy
from psycopg.conninfo import make_conninfo
from sqlalchemy import Engine
from sqlalchemy.exc import DBAPIError

from pgoptics.db.connection import Connection, Server
from pgoptics.errors import DatabaseError, InputError
from pgoptics.messages import Option

_CONFIGURE_SESSION = sqlalchemy.text("""
SELECT pg_catalog.set_config('application_name', :application_name, false),
    pg_catalog.set_config('client_encoding', 'UTF8', false)
""")


def create_engine_server(engine: object) -> Server:
    """Return the database of `engine`, or raise `InputError` if pgoptics cannot open the same sessions as it does."""
    if not isinstance(engine, Engine):
        raise InputError(t"{Option.DSN} must be a string or a SQLAlchemy Engine, got {type(engine).__name__}")
    if engine.dialect.name != "postgresql":
        raise InputError(f"the Engine's dialect must be postgresql, got {engine.dialect.name}")
    if engine.dispatch.begin:
        raise InputError(
            "the Engine has a 'begin' hook, which cannot run in the transactions of pgoptics",
            hint="set the role and settings in a 'connect' or 'checkout' hook",
        )
    if engine.driver == "psycopg" and not engine.dialect.is_async:
        return replace(Server.parse_dsn(_extract_conninfo(engine)), connector=partial(_open_connection, engine))
    if _has_connection_hooks(engine):
        raise InputError(
            f"an Engine with hooks or a creator must use the synchronous psycopg driver, got {engine.driver}",
            hint="create it with a postgresql+psycopg:// URL",
        )
    return Server.parse_dsn(_extract_conninfo(engine))


@contextmanager
def _open_connection(engine: Engine, application_name: str) -> Iterator[Connection]:
    """Implement `Connector`."""
    with _open_engine_connection(engine) as engine_connection:
        with _translate_connect_errors(engine):
            engine_connection.execute(_CONFIGURE_SESSION, {"application_name": application_name})
            engine_connection.commit()
        driver_connection: Any = engine_connection.connection.driver_connection
        # A second object on the same session has none of the Engine's adapters, row factory or isolation level.
        with closing(Connection(driver_connection.pgconn)) as connection:
            connection.autocommit = True
            connection.prepare_threshold = None
            yield connection


@contextmanager
def _open_engine_connection(engine: Engine) -> Iterator[sqlalchemy.Connection]:
    """Open a new session from a copy of the Engine's pool, which has its hooks but none of its connections."""
    with _translate_connect_errors(engine):
        engine_connection = sqlalchemy.Connection(engine, engine.pool.recreate().connect())
    try:
        yield engine_connection
    finally:
        engine_connection.invalidate()  # close() would roll back, and keep the session open


@contextmanager
def _translate_connect_errors(engine: Engine) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, engine.dialect.loaded_dbapi.Error) as error:
        message = " ".join(str(getattr(error, "orig", error)).split())
        raise DatabaseError(f"the Engine cannot connect: {message}") from None


def _has_connection_hooks(engine: Engine) -> bool:
    """Return whether any code other than SQLAlchemy's own takes part in opening a connection."""
    pool: Any = engine.pool
    hooks = [
        pool._creator,
        *engine.dialect.dispatch.do_connect,
        *pool.dispatch.first_connect,
        *pool.dispatch.connect,
        *pool.dispatch.checkout,
        *engine.dispatch.engine_connect,
    ]
    modules = [getattr(hook, "__module__", None) or "" for hook in hooks]
    # The wrapper of a listener that runs once hides its module. SQLAlchemy registers one such listener itself.
    wrapper_count = sum(module.startswith("sqlalchemy.util") for module in modules)
    return wrapper_count > 1 or not all(module.startswith("sqlalchemy.") for module in modules)


def _extract_conninfo(engine: Engine) -> str:
    # The URL is not passed on as text: SQLAlchemy writes a space in its query as +, which libpq would not decode.
    parameters = engine.url.translate_connect_args(username="user", database="dbname")
    parameters |= {name: ",".join(values) for name, values in engine.url.normalized_query.items()}
    if engine.driver in ("psycopg", "psycopg2") and not engine.dialect.is_async:
        parameters = _fetch_effective_parameters(engine) | parameters
    if not parameters:
        raise InputError("the Engine's URL names no database", hint="give a DSN")
    return make_conninfo(**parameters)


def _fetch_effective_parameters(engine: Engine) -> dict[str, Any]:
    """Connect, since `connect_args`, which may set the password or the search path, are visible only then."""
    with _open_engine_connection(engine) as engine_connection:
        driver_connection: Any = engine_connection.connection.driver_connection
        info = driver_connection.info
        parameters = info.get_parameters() if engine.driver == "psycopg" else info.dsn_parameters
        parameters |= {"password": info.password}
    # hostaddr is dropped because the host name can later resolve to another address.
    return {name: value for name, value in parameters.items() if value and name != "hostaddr"}
