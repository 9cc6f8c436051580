"""A run reads its source as of one instant, whatever other sessions do."""

import threading

import psycopg
import pytest

import pgoptics
from pgoptics.jobs.worker import is_transient
from pgoptics.model.options import RunOptions
from pgoptics.model.run_record import Stage
from pgoptics.progress import Reporter
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.introspection import open_source
from pgoptics.source.snapshot import MAX_CONNECTIONS, SnapshotConnectionPool
from support.components import require_postgres_15
from support.queries import execute_query, fetch_scalar
from support.runs import compute_ordering_digest
from support.servers import start_temporary_server
from support.tables import create_point_table, create_skewed_table


class ReadStageReporter(Reporter):
    """Calls `on_read` after planning, when the snapshot exists and no row has been fetched."""

    def __init__(self, on_read):
        self.on_read = on_read

    def stage(self, name, total=None):
        if name == Stage.READ:
            self.on_read()


@pytest.mark.slow
def test_concurrent_writes_are_not_visible(db, dsn, connection):
    table = create_skewed_table(connection, "busy", 60_000)
    expected = compute_ordering_digest(connection, db.run(table, 300))
    has_written, should_stop = threading.Event(), threading.Event()

    def write_until_stopped():
        with psycopg.connect(dsn, autocommit=True) as writer_connection:
            iteration = 0
            while not should_stop.is_set():
                writer_connection.execute(f"""
                UPDATE busy SET geom = ST_Translate(geom, 9e4, 9e4) WHERE id % 100 = {iteration % 100};
                DELETE FROM busy WHERE id = {iteration + 1};
                INSERT INTO busy SELECT -{iteration + 1}, geom FROM busy LIMIT 1
                """)
                iteration += 1
                has_written.set()

    def start_writer():
        writer.start()
        assert has_written.wait(60)

    writer = threading.Thread(target=write_until_stopped)
    try:
        run = pgoptics.connect(dsn, reporter=ReadStageReporter(start_writer)).run(table, 300, tiles=12, workers=2)
    finally:
        should_stop.set()
        writer.join()
    assert compute_ordering_digest(connection, run) == expected
    assert compute_ordering_digest(connection, db.run(table, 300)) != expected


@pytest.mark.parametrize("source", ["partitioned", "partitioned_view"])
def test_partition_attached_during_run_is_never_partly_read(dsn, connection, source):
    connection.execute("""
    DROP TABLE IF EXISTS partitioned, late CASCADE;
    CREATE TABLE partitioned (id int, geom geometry(Point, 27700)) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF partitioned FOR VALUES FROM (0) TO (100);
    CREATE TABLE late AS
    SELECT n AS id, ST_Point(n, 0, 27700)::geometry(Point, 27700) AS geom
    FROM generate_series(100, 199) AS n;
    INSERT INTO partitioned SELECT id - 100, geom FROM late;
    CREATE VIEW partitioned_view AS TABLE partitioned
    """)

    def attach_partition():
        connection.execute("ALTER TABLE partitioned ATTACH PARTITION late FOR VALUES FROM (100) TO (200)")

    db = pgoptics.connect(dsn, reporter=ReadStageReporter(attach_partition))
    if source == "partitioned":
        assert db.run(source, key="id").record.n_points == 100
    else:
        with pytest.raises(pgoptics.DatabaseError, match="partition was attached"):
            db.run(source, key="id")


def test_pool_shares_snapshot_across_bounded_connections(db, connection):
    table = create_point_table(connection, [0, 1, 2])
    task_count = 2 * MAX_CONNECTIONS

    def count_rows(pooled_connection, _):
        return fetch_scalar(pooled_connection, t"SELECT count(*) FROM {table:i}, pg_sleep(0.1)")

    with open_source(db.server, RunOptions(table), ThreadPool(task_count)) as (_, connections):
        connection.execute(t"DELETE FROM {table:i}")
        assert connections.map_tasks(count_rows, range(task_count)) == [3] * task_count
        assert 1 < connections.connection_count <= MAX_CONNECTIONS


@pytest.mark.parametrize("task_count", [2, 2 * MAX_CONNECTIONS])
def test_failed_task_interrupts_other_queries(db, connection, task_count):
    def fail_or_block(pooled_connection, index):
        pooled_connection.execute(
            "SELECT 1 / (random() * 0)::int FROM pg_sleep(0.3)" if index == 0 else "SELECT pg_sleep(600)"
        )

    options = RunOptions(create_point_table(connection, [0]))
    with (
        pytest.raises(pgoptics.InputError, match="division by zero"),
        open_source(db.server, options, ThreadPool(task_count)) as (_, connections),
    ):
        connections.map_tasks(fail_or_block, range(task_count))


def terminate_snapshot_connection(target):
    query = """
    SELECT count(pg_terminate_backend(pid, 10000))
    FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'pgoptics snapshot'
    """
    assert fetch_scalar(target, query) == 1


@pytest.fixture
def terminate_before_import(monkeypatch):
    """Return a function that makes later runs on a database lose their snapshot between its export and its import."""

    def patch_connection_pool(dsn):
        def create_pool(*arguments):
            terminate_snapshot_connection(dsn)
            return SnapshotConnectionPool(*arguments)

        monkeypatch.setattr("pgoptics.source.introspection.SnapshotConnectionPool", create_pool)

    return patch_connection_pool


def test_snapshot_lost_during_planning_is_retried(db, dsn, connection, terminate_before_import):
    table = create_point_table(connection, [0, 1, 2])
    terminate_before_import(dsn)
    with pytest.raises(pgoptics.DatabaseError, match="holds the run's snapshot was lost"):
        db.run(table)
    run_id = fetch_scalar(connection, t"SELECT optics.submit({table})")
    db.work(once=True)
    query = t"SELECT state, attempts, retry_at IS NOT NULL FROM optics.run WHERE id = {run_id}"
    assert execute_query(connection, query) == [("queued", 1, True)]


@pytest.mark.database
def test_snapshot_lost_on_postgres_15_is_transient(terminate_before_import):
    with start_temporary_server(require_postgres_15()) as instance:
        execute_query(instance.url, "CREATE TABLE numbers AS SELECT 1 AS id")
        terminate_before_import(instance.url)
        with pytest.raises(pgoptics.DatabaseError, match="holds the run's snapshot was lost") as error:
            pgoptics.connect(instance.url).estimate("numbers", key="id", columns="id")
    assert is_transient(error.value)


def test_snapshot_lost_while_reading_is_transient(dsn, connection):
    db = pgoptics.connect(dsn, reporter=ReadStageReporter(lambda: terminate_snapshot_connection(dsn)))
    with pytest.raises(pgoptics.DatabaseError) as error:
        db.run(create_point_table(connection, [0, 1, 2]))
    assert is_transient(error.value)
