"""Every cell of the table of roles in docs/operations.md, through tables, views, functions and the command line."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from typer.testing import CliRunner

import pgoptics
from pgoptics.cli import import_blocker
from pgoptics.cli.main import app
from pgoptics.cli.progress import LineReporter
from pgoptics.cli.session import Session
from support.doc_examples import PROJECT_ROOT
from support.queries import execute_query, fetch_scalar
from support.tables import create_blob_table

pytestmark = pytest.mark.database

ROLES_BY_HEADING = frozendict(
    {
        "Owner": "admin",
        "Its writer": "maker",
        "Other writer": "other writer",
        "Reader": "reader",
        "Shared-with": "guest",
        "Stranger": "stranger",
    }
)
DENIAL = re.compile(
    r"permission denied|must be owner|row-level security|there is no (finished )?run|only by its own login role"
    r"|publication .* does not exist|has made no run|may not write"
)


@pytest.fixture(autouse=True)
def disable_import_blocker(monkeypatch):
    """Commands run in this process, where their import blocker would hide libraries from later tests."""
    monkeypatch.setattr(sys, "meta_path", sys.meta_path.copy())
    monkeypatch.setattr(import_blocker.ImportBlocker, "find_spec", lambda *_: None)


def list_cells():
    page = (PROJECT_ROOT / "docs/operations.md").read_text(encoding="utf-8")
    lines = re.search(r"^\| Action \|.*?\n\n", page, re.MULTILINE | re.DOTALL)[0].strip().splitlines()
    (_, *headings), _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
    return [
        (action, ROLES_BY_HEADING[heading], {"yes": True, "no": False}[answer])
        for action, *answers in rows
        for heading, answer in zip(headings, answers, strict=True)
    ]


@dataclass(frozen=True)
class Runs:
    """The runs of the role maker. All are named "job", except for the failed one."""

    published_id: int
    unpublished_id: int
    failed_id: int
    queued_id: int


@dataclass(frozen=True)
class Client:
    """Tries an action as one role. Each method returns whether it was allowed, and raises any other error."""

    dsn: str
    maker_dsn: str
    output_directory: Path

    def try_sql(self, statement):
        """Return whether `statement` returns or changes a row, or else succeeds. It is rolled back."""
        try:
            with psycopg.connect(self.dsn) as connection, connection.transaction(force_rollback=True):
                return connection.execute(statement).rowcount != 0
        except psycopg.Error as error:
            if not DENIAL.search(str(error)):
                raise
            return False

    def try_command(self, *arguments, is_expected_output=lambda _: True):
        result = CliRunner().invoke(app, [*map(str, arguments), "--dsn", self.dsn], obj=Session(LineReporter()))
        if isinstance(result.exception, pgoptics.PgopticsError) and DENIAL.search(str(result.exception)):
            return False
        if not isinstance(result.exception, SystemExit | None):
            raise result.exception
        return result.exit_code == 0 and is_expected_output(result.stdout)


@pytest.fixture(scope="module")
def runs(get_dsn):
    create_blob_table(get_dsn("postgres"), "trips")
    create_blob_table(get_dsn("postgres"), "open_trips")
    execute_query(get_dsn("postgres"), 'GRANT SELECT ON trips TO admin, maker, "other writer", reader')
    execute_query(get_dsn("postgres"), "GRANT SELECT ON open_trips TO PUBLIC")
    maker = pgoptics.connect(get_dsn("maker"))
    unpublished_run = maker.run("trips", name="job")
    published_run = maker.run("trips", name="job", into="job_labels", cut=100)
    with pytest.raises(pgoptics.PgopticsError, match="min_rows"):
        maker.run("trips", name="failed job", min_rows=1000)
    queued_id = fetch_scalar(get_dsn("maker"), "SELECT optics.submit('trips', 'queued job')")
    for name in ("job", "failed job", "queued job"):
        maker.share(name, "guest")
    execute_query(get_dsn("maker"), "GRANT SELECT ON job_labels, job_labels_clusters TO PUBLIC")
    yield Runs(published_run.id, unpublished_run.id, maker.runs("failed job")[0].id, queued_id)
    maker.drop(queued_id)


def try_seeing_run(client, runs):
    for run_id in (runs.published_id, runs.failed_id, runs.queued_id):
        yield client.try_sql(t"SELECT options, error FROM optics.run WHERE id = {run_id}")
        yield client.try_sql(t"SELECT error FROM optics.status WHERE run_id = {run_id}")
    yield client.try_sql(t"SELECT FROM optics.publication WHERE run_id = {runs.published_id}")
    yield client.try_sql("SELECT optics.latest('job')")
    yield client.try_sql("SELECT WHERE optics._find_latest_run('job') IS NOT NULL")
    yield client.try_sql("SELECT WHERE optics._list_name_owners('job') IS NOT NULL")
    yield client.try_sql("SELECT name FROM optics._run_name WHERE name = 'job'")
    yield client.try_sql(t"SELECT optics._get_finished_run({runs.published_id})")
    yield client.try_command("runs", "--name", "job", "--json", is_expected_output=lambda text: json.loads(text) != [])
    yield client.try_command("check", "job")


def try_reading_ordering(client, runs):
    run_id = runs.published_id
    yield client.try_sql(t"SELECT FROM optics.ordering WHERE run_id = {run_id}")
    yield client.try_sql(t"SELECT FROM optics.run_group WHERE run_id = {run_id}")
    for function in ("xi", "xi_tree", "hdbscan", "hdbscan_tree"):
        yield client.try_sql(t"SELECT * FROM optics.{function:i}({run_id})")
    yield client.try_sql(t"SELECT * FROM optics.dbscan({run_id}, 100)")
    yield client.try_sql(t"SELECT optics.core_percentile({run_id}, 50)")
    yield client.try_sql("SELECT optics.assign('job_labels', ST_Point(400050, 300050, 27700))")
    yield client.try_command("extract", run_id, "--cut", 100)


def try_reading_partitions(client, _):
    yield client.try_sql("SELECT FROM optics._ordering_shared")
    yield client.try_sql("SELECT FROM optics._run_set")
    yield client.try_sql("SELECT run_bits FROM optics._run_name")
    execute_query(client.maker_dsn.replace("user=maker", "user=admin"), "ANALYZE optics.run, optics.ordering")
    yield client.try_sql("SELECT FROM pg_stats WHERE schemaname = 'optics' AND tablename <> 'alembic_version'")


def try_making_runs(client, _):
    yield client.try_sql("SELECT optics.submit('open_trips')")
    yield client.try_sql("INSERT INTO optics.run (name, state) VALUES ('inserted', 'queued')")
    yield client.try_command("run", "open_trips", "--keep", 1)


def try_publishing(client, runs):
    yield client.try_sql(t"SELECT optics.publish({runs.unpublished_id}, 'sql_labels', cut => 100)")
    yield client.try_sql(t"UPDATE optics.publication SET cut = 1 WHERE run_id = {runs.published_id}")
    table = f"labels_{client.output_directory.name[-20:]}"
    yield client.try_command("extract", runs.published_id, "--cut", 100, "--into", table)


def try_cancelling_and_dropping(client, runs):
    yield client.try_sql(t"SELECT WHERE optics.cancel({runs.queued_id})")
    yield client.try_sql(t"UPDATE optics.run SET state = 'failed' WHERE id = {runs.queued_id}")
    yield client.try_sql(t"SELECT optics.protect({runs.unpublished_id})")
    yield client.try_sql(t"SELECT optics._drop_run({runs.unpublished_id})")
    yield client.try_command("drop", fetch_scalar(client.maker_dsn, "SELECT optics.submit('trips', 'dropped job')"))


def try_changing_request(client, runs):
    yield client.try_sql(t"UPDATE optics.run SET options = options || '{{\"min_pts\": 7}}' WHERE id = {runs.queued_id}")


def try_sharing(client, _):
    yield client.try_sql("SELECT optics.share('job', 'stranger')")
    yield client.try_sql("SELECT optics.share('job', 'guest', revoke => true)")
    yield client.try_command("share", "job", "guest")


def try_administering(client, _):
    yield client.try_sql("ALTER TABLE optics.run DISABLE TRIGGER USER")
    yield client.try_sql("ALTER TABLE optics.ordering DISABLE ROW LEVEL SECURITY")
    yield client.try_sql("DROP FUNCTION optics.cancel")
    yield client.try_sql("CREATE TABLE optics.new_table ()")
    for table in ("run", "run_group", "ordering", "publication", "run_share", "_run_name", "_run_set"):
        yield client.try_sql(t"LOCK TABLE optics.{table:i}")
    yield client.try_sql("DELETE FROM optics.ordering")
    yield client.try_sql("SELECT nextval('optics.run_id_seq')")
    yield client.try_command("migrate", "--grant-read", "stranger")


ACTIONS = frozendict(
    {
        "See the run, its options, error, status and publication": try_seeing_run,
        "Read its ordering, and extract clusters": try_reading_ordering,
        "Publish it": try_publishing,
        "Cancel, protect or drop it": try_cancelling_and_dropping,
        "Change its request while it is queued": try_changing_request,
        "Share it": try_sharing,
        "Make runs, and submit jobs": try_making_runs,
        "Read partitions, private tables and planner statistics": try_reading_partitions,
        "Migrate, grant access, and alter the schema": try_administering,
    }
)


def test_table_lists_every_action():
    assert {action for action, _, _ in list_cells()} == ACTIONS.keys()


@pytest.mark.parametrize(("action", "role", "is_allowed"), list_cells())
def test_role_table_cell(get_dsn, runs, tmp_path, action, role, is_allowed):
    outcomes = list(ACTIONS[action](Client(get_dsn(role), get_dsn("maker"), tmp_path), runs))
    assert outcomes == [is_allowed] * len(outcomes)
