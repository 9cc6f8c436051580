"""Transaction-local server settings."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from psycopg.pq import TransactionStatus

from pgoptics.db.connection import Connection
from pgoptics.model.templates import join_templates

TEXT_OUTPUT_SETTINGS = frozendict(DateStyle="ISO", extra_float_digits="1", bytea_output="hex")
"""Makes the text of keys, group values and exported values independent of the role's settings."""

IDLE_TRANSACTION_SETTINGS = frozendict(idle_in_transaction_session_timeout="1min")
"""Makes the server end a transaction whose client is suspended or unreachable, which releases its locks."""


def apply_settings(connection: Connection, settings: Mapping[str, str]) -> None:
    """Apply `settings` for the rest of the current transaction."""
    calls = (t"pg_catalog.set_config({name:l}, {value:l}, true)" for name, value in settings.items())
    connection.execute(t"SELECT {join_templates(', ', calls):q}")


@contextmanager
def override_settings(connection: Connection, settings: Mapping[str, str]) -> Iterator[None]:
    """Apply `settings` inside the block only, so that planner settings do not affect later queries."""
    calls = (t"pg_catalog.current_setting({name:l})" for name in settings)
    [previous_values] = connection.execute(t"SELECT {join_templates(', ', calls):q}")
    apply_settings(connection, settings)
    try:
        yield
    finally:
        if connection.info.transaction_status == TransactionStatus.INTRANS:  # a rollback restores them otherwise
            apply_settings(connection, dict(zip(settings, previous_values, strict=True)))
