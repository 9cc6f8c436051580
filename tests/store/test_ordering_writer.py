"""Staging and attaching orderings: the choice of table, the fencing of attempts, and the privileges of a writer."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.processes import start_command, wait_until
from support.queries import execute_query, fetch_scalar, is_waiting_for_lock, list_orphaned_tables
from support.reporters import StageCallbackReporter
from support.runs import compute_ordering_digest
from support.servers import create_temporary_database, start_temporary_server
from support.tables import create_blob_table

DEDICATED_ROW_COUNT = 10_000
LEAF_COUNT_QUERY = "SELECT count(*) FROM pg_partition_tree('optics.ordering') WHERE isleaf"


@pytest.fixture(scope="module", autouse=True)
def source_tables(dsn):
    create_blob_table(dsn, "small")
    create_blob_table(dsn, "large", DEDICATED_ROW_COUNT)


@pytest.fixture(autouse=True)
def delete_runs(db, connection):
    yield
    connection.execute("DELETE FROM optics.publication; DELETE FROM optics.run")
    db.prune(1)
    assert list_orphaned_tables(connection) == []


def start_attempt(connection, run_id=None):
    """Insert a running run, or start another attempt of `run_id`. Return its id and start time."""
    if run_id is None:
        statement = t"INSERT INTO optics.run (name, state, started_at) VALUES ({uuid.uuid4().hex}, 'running', now())"
    else:
        statement = t"UPDATE optics.run SET started_at = now() WHERE id = {run_id}"
    return connection.execute(t"{statement:q} RETURNING id, started_at").fetchone()


def stage_rows(connection, attempt, row_count, point_id=0):
    """Stage an ordering whose rows all have the key `point_id`."""
    run_id, started_at = attempt
    with connection.transaction():
        table = fetch_scalar(
            connection, t"SELECT optics._create_staging_table({run_id}, {started_at}, int8range(0, {row_count}))"
        )
        connection.execute(t"""
        INSERT INTO optics.{table:i} (position, point_id, reachability, core_distance, border_distance)
        SELECT generate_series(0, {row_count} - 1), {point_id}, 1, 1, 1
        """)
        connection.execute(t"SELECT optics._finish_staging_table({run_id}, {table}, {row_count})")


def attach_rows(connection, attempt, row_count):
    connection.execute(t"SELECT optics._attach_ordering({attempt[0]}, {attempt[1]}, {row_count})")


def count_rows_by_key(connection, run_id):
    query = t"SELECT point_id, count(*) FROM optics.ordering WHERE run_id = {run_id} GROUP BY 1"
    return dict(connection.execute(query).fetchall())


def is_dedicated(connection, run_id):
    return fetch_scalar(connection, t"SELECT DISTINCT is_dedicated FROM optics.ordering WHERE run_id = {run_id}")


def test_small_runs_add_no_table_and_no_lock(db, dsn, connection):
    def count_cut_locks():
        with psycopg.connect(dsn) as reader:
            assert fetch_scalar(reader, "SELECT count(*) FROM optics.dbscan(optics.latest('small'), 50)") == 300
            return fetch_scalar(reader, "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()")

    db.run("small", 100)
    lock_count = count_cut_locks()
    for _ in range(3):
        db.run("small", 100)
    assert count_cut_locks() == lock_count
    assert fetch_scalar(connection, LEAF_COUNT_QUERY) == 1
    assert fetch_scalar(connection, "SELECT count(*) FROM optics._ordering_table") == 0


def test_runs_beyond_table_limit_are_shared_and_equal(db, connection, monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.output.MIN_PART_ROWS", 100)
    dedicated_run = db.run("large", 5, workers=2)
    table_limit = fetch_scalar(connection, t"SELECT optics._get_dedicated_table_limit({DEDICATED_ROW_COUNT})")
    for _ in range(table_limit - 2):
        attempt = start_attempt(connection)
        stage_rows(connection, attempt, DEDICATED_ROW_COUNT)
        attach_rows(connection, attempt, DEDICATED_ROW_COUNT)
    connection.execute("UPDATE optics.run SET state = 'done'")
    shared_run = db.run("large", 5, workers=2)
    assert fetch_scalar(connection, LEAF_COUNT_QUERY) == table_limit + 1
    assert (is_dedicated(connection, dedicated_run.id), is_dedicated(connection, shared_run.id)) == (True, False)
    assert compute_ordering_digest(connection, shared_run) == compute_ordering_digest(connection, dedicated_run)


def test_large_shared_ordering_is_analyzed(connection):
    first_attempt = start_attempt(connection)
    stage_rows(connection, first_attempt, DEDICATED_ROW_COUNT)
    attach_rows(connection, first_attempt, DEDICATED_ROW_COUNT)
    retry = start_attempt(connection, first_attempt[0])  # the earlier partition makes it use the shared table
    stage_rows(connection, retry, 100_000)
    attach_rows(connection, retry, 100_000)
    query = t"EXPLAIN (FORMAT json) SELECT FROM optics.ordering WHERE run_id = {retry[0]:l}"
    [plan] = fetch_scalar(connection, query)
    assert plan["Plan"]["Plan Rows"] > 90_000


def test_attach_scans_no_dedicated_table(connection):
    attempt = start_attempt(connection)
    stage_rows(connection, attempt, DEDICATED_ROW_COUNT)
    messages = []
    with psycopg.connect(connection.info.dsn, password=connection.info.password) as writer:
        writer.add_notice_handler(lambda diagnostic: messages.append(diagnostic.message_primary))
        writer.execute("SET client_min_messages = debug1")
        attach_rows(writer, attempt, DEDICATED_ROW_COUNT)
    assert any("is implied by existing constraints" in message for message in messages)


@pytest.mark.parametrize("row_count", [10, DEDICATED_ROW_COUNT])
def test_ended_attempt_cannot_attach_or_block_retry(dsn, connection, row_count):
    first_attempt = start_attempt(connection)
    run_id = first_attempt[0]
    stage_rows(connection, first_attempt, row_count, point_id=1)
    with psycopg.connect(dsn) as suspended_writer:
        suspended_writer.execute("SELECT")  # begins a transaction, which stays open during the retry
        stage_rows(suspended_writer, first_attempt, row_count, point_id=1)
        retry = start_attempt(connection, run_id)
        stage_rows(connection, retry, row_count, point_id=2)
        with pytest.raises(psycopg.Error, match=f"run {run_id} was stopped"):
            attach_rows(connection, first_attempt, row_count)
        attach_rows(connection, retry, row_count)
    with pytest.raises(psycopg.Error, match=f"run {run_id} was stopped"):
        stage_rows(connection, first_attempt, row_count)
    connection.execute("UPDATE optics.run SET state = 'done'")
    pgoptics.connect(dsn).prune(1)
    assert count_rows_by_key(connection, run_id) == {2: row_count}
    assert fetch_scalar(connection, "SELECT count(*) FROM optics._ordering_table") == is_dedicated(connection, run_id)


@pytest.mark.parametrize("row_count", [10, DEDICATED_ROW_COUNT])
def test_retry_replaces_attached_ordering_during_read(dsn, connection, row_count):
    run_id = None
    with psycopg.connect(dsn) as reader:
        reader.execute("SELECT count(*) FROM optics.ordering")
        for point_id in (1, 2):
            attempt = start_attempt(connection, run_id)
            run_id = attempt[0]
            stage_rows(connection, attempt, row_count, point_id)
            attach_rows(connection, attempt, row_count)
            assert count_rows_by_key(connection, run_id) == {point_id: row_count}


def test_attach_rejects_missing_part(connection):
    attempt = start_attempt(connection)
    stage_rows(connection, attempt, 10)
    with pytest.raises(psycopg.DataError, match="do not cover its 20 positions"):
        attach_rows(connection, attempt, 20)


@pytest.mark.parametrize("table", ["small", "large"])
def test_failure_after_attach_leaves_no_output(dsn, table):
    def fail_run():
        assert list_orphaned_tables(dsn) != []
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        pgoptics.connect(dsn, reporter=StageCallbackReporter("publish", fail_run)).run(table, 5)
    assert list_orphaned_tables(dsn) == []


@pytest.mark.slow
def test_death_after_attach_is_cleaned_up_by_next_run(dsn, db):
    with start_command(dsn, "run", "large", "--eps", 5, pause_stage="publish"):
        assert list_orphaned_tables(dsn) != []
    wait_until(lambda: db.runs("large")[-1].state == "died")
    db.run("small", 100)
    assert list_orphaned_tables(dsn) == []


@pytest.mark.slow
def test_blocked_publish_does_not_block_attach(dsn, db):
    db.run("large", 5, into="hot", cut=3)
    with psycopg.connect(dsn) as blocker, ThreadPoolExecutor() as pool:
        blocker.execute("LOCK TABLE hot_clusters")
        blocked_run = pool.submit(db.run, "large", 5, into="hot", cut=4)
        wait_until(lambda: is_waiting_for_lock(dsn))
        short_timeout_dsn = make_conninfo(dsn, options="-c lock_timeout=1s")
        assert is_dedicated(blocker, pgoptics.connect(short_timeout_dsn).run("large", 5, name="unrelated").id)
        blocker.rollback()
        blocked_run.result()


@pytest.fixture(scope="module")
def instance():
    with start_temporary_server(install_binaries(), wal_level="minimal", max_wal_senders="0") as instance:
        create_blob_table(instance.url, "points", 5 * DEDICATED_ROW_COUNT)
        execute_query(instance.url, "CREATE ROLE writer LOGIN; GRANT SELECT ON points TO writer")
        pgoptics.connect(instance.url).migrate(grant_write="writer")
        execute_query(instance.url, "VACUUM FREEZE points")  # setting its hint bits would write WAL during a run
        yield instance


def test_dedicated_table_is_frozen_without_wal(instance):
    start_lsn = fetch_scalar(instance.url, "SELECT pg_current_wal_insert_lsn()")
    run_id = pgoptics.connect(make_conninfo(instance.url, user="writer")).run("points", 2).id
    wal_bytes = fetch_scalar(instance.url, t"SELECT pg_current_wal_insert_lsn() - {start_lsn}::pg_lsn")
    query = t"""
    SELECT pg_relation_size(oid), relallvisible::float8 / relpages
    FROM pg_class
    JOIN optics._ordering_table ON table_name = relname
    WHERE run_id = {run_id}
    """
    [(table_bytes, visible_fraction)] = execute_query(instance.url, query)
    assert visible_fraction > 0.75  # COPY leaves empty pages at the end
    assert wal_bytes < table_bytes / 4


def test_dump_of_schema_restores_storage(instance):
    original = pgoptics.connect(instance.url)
    run_ids = [original.run("points", 2, name="dumped", where=f"id <= {count}").id for count in (10_000, 10_000, 100)]
    execute_query(instance.url, t"SELECT optics._drop_run({run_ids.pop(0)})")  # its table awaits reclaiming
    dump_path = instance.directory / "dump"
    instance.run_program("pg_dump", "-Fc", "-Z0", "-n", "optics", "-d", instance.url, "-f", dump_path)
    with create_temporary_database(instance.url) as restored_dsn:
        execute_query(restored_dsn, "CREATE EXTENSION postgis")
        instance.run_program("pg_restore", "--exit-on-error", "-d", restored_dsn, dump_path)
        create_blob_table(restored_dsn, "points", DEDICATED_ROW_COUNT)
        restored = pgoptics.connect(restored_dsn)
        assert is_dedicated(restored_dsn, restored.run("points", 2, name="dumped").id)
        for run_id in run_ids:
            assert compute_ordering_digest(restored_dsn, run_id) == compute_ordering_digest(instance.url, run_id)
        assert restored.prune(1, "dumped") == run_ids
        assert list_orphaned_tables(restored_dsn) == []
