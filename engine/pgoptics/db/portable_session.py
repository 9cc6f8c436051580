"""Reproducing a session on another machine, whose environment and connection hooks are not this process's."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgoptics.db.connection import Connection, Server

_SECRET_PARAMETERS = frozenset(
    {"password", "sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"}
)
# The service is already expanded, and each machine resolves the host name itself.
_LOCAL_PARAMETERS = frozenset({"service", "servicefile", "passfile", "sslkeylogfile", "hostaddr"})
_PATH_PARAMETERS = frozenset({"sslcert", "sslkey", "sslrootcert", "sslcrl", "sslcrldir"})
_CUSTOM_SETTING_CALL = re.compile(r"current_setting\('([^'.]+\.[^']+)'")


@dataclass(frozen=True)
class PortableSession:
    """The effective libpq parameters, settings and role of a connection. It can be pickled."""

    label: str
    parameters: frozendict[str, str] = field(repr=False)
    settings: tuple[tuple[str, str], ...] = field(repr=False)
    """Names and values. The role comes last, because it may lack the privilege to change the others."""

    @classmethod
    def capture_from(cls, server: Server, connection: Connection, query_text: str, *, include_secrets: bool) -> Self:
        """Describe `connection`. PostgreSQL cannot list custom settings, so they are those that `query_text` reads."""
        parameters = _get_parameters(server, connection)
        if not include_secrets:
            parameters = {name: value for name, value in parameters.items() if name not in _SECRET_PARAMETERS}
        settings = _fetch_settings(connection, sorted(set(_CUSTOM_SETTING_CALL.findall(query_text))))
        return cls(server.label, frozendict(parameters), settings)

    def create_server(self) -> Server:
        """Return the server. A certificate file that this machine lacks is replaced by libpq's default here."""
        parameters = {
            name: value
            for name, value in self.parameters.items()
            if name not in _PATH_PARAMETERS or value == "system" or Path(value).exists()
        }
        return Server(make_conninfo(**parameters), self.label)

    def apply_settings(self, connection: Connection) -> None:
        """Apply the settings and the role for the rest of the transaction."""
        names, values = map(list, zip(*self.settings, strict=True))
        connection.execute(t"""
        SELECT pg_catalog.set_config(name, value, true)
        FROM unnest({names}::text[], {values}::text[]) AS settings (name, value)
        WHERE pg_catalog.current_setting(name, true) IS DISTINCT FROM value
        """)


def _get_parameters(server: Server, connection: Connection) -> dict[str, str]:
    """Return the parameters from the DSN, the environment and the service file, for the host that was chosen."""
    info = connection.info
    parameters = {name: value for name, value in info.get_parameters().items() if name not in _LOCAL_PARAMETERS}
    # Empty options are explicit, so that the other machine's PGOPTIONS does not apply.
    parameters |= {"host": info.host, "port": str(info.port), "dbname": info.dbname, "options": info.options}
    if conninfo_to_dict(server.conninfo).get("hostaddr") or os.environ.get("PGHOSTADDR"):
        parameters["hostaddr"] = info.hostaddr
    if info.password:
        parameters["password"] = info.password
    return parameters


def _fetch_settings(connection: Connection, custom_names: list[str]) -> tuple[tuple[str, str], ...]:
    """Return the settings that the client made. Those of the server, database and login role apply to any session."""
    return tuple(
        connection.execute(t"""
        SELECT name, current_setting(name, true)
        FROM unnest(
            ARRAY(
                SELECT name
                FROM pg_settings
                WHERE source IN ('client', 'session')
                    AND context IN ('user', 'superuser')
                    AND NOT starts_with(name, 'transaction_')
            ) || {custom_names}::text[] || ARRAY['session_authorization', 'role']
        ) WITH ORDINALITY AS names (name, ordinal)
        WHERE current_setting(name, true) IS NOT NULL
        ORDER BY ordinal
        """)
    )
