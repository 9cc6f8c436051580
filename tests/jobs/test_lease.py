"""The lease on a run name."""

import pytest

import pgoptics
from pgoptics.jobs import heartbeat, lease
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_status, list_orphaned_tables
from support.reporters import StageCallbackReporter

pytestmark = pytest.mark.usefixtures("trips_table")

TERMINATE_LEASES = """
SELECT pg_terminate_backend(pid, 5000)
FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'pgoptics lease'
"""


@pytest.mark.slow
def test_lease_excludes_runs_of_same_name(dsn, db, run_cli):
    with start_command(dsn, "run", "trips", "--name", "exclusive", pause_stage="walk") as first_process:
        assert "already running" in run_cli("run", "trips", "--name", "exclusive", status=75).stderr
        db.run("trips", name="other")
        assert fetch_status(dsn, "exclusive") == ("running", None)
        with pytest.raises(pgoptics.InputError, match="is running"):
            db.drop(db.runs("exclusive")[0].id)
        assert finish_command(first_process)[0] == 0
    assert [record.state for record in db.runs("exclusive")] == ["done"]


def test_lost_lease_cannot_replace_successor(dsn, db):
    arguments = ("run", "trips", "--name", "superseded", "--where", "id < 10")
    with start_command(dsn, *arguments, pause_stage="write") as first_process:
        execute_query(dsn, TERMINATE_LEASES)
        second_run = db.run("trips", name="superseded")
        assert finish_command(first_process)[0] == 1
    assert [record.state for record in db.runs("superseded")] == ["failed", "done"]
    assert db.get_run("superseded").id == second_run.id
    assert list_orphaned_tables(dsn) == []


def test_lease_lost_after_last_heartbeat_prevents_commit(dsn, monkeypatch):
    monkeypatch.setattr(heartbeat, "HEARTBEAT_INTERVAL_SECONDS", 3600)
    reporter = StageCallbackReporter("publish", lambda: execute_query(dsn, TERMINATE_LEASES))
    with pytest.raises(pgoptics.DatabaseError):
        pgoptics.connect(dsn, reporter=reporter).run("trips", name="terminated")
    assert fetch_status(dsn, "terminated")[0] == "failed"
    assert list_orphaned_tables(dsn) == []


def test_lease_expires_without_heartbeat(dsn, monkeypatch):
    monkeypatch.setattr(heartbeat, "HEARTBEAT_INTERVAL_SECONDS", 3600)
    monkeypatch.setattr(lease, "LEASE_TIMEOUT", "200ms")
    reporter = StageCallbackReporter("walk", lambda: wait_until(lambda: fetch_status(dsn, "idle")[0] == "died", 30))
    with pytest.raises(pgoptics.DatabaseError):
        pgoptics.connect(dsn, reporter=reporter).run("trips", name="idle")
    assert fetch_status(dsn, "idle")[0] == "failed"
