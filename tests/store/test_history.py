"""With many kept runs, common operations read no more rows than with few. benchmarks/history.py times them."""

import json

import psycopg
import pytest

import pgoptics
from pgoptics.store import run_state, runs
from support.history import copy_run
from support.queries import fetch_scalar
from support.tables import create_blob_table

RUN_COUNT = 2000

ROWS_READ_QUERY = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid))
FROM pg_class
WHERE relnamespace = 'optics'::regnamespace
"""

OPERATIONS = frozendict(
    cut=lambda connection: connection.execute("SELECT * FROM optics.dbscan(optics.latest('points'), 50)"),
    ordering=lambda connection: connection.execute(
        "SELECT * FROM optics.ordering WHERE run_id = (SELECT optics.latest('points'))"
    ),
    status=lambda connection: connection.execute("TABLE optics.status"),
    check=lambda connection: runs.fetch_job_status(connection, "points"),
    find_run=lambda connection: runs.find_run(connection, "points"),
    list_runs=lambda connection: runs.list_runs(connection, limit=50),
    orphans=run_state.fail_orphaned_runs,
    orphans_of_name=lambda connection: run_state.fail_orphaned_runs(connection, locked_name="points"),
    queue=run_state.list_ready_jobs,
    cleanup=lambda connection: connection.execute(
        "SELECT optics._delete_abandoned_rows(); SELECT FROM optics._list_obsolete_tables()"
    ),
)


@pytest.fixture(scope="module", autouse=True)
def history(db, connection):
    create_blob_table(connection, "points", 20)
    copy_run(connection, db.run("points", 100).id, RUN_COUNT - 1)


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_does_not_read_history(dsn, name):
    with psycopg.connect(dsn) as connection:
        OPERATIONS[name](connection)
        assert fetch_scalar(connection, ROWS_READ_QUERY) < 200


def test_runs_truncates_only_text_and_says_so(db, run_cli):
    run_ids = [record.id for record in db.runs()]
    assert len(run_ids) == RUN_COUNT
    assert [record.id for record in db.runs("points", limit=2)] == run_ids[-2:]
    _, *rows, footer = run_cli("runs").stdout.splitlines()
    assert [int(row.split()[0]) for row in rows] == run_ids[-50:]
    assert footer == "older runs are not shown: use --all or --limit"
    assert len(run_cli("runs", "--all").stdout.splitlines()) == 1 + RUN_COUNT
    assert len(json.loads(run_cli("runs", "--json").stdout)) == RUN_COUNT
    assert [run["id"] for run in json.loads(run_cli("runs", "--json", "--limit", 1).stdout)] == run_ids[-1:]


@pytest.mark.parametrize("limit", [0, 2**63, "1"])
def test_runs_rejects_invalid_limit(db, limit):
    with pytest.raises(pgoptics.InputError, match="limit must be"):
        db.runs(limit=limit)
