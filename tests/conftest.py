import os
import subprocess
import sys
import uuid
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings
lazy import docker
lazy from testcontainers.community.postgres import PostgresContainer

import pgoptics
from pgoptics.embedded.instance import PostgresInstance
from pgoptics.embedded.server import install_binaries
from support.servers import create_shared_directory, create_temporary_database, start_temporary_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

REAL_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark every test that uses the shared server. Tests that start their own server are marked explicitly."""
    for item in items:
        if "server_dsn" in item.fixturenames:
            item.add_marker(pytest.mark.database)


def is_docker_available():
    try:
        return docker.from_env(timeout=3).ping()
    except docker.errors.DockerException, OSError:
        return False


@pytest.fixture(scope="session")
def server_dsn():
    """PGOPTICS_TEST_DSN, else a server in a container, else a temporary server run by the embedded binaries."""
    if configured_dsn := os.environ.get("PGOPTICS_TEST_DSN"):
        yield configured_dsn
    elif os.environ.get("PGOPTICS_TEST_ROUTE") != "embedded" and is_docker_available():
        with PostgresContainer("postgis/postgis:18-3.6", password=uuid.uuid4().hex, driver=None) as container:
            yield container.get_connection_url()
    else:
        with start_temporary_server(install_binaries()) as instance:
            yield instance.url


@pytest.fixture(scope="module")
def dsn(server_dsn):
    """A database for this test module, with the optics schema."""
    with create_temporary_database(server_dsn) as module_dsn:
        pgoptics.connect(module_dsn).migrate()
        yield module_dsn


@pytest.fixture(scope="module")
def connection(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def db(dsn):
    return pgoptics.connect(dsn)


@pytest.fixture(scope="module")
def run_cli(dsn):
    """Run the command on the module's database, and assert its exit status."""

    def run_command(*arguments, status=0, **options):
        command = [sys.executable, "-m", "pgoptics", *map(str, arguments)]
        environment = os.environ | {"PGOPTICS_DSN": dsn}
        process = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
        assert process.returncode == status, process.stderr
        assert "Traceback" not in process.stderr
        return process

    return run_command


@pytest.fixture
def create_embedded_home():
    """Create a PGOPTICS_HOME that links to the installed binaries, so that nothing is downloaded."""
    bin_directory, homes = install_binaries(), []
    with create_shared_directory() as directory:

        def create_home(name="home"):
            home = directory / name
            home.mkdir()
            home.chmod(0o755)
            (home / bin_directory.parent.name).symlink_to(bin_directory.parent)
            homes.append(home)
            return home

        yield create_home
        for instance in (PostgresInstance(bin_directory, home / "server") for home in homes):
            instance.stop_server("immediate")
            if instance.socket_directory != instance.directory and instance.socket_directory.exists():
                instance.socket_directory.rmdir()


@pytest.fixture(scope="session")
def real_data():
    if not REAL_DATA_DIRECTORY.is_dir():
        pytest.skip("the directory of real data sets is absent")
    return REAL_DATA_DIRECTORY
