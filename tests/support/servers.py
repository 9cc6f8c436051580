"""Temporary PostgreSQL servers and databases. Each server listens on a socket in its own temporary directory."""

import shutil
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import make_conninfo

from pgoptics.embedded.instance import PostgresInstance
from support.queries import execute_query


@contextmanager
def create_shared_directory():
    """Create a world-readable directory. Under root, the server's account cannot enter pytest's own directories."""
    directory = Path(tempfile.mkdtemp(prefix="pgoptics-test-", dir="/tmp"))
    directory.chmod(0o755)
    try:
        yield directory
    finally:
        shutil.rmtree(directory)


@contextmanager
def _create_instance(bin_directory):
    with create_shared_directory() as directory:
        instance = PostgresInstance(bin_directory, directory / "server")
        instance.create_directory()
        try:
            yield instance
        finally:
            instance.stop_server("immediate")


@contextmanager
def start_temporary_server(bin_directory, **settings):
    """Start a server with trust authentication. Only its own operating-system user can access the socket."""
    with _create_instance(bin_directory) as instance:
        # Without fsync a commit still survives a crash of the server, though not one of the machine.
        instance.initialize_data({"fsync": "off"} | settings, "--no-sync")
        (instance.data_directory / "pg_hba.conf").write_text("local all all trust\nlocal replication all trust\n")
        instance.start_server()
        yield instance


@contextmanager
def start_replica(primary):
    with _create_instance(primary.bin_directory) as instance:
        options = ("--write-recovery-conf", "--no-sync", "--checkpoint=fast")
        instance.run_program("pg_basebackup", "-d", primary.url, "-D", instance.data_directory, *options)
        instance.start_server()
        yield instance


@contextmanager
def create_temporary_database(server_dsn):
    """Yield the DSN of an empty database, which is dropped afterwards."""
    name = f"pgoptics_test_{uuid.uuid4().hex[:12]}"
    execute_query(server_dsn, t"CREATE DATABASE {name:i}")
    try:
        yield make_conninfo(server_dsn, dbname=name)
    finally:
        execute_query(server_dsn, t"DROP DATABASE {name:i} WITH (FORCE)")
