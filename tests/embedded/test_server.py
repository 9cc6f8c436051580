"""The embedded server, through the command line."""

import json
import os
import pwd
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import sqlalchemy

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.processes import run_shell, wait_until
from support.queries import execute_query, fetch_scalar
from support.servers import create_shared_directory

pytestmark = pytest.mark.database
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="requires root")


def start_server_in(home):
    process = run_shell("pgoptics db url", PGOPTICS_HOME=str(home))
    assert process.returncode == 0, process.stderr
    return process.stdout.strip()


def test_data_survives_a_stop(create_embedded_home):
    home = str(create_embedded_home())
    assert json.loads(run_shell("pgoptics db stop --json", PGOPTICS_HOME=home).stdout) == {"stopped": False}
    process = run_shell(
        "pgoptics runs; pgoptics db stop; pgoptics db psql -Atc 'TABLE optics.status'", PGOPTICS_HOME=home
    )
    assert process.returncode == 0, process.stderr
    assert "database: the embedded server" in process.stderr


def test_dump_creates_postgis(create_embedded_home):
    url = start_server_in(create_embedded_home())
    dump = subprocess.run([install_binaries() / "pg_dump", url], capture_output=True, text=True, check=True).stdout
    assert "CREATE EXTENSION IF NOT EXISTS postgis" in dump


def test_concurrent_commands_start_one_private_durable_server(create_embedded_home):
    home = create_embedded_home()
    with ThreadPoolExecutor() as pool:
        [url] = set(pool.map(start_server_in, [home] * 4))
    settings = dict(execute_query(url, "SELECT name, setting FROM pg_settings"))
    assert settings["listen_addresses"] == ""
    assert {settings[name] for name in ("fsync", "synchronous_commit", "full_page_writes")} == {"on"}
    assert Path(settings["unix_socket_directories"].strip('"')).stat().st_mode & 0o777 == 0o700
    assert execute_query(url, "SELECT DISTINCT auth_method FROM pg_hba_file_rules") == [("peer",)]


def test_killed_server_restarts_with_its_data(create_embedded_home):
    home = create_embedded_home("a long name, with spaces and é " + "x" * 80)
    url = start_server_in(home)
    execute_query(url, "CREATE TABLE durable AS SELECT 42")
    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    assert pgoptics.connect(engine).runs() == []

    postmaster_pid = int((home / "server/data/postmaster.pid").read_text().split()[0])
    os.kill(postmaster_pid, signal.SIGKILL)
    with pytest.raises(psycopg.OperationalError):
        wait_until(lambda: not execute_query(url, "SELECT 1"))
    # The server starts only after the killed postmaster's children have exited.
    wait_until(lambda: run_shell("pgoptics db url", PGOPTICS_HOME=str(home)).returncode == 0, 30)
    assert fetch_scalar(url, "TABLE durable") == 42


@requires_root
def test_server_starts_for_an_unprivileged_user(create_embedded_home):
    home, nobody = create_embedded_home(), pwd.getpwnam("nobody")
    os.chown(home, nobody.pw_uid, nobody.pw_gid)
    script = f"""
import fcntl, os, pwd, psycopg
from pgoptics.embedded.server import start_server, stop_server
os.setgroups([]); os.setgid({nobody.pw_gid}); os.setuid({nobody.pw_uid})
print(psycopg.connect(start_server()).execute("SELECT ST_AsText(ST_Point(1, 2))").fetchone()[0], stop_server())
"""
    environment = os.environ | {"PGOPTICS_HOME": str(home)}
    process = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert process.stdout == "POINT(1 2) True\n", process.stderr


@requires_root
def test_inaccessible_home_is_reported_and_left_unchanged(create_embedded_home):
    home = create_embedded_home()
    home.chmod(0o700)
    process = run_shell("pgoptics db url", PGOPTICS_HOME=str(home))
    assert process.returncode == 1
    assert "set PGOPTICS_HOME" in process.stderr
    assert home.stat().st_mode & 0o777 == 0o700


def test_failed_download_names_the_alternative(tmp_path):
    with create_shared_directory() as home:
        process = run_shell("pgoptics runs", PGOPTICS_HOME=str(home), PGOPTICS_CONDA_CHANNEL=tmp_path.as_uri())
        assert process.returncode == 1
        assert process.stderr.splitlines()[-1].startswith("error: cannot install the embedded server")
        assert process.stderr.endswith("--dsn or PGOPTICS_DSN\n")
        assert not list(home.glob("postgresql*"))
