"""The heartbeat, and cancelling a run from SQL or through its token."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import pgoptics
from pgoptics.jobs import heartbeat, runner
from support.processes import wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, is_waiting_for_lock, list_orphaned_tables
from support.reporters import StageCallbackReporter

pytestmark = pytest.mark.usefixtures("trips_table")


def cancel_run(dsn, name):
    assert fetch_scalar(dsn, t"SELECT optics.cancel(id) FROM optics.run WHERE name = {name}")


def test_heartbeat_is_renewed_until_cancel(dsn, db):
    def cancel_after_renewal():
        execute_query(dsn, "UPDATE optics.run SET heartbeat_at = now() - interval '1 hour' WHERE name = 'renewed'")
        is_renewed = "SELECT heartbeat_at > started_at FROM optics.run WHERE name = 'renewed'"
        wait_until(lambda: fetch_scalar(dsn, is_renewed), 30)
        cancel_run(dsn, "renewed")

    reporter = StageCallbackReporter("write", cancel_after_renewal)
    with pytest.raises(pgoptics.PgopticsError, match="cancelled by"):
        pgoptics.connect(dsn, reporter=reporter).run("trips", name="renewed")
    [record] = db.runs("renewed")
    assert record.state == "failed"
    assert not fetch_scalar(dsn, t"SELECT optics.cancel({record.id})")
    assert list_orphaned_tables(dsn) == []
    with pytest.raises(pgoptics.InputError, match="failed: cancelled"):
        db.get_run(record.id)


def test_cancel_interrupts_query_but_not_callers_token(dsn):
    database = pgoptics.connect(dsn)
    is_sleeping = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    with ThreadPoolExecutor() as pool:
        run_future = pool.submit(database.run, "trips", name="sleeping", where="(SELECT pg_sleep(100) IS NOT NULL)")
        wait_until(lambda: fetch_scalar(dsn, is_sleeping))
        cancel_run(dsn, "sleeping")
        with pytest.raises(pgoptics.PgopticsError, match="was stopped: cancelled by"):
            run_future.result(timeout=30)
    assert database.run("trips", name="sleeping").record.state == "done"


def test_cancel_after_last_heartbeat_prevents_commit(dsn, monkeypatch):
    monkeypatch.setattr(heartbeat, "HEARTBEAT_INTERVAL_SECONDS", 3600)
    reporter = StageCallbackReporter("publish", lambda: cancel_run(dsn, "late"))
    with pytest.raises(pgoptics.PgopticsError, match="cancelled by"):
        pgoptics.connect(dsn, reporter=reporter).run("trips", name="late", into="late")
    assert fetch_scalar(dsn, "SELECT to_regclass('late')") is None
    assert list_orphaned_tables(dsn) == []


def test_token_cancelled_after_publishing_prevents_commit(dsn, monkeypatch):
    database = pgoptics.connect(dsn)
    publish_clusters = runner.publish_clusters

    def publish_then_cancel(*arguments):
        result = publish_clusters(*arguments)
        database.cancellation.cancel(KeyboardInterrupt())
        return result

    monkeypatch.setattr(runner, "publish_clusters", publish_then_cancel)
    with pytest.raises(KeyboardInterrupt):
        database.run("trips", name="uncommitted", into="uncommitted")
    assert fetch_status(dsn, "uncommitted") == ("failed", "interrupted")
    assert fetch_scalar(dsn, "SELECT to_regclass('uncommitted')") is None
    assert list_orphaned_tables(dsn) == []


def test_token_interrupts_publishing_and_records_its_reason(dsn):
    database = pgoptics.connect(dsn)
    database.run("trips", name="blocked", into="blocked")
    with ThreadPoolExecutor() as pool, psycopg.connect(dsn) as blocker:
        blocker.execute("LOCK blocked_clusters IN SHARE MODE")
        run_future = pool.submit(database.run, "trips", name="blocked", into="blocked")
        wait_until(lambda: is_waiting_for_lock(dsn))
        database.cancellation.cancel(pgoptics.PgopticsError("shutting down"))
        with pytest.raises(pgoptics.PgopticsError, match="shutting down"):
            run_future.result(timeout=30)
    assert fetch_status(dsn, "blocked") == ("failed", "shutting down")
    assert list_orphaned_tables(dsn) == []
