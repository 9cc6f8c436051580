"""The restrictions and topologies of managed databases, on PostgreSQL 15 and 18."""

import os
import subprocess
import time

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from pgoptics.progress import Reporter
from support.components import require_binary, require_postgres_15
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, list_orphaned_tables
from support.reporters import StageCallbackReporter
from support.servers import create_temporary_database, start_replica, start_temporary_server
from support.tables import create_blob_table

pytestmark = [pytest.mark.database, pytest.mark.slow]

ROW_COUNT = 20_000
TILED_OPTIONS = frozendict(eps="3m", tiles=4)


@pytest.fixture(scope="module", params=[15, 18])
def instance(request):
    """A server with PostGIS off the search path, and a non-superuser `app` with short timeouts and strict defaults."""
    major_version = request.param
    with start_temporary_server(require_postgres_15() if major_version == 15 else install_binaries()) as instance:
        assert fetch_scalar(instance.url, "SELECT current_setting('server_version_num')::int / 10000") == major_version
        execute_query(
            instance.url, "DROP EXTENSION postgis; CREATE SCHEMA extensions; CREATE EXTENSION postgis SCHEMA extensions"
        )
        create_blob_table(make_conninfo(instance.url, options="-c search_path=public,extensions"), "trips", ROW_COUNT)
        execute_query(
            instance.url,
            """
            CREATE TABLE partitioned (LIKE trips INCLUDING ALL) PARTITION BY HASH (id);
            CREATE TABLE partition_0 PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE partition_1 PARTITION OF partitioned FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO partitioned TABLE trips;
            CREATE MATERIALIZED VIEW materialized_view AS TABLE trips;
            CREATE INDEX ON materialized_view USING gist (geom);
            CREATE ROLE app LOGIN;
            GRANT CREATE ON DATABASE postgres TO app;
            GRANT USAGE ON SCHEMA extensions TO app;
            GRANT CREATE ON SCHEMA public TO app;
            GRANT SELECT ON trips, partitioned, materialized_view TO app;
            ALTER ROLE app SET statement_timeout = '1s';
            ALTER ROLE app SET idle_in_transaction_session_timeout = '500ms';
            ALTER ROLE app SET default_transaction_isolation = 'serializable'
            """,
        )
        if major_version == 18:
            execute_query(instance.url, "ALTER ROLE app SET transaction_timeout = '1s'")
        pgoptics.connect(get_app_dsn(instance.url)).run("trips", "3m", name="reference")
        yield instance


def get_app_dsn(dsn):
    return make_conninfo(dsn, user="app")


def assert_ordering_equals_reference(dsn, name):
    def fetch_rows(run_name):
        query = t"""
        SELECT point_id, reachability, core_distance
        FROM optics.ordering
        WHERE run_id = optics.latest({run_name})
        ORDER BY position
        """
        return execute_query(dsn, query)

    rows = fetch_rows(name)
    assert len(rows) == ROW_COUNT
    assert rows == fetch_rows("reference")


@pytest.mark.parametrize("source", ["trips", "partitioned", "materialized_view"])
def test_relation_types_are_ordered_and_published(instance, source):
    into = f"{source}_labels"
    run = pgoptics.connect(get_app_dsn(instance.url)).run(source, key="id", into=into, cut="2m", **TILED_OPTIONS)
    assert run.record.n_tiles > 1
    assert_ordering_equals_reference(instance.url, source)
    assert fetch_scalar(instance.url, t"SELECT count(geom) FROM {into:i}") == ROW_COUNT


def test_run_overrides_role_timeouts_and_names_connections(instance):
    application_names = set()

    class SlowReporter(Reporter):
        def stage(self, name, total=None):
            if name == "read":
                time.sleep(1.2)
            query = "SELECT application_name FROM pg_stat_activity WHERE usename = 'app'"
            application_names.update(execute_query(instance.url, query))

    database = pgoptics.connect(get_app_dsn(instance.url), reporter=SlowReporter())
    database.run("trips", "3m", name="slow", where="(SELECT pg_sleep(1.1) IS NOT NULL)", workers=1)
    assert_ordering_equals_reference(instance.url, "slow")
    assert len(application_names) > 2
    assert all(name.startswith("pgoptics ") for (name,) in application_names)


def test_source_dsn_reads_from_streaming_replica(instance):
    replica_reader_pids = []

    def record_replica_readers():
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'pgoptics read'"
        replica_reader_pids.extend(execute_query(replica.url, query))

    reporter = StageCallbackReporter("read", record_replica_readers)
    database = pgoptics.connect(get_app_dsn(instance.url), reporter=reporter)
    with start_replica(instance) as replica:
        replica_dsn = get_app_dsn(replica.url)
        source_dsn = make_conninfo(replica_dsn, password="s3cret")
        run = database.run("trips", name="replica", source_dsn=source_dsn, into="replica", cut="2m", **TILED_OPTIONS)
        assert replica_reader_pids
        assert run.record.n_tiles > 1
        assert_ordering_equals_reference(instance.url, "replica")
        assert fetch_scalar(instance.url, "SELECT count(*) FROM optics.run WHERE run::text LIKE '%s3cret%'") == 0
        wait_until(lambda: pgoptics.connect(replica_dsn).check("replica", "1h").problem is None)


