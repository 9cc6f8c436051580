"""Migrating the partitions of format 1, which has one per run, on a server with a small lock table."""

import psycopg
import pytest

import pgoptics
from pgoptics.embedded.server import install_binaries
from pgoptics.store.migration import render_revisions
from support.processes import start_command, wait_until
from support.queries import execute_query, fetch_scalar, is_waiting_for_lock, list_orphaned_tables
from support.servers import create_temporary_database, start_temporary_server

pytestmark = [pytest.mark.database, pytest.mark.slow]

ORDERING_DIGEST = """
SELECT count(*), sum(hashtextextended((run_id, position, point_id)::text, 0))
FROM optics.ordering
WHERE run_id IN (SELECT id FROM optics.run WHERE state = 'done')
"""


@pytest.fixture(scope="module")
def instance():
    with start_temporary_server(install_binaries(), max_connections="20", autovacuum="off") as instance:
        yield instance


@pytest.fixture
def dsn(instance):
    with create_temporary_database(instance.url) as database_dsn:
        execute_query(database_dsn, f"CREATE EXTENSION postgis; CREATE SCHEMA optics; {render_revisions(None, '0001')}")
        yield database_dsn


@pytest.fixture
def connection(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


def insert_run(connection, state="done", row_count=3):
    statement = t"""
    INSERT INTO optics.run (name, state, n_points, eps, started_at, finished_at)
    VALUES ('old', {state}, {row_count}, 10, now(), now())
    RETURNING id
    """
    return fetch_scalar(connection, statement)


def create_format_1_table(connection, table, run_id, positions):
    """Create and fill a table with the statements of release 0.1.0."""
    connection.execute(t"""
    CREATE TABLE optics.{table:i} (
        LIKE optics.ordering INCLUDING DEFAULTS,
        CHECK (run_id = {run_id:l} AND position >= {positions.start:l} AND position < {positions.stop:l})
    );
    INSERT INTO optics.{table:i} (run_id, position, point_id, reachability, core_distance, border_distance)
    SELECT {run_id:l}, position, position + {run_id:l}, 1, 1, 1
    FROM generate_series({positions.start:l}, {positions.stop - 1:l}) AS position;
    CREATE INDEX ON optics.{table:i} USING brin (position)
    """)


def create_format_1_run(connection, *, state="done", row_count=3, part_count=1):
    """Store a run, and return its id. Only a done run's table is attached."""
    run_id = insert_run(connection, state, row_count)
    table = f"ordering_{run_id}"
    if part_count == 1:
        create_format_1_table(connection, table, run_id, range(row_count))
    else:
        connection.execute(t"CREATE TABLE optics.{table:i} (LIKE optics.ordering) PARTITION BY RANGE (position)")
        for index in range(part_count):
            part, positions = (
                f"{table}_{index}",
                range(row_count * index // part_count, row_count * (index + 1) // part_count),
            )
            create_format_1_table(connection, part, run_id, positions)
            connection.execute(t"""
            ALTER TABLE optics.{table:i} ATTACH PARTITION optics.{part:i}
            FOR VALUES FROM ({positions.start:l}) TO ({positions.stop:l})
            """)
    if state == "done":
        connection.execute(t"ALTER TABLE optics.ordering ATTACH PARTITION optics.{table:i} FOR VALUES IN ({run_id:l})")
    return run_id


def drop_format_1_run(connection, run_id):
    connection.execute(
        t"DELETE FROM optics.run WHERE id = {run_id:l}; INSERT INTO optics._dropped_run SELECT {run_id:l}"
    )


def list_ordering_tables(connection):
    query = """
    SELECT relname::text
    FROM pg_class
    WHERE relnamespace = 'optics'::regnamespace AND relkind IN ('r', 'p') AND relname ~ '^(_merged_)?ordering_'
    """
    return {name for (name,) in connection.execute(query)}


def test_migration_adopts_only_tables_of_format_1(dsn, connection):
    small_id, viewed_id, dropped_id, detaching_id = (create_format_1_run(connection) for _ in range(4))
    create_format_1_run(connection, row_count=4, part_count=2)
    large_id = create_format_1_run(connection, row_count=10_000, part_count=2)
    create_format_1_run(connection, state="failed")
    create_format_1_run(connection, state="queued", row_count=4, part_count=2)
    drop_format_1_run(connection, dropped_id)
    drop_format_1_run(connection, detaching_id)
    with psycopg.connect(dsn) as reader:
        reader.execute("SELECT FROM optics.ordering")
        connection.execute("SET statement_timeout = '200ms'")
        with pytest.raises(psycopg.errors.QueryCanceled):
            connection.execute(
                f"ALTER TABLE optics.ordering DETACH PARTITION optics.ordering_{detaching_id} CONCURRENTLY"
            )
        connection.execute("RESET statement_timeout")
    assert fetch_scalar(connection, "SELECT count(*) FROM pg_inherits WHERE inhdetachpending") == 1
    connection.execute(f"CREATE VIEW partition_view AS TABLE optics.ordering_{viewed_id}")
    user_tables = {"ordering_20270106", f"ordering_{small_id}_2027", f"ordering_{insert_run(connection, 'failed')}"}
    for table in user_tables:
        connection.execute(f"CREATE TABLE optics.{table} (LIKE optics.ordering_{small_id} INCLUDING ALL)")
    expected_digest = execute_query(connection, ORDERING_DIGEST)

    database = pgoptics.connect(dsn)
    with psycopg.connect(dsn, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        database.migrate()
        assert execute_query(reader, ORDERING_DIGEST) == expected_digest
    assert database.prune(100) == []
    assert execute_query(connection, ORDERING_DIGEST) == expected_digest
    assert fetch_scalar(connection, "SELECT count(*) FROM partition_view") == 3
    kept_tables = {f"ordering_{suffix}" for suffix in (viewed_id, large_id, f"{large_id}_0", f"{large_id}_1")}
    assert list_ordering_tables(connection) == user_tables | kept_tables


def test_killed_migration_of_many_runs_resumes(dsn, connection):
    large_id = create_format_1_run(connection, row_count=10_000)
    run_ids = [create_format_1_run(connection) for _ in range(700)]
    expected_digest = execute_query(connection, ORDERING_DIGEST)

    # The first lock stops the migration during its second merge, and the second during its final transaction.
    for locked_table in (f"ordering_{run_ids[150]}", "publication"):
        with psycopg.connect(dsn) as blocker:
            blocker.execute(t"LOCK TABLE optics.{locked_table:i} IN SHARE UPDATE EXCLUSIVE MODE")
            with start_command(dsn, "migrate"):
                wait_until(lambda: is_waiting_for_lock(dsn), 60)
        assert execute_query(connection, ORDERING_DIGEST) == expected_digest
        assert fetch_scalar(connection, "SELECT version_num FROM optics.alembic_version") == "0001"

    database = pgoptics.connect(dsn)
    database.migrate()
    assert database.prune(1000) == []
    assert execute_query(connection, ORDERING_DIGEST) == expected_digest
    assert list_ordering_tables(connection) == {f"ordering_{large_id}"}
    assert database.prune(1) == [large_id, *run_ids[:-1]]
    assert list_orphaned_tables(connection) == []
