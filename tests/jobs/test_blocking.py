"""A run that is blocked, cancelled or suspended while it publishes."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.jobs import lease, runner
from pgoptics.progress import Reporter
from pgoptics.publishing import publish
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, is_waiting_for_lock
from support.reporters import StageCallbackReporter

BLOCKER_PATTERN = r"locked by pid {} \(role \w+, application 'editor'\)"


@pytest.fixture(scope="module", autouse=True)
def publication(db, trips_table):
    db.run("trips", 200, into="hot", cut=100)


@contextmanager
def hold_lock(dsn, statement="UPDATE hot_clusters SET size = 0"):
    """Yield the pid of a session that has executed `statement`, and roll it back afterwards."""
    with psycopg.connect(dsn, application_name="editor") as editor:
        editor.execute(statement)
        yield editor.info.backend_pid
        editor.rollback()


def run_on_half(database, name):
    return database.run("trips", 200, name=name, where="id <= 150", into="hot", cut=100)


def assert_previous_result(dsn):
    assert fetch_scalar(dsn, "SELECT count(*) FROM hot") == 300


def test_blocked_run_names_blocker_blocks_no_other_run_and_can_be_cancelled(dsn, db):
    reporter, notices = Reporter(), []
    reporter.notice = notices.append
    with ThreadPoolExecutor() as pool, hold_lock(dsn) as blocker_pid:
        future = pool.submit(run_on_half, pgoptics.connect(dsn, reporter=reporter), "waiting")
        wait_until(lambda: future.done() or any(f"locked by pid {blocker_pid} " in text for text in notices))
        db.run("trips", 200, name="unrelated", into="unrelated", cut=100, keep=1)

        timeout_dsn = make_conninfo(dsn, options="-c lock_timeout=5s")
        execute_query(timeout_dsn, "UPDATE optics.run SET heartbeat_at = '2000-01-01' WHERE name = 'waiting'")
        wait_until(lambda: fetch_scalar(dsn, "SELECT heartbeat_at > started_at FROM optics.run WHERE name = 'waiting'"))
        assert fetch_scalar(timeout_dsn, "SELECT optics.cancel(id) FROM optics.run WHERE name = 'waiting'")
        with pytest.raises(pgoptics.PgopticsError, match="was stopped: cancelled by"):
            future.result(timeout=30)
    assert_previous_result(dsn)


@pytest.mark.parametrize(
    "statement", ["UPDATE hot_clusters SET size = 0", "LOCK hot", "SELECT FROM hot_clusters FOR UPDATE"]
)
def test_sql_publish_times_out_and_names_blocker(dsn, statement):
    with hold_lock(dsn, statement) as blocker_pid:
        message = f"timed out after 0.2 s waiting to write hot, which is {BLOCKER_PATTERN.format(blocker_pid)}"
        with pytest.raises(psycopg.errors.LockNotAvailable, match=message):
            execute_query(dsn, "SET lock_timeout = 200; SELECT optics.publish(optics.latest('trips'), 'hot', 90)")


def test_prune_skips_run_that_is_being_published(dsn, db):
    older_run, _ = (db.run("trips", 200, name="pruned") for _ in range(2))
    with ThreadPoolExecutor() as pool, hold_lock(dsn, "SELECT FROM hot_clusters FOR UPDATE"):
        future = pool.submit(older_run.publish, "hot", cut=95)
        wait_until(lambda: is_waiting_for_lock(dsn))
        assert older_run.id not in db.prune(keep=1, name="pruned")
    assert future.result()["n_points"] == 300


def test_sql_publish_has_default_timeout_and_restores_setting(connection):
    with connection.transaction():
        connection.execute("SET LOCAL lock_timeout = 0; SELECT optics.publish(optics.latest('trips'), 'hot', 100)")
        assert execute_query(
            connection, "SELECT current_setting('lock_timeout'), optics._get_lock_timeout()::text"
        ) == [("0", "00:01:00")]


def test_job_that_times_out_is_retried_and_worker_exits_with_1(dsn, run_cli):
    run_id = fetch_scalar(dsn, "SELECT optics.submit('trips', 'retried', publish_into => 'hot')")
    with hold_lock(dsn) as blocker_pid:
        run_cli("worker", "--once", "--dsn", make_conninfo(dsn, options="-c lock_timeout=200"), status=1)
    state, error = fetch_status(dsn, "retried")
    assert state == "queued"
    assert f"locked by pid {blocker_pid} " in error
    execute_query(dsn, t"SELECT optics.cancel({run_id})")


@pytest.mark.slow
def test_interrupt_stops_publishing(dsn):
    with hold_lock(dsn), start_command(dsn, "run", "trips", "--name=interrupted", "--into=hot") as process:
        wait_until(lambda: is_waiting_for_lock(dsn))
        process.send_signal(signal.SIGINT)
        assert finish_command(process)[0] == 130
    assert fetch_status(dsn, "interrupted") == ("failed", "interrupted")
    assert_previous_result(dsn)


@pytest.mark.slow
def test_server_ends_transaction_of_suspended_run(dsn, db, tmp_path, monkeypatch):
    # The child process imports this module at start-up.
    (tmp_path / "sitecustomize.py").write_text(
        "from pgoptics.db import session_settings\n"
        "session_settings.IDLE_TRANSACTION_SETTINGS = {'idle_in_transaction_session_timeout': '2s'}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    arguments = ("run", "trips", "--name=suspended", "--where=id <= 150", "--into=hot")
    is_publishing = """
    SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pgoptics publish'
    """
    with psycopg.connect(dsn) as blocker:
        blocker.execute("LOCK hot IN SHARE MODE")
        with start_command(dsn, *arguments) as process:
            wait_until(lambda: is_waiting_for_lock(dsn))
            process.send_signal(signal.SIGSTOP)
            blocker.rollback()
            wait_until(lambda: not fetch_scalar(dsn, is_publishing), 30)
            db.run("trips", 200, into="hot", cut=100)
            process.send_signal(signal.SIGCONT)
            assert finish_command(process)[0] == 1
    assert fetch_status(dsn, "suspended")[0] == "failed"
    assert_previous_result(dsn)


def test_lease_lost_while_publishing_prevents_commit(dsn, db, monkeypatch):
    def publish_then_lose_lease(*arguments):
        result = publish.publish_clusters(*arguments)
        execute_query(
            dsn,
            """
            SELECT pg_terminate_backend(pid, 5000)
            FROM pg_stat_activity
            WHERE datname = current_database() AND application_name = 'pgoptics lease'
            """,
        )
        return result

    monkeypatch.setattr(runner, "publish_clusters", publish_then_lose_lease)
    with pytest.raises(pgoptics.DatabaseError):
        run_on_half(db, "fenced")
    assert_previous_result(dsn)


def test_idle_transaction_timeout_is_below_lease_timeout(connection):
    [timeout] = lease.IDLE_TRANSACTION_SETTINGS.values()
    assert fetch_scalar(connection, t"SELECT {timeout}::interval < {lease.LEASE_TIMEOUT}::interval")


def test_idle_session_timeout_breaks_neither_run_nor_worker(dsn):
    reporter = StageCallbackReporter("write", lambda: time.sleep(0.6))
    database = pgoptics.connect(make_conninfo(dsn, options="-c idle_session_timeout=500"), reporter=reporter)
    database.run("trips", name="idle", into="idle")
    execute_query(dsn, "SELECT optics.submit('trips', 'idle', publish_into => 'idle')")
    assert database.work(once=True) == {"done": 1, "failed": 0}
