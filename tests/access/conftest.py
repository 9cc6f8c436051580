"""A server with real roles, none of which is a superuser."""

import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.queries import execute_query
from support.servers import start_temporary_server

WRITERS = ("maker", "other writer")
READERS = ("reader", "guest", "stranger")


@pytest.fixture(scope="session")
def get_dsn():
    """Return a role's DSN. admin is a member of the schema's owner. No role may read any table at first."""
    with start_temporary_server(install_binaries()) as instance:
        execute_query(
            instance.url,
            """
            CREATE ROLE owner;
            CREATE SCHEMA optics AUTHORIZATION owner;
            CREATE ROLE admin LOGIN IN ROLE owner
            """,
        )
        for role in (*WRITERS, *READERS):
            execute_query(instance.url, t"CREATE ROLE {role:i} LOGIN")
        # Default privileges must not open any table that a migration or a run creates.
        for object_type in (t"TABLES", t"SEQUENCES"):
            grant = t"GRANT ALL ON {object_type:q} TO stranger, maker"
            execute_query(instance.url, t"ALTER DEFAULT PRIVILEGES FOR ROLE owner {grant:q}")
        pgoptics.connect(make_conninfo(instance.url, user="admin")).migrate(READERS, WRITERS)
        # Tests share unqualified table names. --grant-write rejects a role with this privilege, so it comes last.
        for role in ("admin", *WRITERS, *READERS):
            execute_query(instance.url, t"GRANT CREATE ON SCHEMA public TO {role:i}")
        yield lambda role: make_conninfo(instance.url, user=role)