def test_data_age_includes_replica_lag(instance):
    def measure_lag_seconds():
        database = pgoptics.connect(get_app_dsn(instance.url))
        record = database.run("trips", "3m", name="lag", source_dsn=get_app_dsn(replica.url)).record
        return (record.started_at - record.snapshot_at).total_seconds()

    with start_replica(instance) as replica:
        assert measure_lag_seconds() <= 0
        execute_query(replica.url, "SELECT pg_wal_replay_pause()")
        wait_until(lambda: fetch_scalar(replica.url, "SELECT pg_get_wal_replay_pause_state()") == "paused")
        time.sleep(1)
        assert 1 <= measure_lag_seconds() < 120
        assert "stale" in pgoptics.connect(instance.url).check("lag", "1s").problem

        # A replica that is disconnected from its primary lags even when it has replayed all WAL that it received.
        execute_query(replica.url, "ALTER SYSTEM SET primary_conninfo = ''")
        execute_query(replica.url, "SELECT pg_reload_conf(), pg_wal_replay_resume()")
        wait_until(lambda: not execute_query(replica.url, "SELECT pid FROM pg_stat_wal_receiver"))
        # The last WAL record may be incomplete, so the replay LSN need never reach the receive LSN.
        waiting_for_wal = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'RecoveryRetrieveRetryInterval'"
        wait_until(lambda: execute_query(replica.url, waiting_for_wal))
        time.sleep(1)
        assert 1 <= measure_lag_seconds() < 120


@pytest.fixture
def pooled_dsn(instance):
    """The DSN of a PgBouncer in transaction mode, which assigns its server connections round-robin."""
    pgbouncer_path = require_binary("pgbouncer")
    directory = instance.directory
    (directory / "users.txt").write_text('"app" ""\n')
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\npostgres = host={instance.socket_directory} port=5432\n"
        f"[pgbouncer]\nlisten_addr =\nlisten_port = 6432\nunix_socket_dir = {directory}\n"
        f"auth_type = trust\nauth_file = {directory}/users.txt\n"
        "pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 6\nquery_wait_timeout = 20\n"
    )
    user_id = directory.stat().st_uid if os.geteuid() == 0 else None
    with subprocess.Popen([pgbouncer_path, "-q", directory / "pgbouncer.ini"], user=user_id) as pgbouncer:
        try:
            wait_until((directory / ".s.PGSQL.6432").exists, 20)
            yield make_conninfo(get_app_dsn(instance.url), port=6432)
        finally:
            pgbouncer.terminate()


def test_commands_through_pgbouncer_in_transaction_mode(instance, pooled_dsn):
    database = pgoptics.connect(pooled_dsn)
    database.migrate()
    with (
        start_command(pooled_dsn, "run", "trips", "--name", "pooled", pause_stage="walk"),
        pytest.raises(pgoptics.AlreadyRunning),
    ):
        database.run("trips", name="pooled")
    wait_until(lambda: fetch_status(pooled_dsn, "pooled")[0] == "died")
    database.run("trips", name="pooled", workers=2, **TILED_OPTIONS)
    execute_query(
        pooled_dsn, "SELECT optics.submit('trips', 'pooled', '3m', publish_into => 'pooled', cut => '2m', keep => 1)"
    )
    assert database.work(once=True, tiles=4, workers=2) == {"done": 1, "failed": 0}
    assert_ordering_equals_reference(instance.url, "pooled")
    assert len(database.runs("pooled")) == 1
    assert list_orphaned_tables(instance.url) == []
    assert fetch_scalar(instance.url, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'") == 0
    with psycopg.connect(pooled_dsn, autocommit=True, prepare_threshold=None) as next_client:
        assert {fetch_scalar(next_client, "SHOW statement_timeout") for _ in range(6)} == {"1s"}


def test_dump_and_restore_preserve_runs_queue_and_publication(instance):
    app_dsn = get_app_dsn(instance.url)
    original = pgoptics.connect(app_dsn)
    original.run("trips", "3m", name="dumped", into="dumped", cut="2m")
    execute_query(app_dsn, "SELECT optics.submit('trips', 'dumped', '3m', publish_into => 'dumped', cut => '2m')")
    labels_query = "SELECT id, stable_id FROM dumped ORDER BY id"
    dump_path = instance.directory / "dump"
    with create_temporary_database(instance.url) as restored_dsn:
        with start_command(app_dsn, "run", "trips", "--name", "concurrent", pause_stage="publish") as process:
            instance.run_program("pg_dump", "-Fc", "-Z0", "-d", instance.url, "-f", dump_path)
            assert finish_command(process)[0] == 0
        instance.run_program("pg_restore", "--exit-on-error", "-d", restored_dsn, dump_path)

        assert_ordering_equals_reference(restored_dsn, "dumped")
        assert fetch_status(restored_dsn, "concurrent")[0] == "died"
        restored = pgoptics.connect(get_app_dsn(restored_dsn))
        assert restored.work(once=True) == {"done": 1, "failed": 0}
        assert execute_query(restored_dsn, labels_query) == execute_query(instance.url, labels_query)
        assert restored.prune(1, "dumped") == [original.get_run("dumped").id]
        assert list_orphaned_tables(restored_dsn) == []
        restored.migrate()
    assert original.work(once=True)["done"] == 1
