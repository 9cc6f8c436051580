"""The check command."""

import pytest

import pgoptics
from support.processes import start_command, wait_until
from support.queries import execute_query, fetch_status

pytestmark = pytest.mark.usefixtures("trips_table")


@pytest.mark.slow
def test_check_reports_never_ran_ok_stale_failed_and_died(dsn, db, run_cli):
    def run_check(expected_status):
        return run_cli("check", "monitored", "--max-age", "26h", status=expected_status).stdout

    assert "never ran" in run_check(1)
    db.run("trips", name="monitored")
    assert "ok" in run_check(0)
    execute_query(dsn, "UPDATE optics.run SET snapshot_at = now() - interval '27h' WHERE name = 'monitored'")
    assert "stale" in run_check(1)
    db.run("trips", name="monitored")
    with pytest.raises(pgoptics.InputError):
        db.run("no_such_table", name="monitored")
    assert "no_such_table" in run_check(1)
    with start_command(dsn, "run", "trips", "--name", "monitored", pause_stage="walk"):
        assert "no_such_table" in run_check(1)
    wait_until(lambda: fetch_status(dsn, "monitored")[0] == "died")
    assert "died" in run_check(1)
    assert db.runs("monitored")[-1].state == "died"
    _, status_error = fetch_status(dsn, "monitored")
    db.run("trips", name="monitored")
    assert "ok" in run_check(0)
    assert db.runs("monitored")[-2].error == status_error


def test_check_reports_job_that_never_finished(dsn, db):
    execute_query(dsn, "SELECT optics.submit('trips', 'waiting')")
    assert db.check("waiting").problem == "it has never finished, and is queued"
