"""Publications after a partial dump and a restore."""

import subprocess
from contextlib import contextmanager

import pytest

import pgoptics
from pgoptics import InputError
from pgoptics.embedded.server import install_binaries
from support.queries import execute_query, fetch_scalar
from support.servers import create_temporary_database
from support.tables import create_blob_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def publications(db, dsn):
    create_blob_table(dsn, "points")
    run = db.run("points", eps=100)
    for table in ("hot", "cold", "unmarked", "replaced"):
        run.publish(table, cut=50)
    execute_query(
        dsn,
        """
        UPDATE optics.publication SET label_marker = NULL, cluster_marker = NULL WHERE table_name = 'unmarked';
        ALTER TABLE replaced RENAME TO archived;
        CREATE TABLE replaced (LIKE archived INCLUDING ALL) WITH (fillfactor = 49)
        """,
    )


@contextmanager
def restore_dump(server_dsn, dsn, *dump_options):
    bin_directory = install_binaries()
    dump = subprocess.run([bin_directory / "pg_dump", *dump_options, "-d", dsn], capture_output=True, check=True)
    with create_temporary_database(server_dsn) as restored_dsn:
        execute_query(restored_dsn, "CREATE EXTENSION postgis")
        psql_command = [bin_directory / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "-d", restored_dsn]
        process = subprocess.run(psql_command, input=dump.stdout, capture_output=True)
        assert process.returncode == 0, process.stderr
        yield restored_dsn


def test_dump_without_one_table_keeps_other_publications(server_dsn, dsn):
    with restore_dump(server_dsn, dsn, "--exclude-table=hot") as restored_dsn:
        run = pgoptics.connect(restored_dsn).get_run("points")
        for table in ("cold", "unmarked"):
            assert (
                fetch_scalar(restored_dsn, t"SELECT count(*) FROM optics.assign({table}, ST_Point(0, 0, 27700))") == 1
            )
            run.publish(table, cut=50)
            assert fetch_scalar(restored_dsn, t"SELECT max(stable_id) FROM {table:i}") == 2
        execute_query(restored_dsn, "CREATE TABLE hot AS TABLE cold")
        for table in ("hot", "replaced"):
            with pytest.raises(InputError, match="was not created by publishing"):
                run.publish(table, cut=50)


def test_dump_of_optics_schema_keeps_records(server_dsn, dsn):
    with restore_dump(server_dsn, dsn, "--schema=optics") as restored_dsn:
        create_blob_table(restored_dsn, "points")
        pgoptics.connect(restored_dsn).run("points", eps=100, into="cold", cut=50)
        assert fetch_scalar(restored_dsn, "SELECT min(stable_id) FROM cold") == 3  # retired ids are not used again
