"""A run as a scheduled job: its command, its validation and its recorded outcome."""

import json
import math

import numpy as np
import pytest

import pgoptics
from support.queries import execute_query, fetch_scalar, fetch_status
from support.reporters import StageCallbackReporter
from support.runs import compute_ordering_digest
from support.tables import create_blob_table

pytestmark = pytest.mark.usefixtures("trips_table")


def test_run_command_json_output(run_cli):
    result = json.loads(run_cli("run", "public.trips", "--eps", "0.2km", "--json").stdout)
    assert (result["name"], result["n_points"], result["n_skipped"], result["eps"]) == ("trips", 300, 0, 200)
    assert set(result["stage_seconds"]) == {"plan", "read", "reduce", "walk", "write", "publish"}
    assert 0 < sum(result["stage_seconds"].values()) < result["seconds"]
    assert result["peak_memory"] > 0
    [listed_run] = json.loads(run_cli("runs", "--name", "trips", "--json").stdout)
    assert (listed_run["id"], listed_run["state"]) == (result["run_id"], "done")
    assert json.loads(run_cli("verify", "trips", "--sample", 20, "--json").stdout)["checked"] == 20


def test_skipped_command_lists_keys(dsn, run_cli):
    create_blob_table(dsn, "incomplete", 20)
    execute_query(dsn, "UPDATE incomplete SET geom = NULL WHERE id IN (3, 7)")
    assert "18 points ordered, 2 skipped" in run_cli("run", "incomplete").stdout
    assert sorted(line.split("\t")[0] for line in run_cli("skipped", "incomplete").stdout.splitlines()) == ["3", "7"]
    assert sorted(int(row["key"]) for row in json.loads(run_cli("skipped", "incomplete", "--json").stdout)) == [3, 7]


def test_dry_run_records_nothing(db, run_cli):
    assert "rows: about 300" in run_cli("run", "trips", "--name", "dry", "--dry-run").stdout
    assert db.runs("dry") == []


def test_default_name_includes_schema_off_search_path(dsn, db):
    execute_query(dsn, "CREATE SCHEMA other_schema")
    create_blob_table(dsn, "other_schema.trips", 10)
    assert db.run("other_schema.trips").record.name == "other_schema.trips"


@pytest.mark.parametrize("eps", [math.inf, np.float32(200), np.int64(200)])
def test_run_records_infinite_and_numpy_numbers(db, eps):
    assert db.run("trips", eps, np.int64(4), name="numbers").record.eps == eps


def test_run_records_infinite_cut_as_text(db):
    record = db.run("trips", name="infinite cut", into="infinite_cut", cut=math.inf).record
    assert record.delivery["choice"]["cut"] == record.stats["published"]["cut"] == "Infinity"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cut": 5}, "add into"),
        ({"keep": 0}, "at least 1"),
        ({"name": ""}, "1 to 200"),
        ({"name": "x" * 5000}, "1 to 200"),
        ({"name": "caf\udce9"}, "not valid text"),
        ({"where": "'caf\udce9' > ''"}, "not valid text"),
        ({"min_samples": 3}, "option 'min_samples'"),
    ],
)
def test_invalid_options_record_no_run(db, options, message):
    original_runs = db.runs()
    with pytest.raises(pgoptics.InputError, match=message):
        db.run("trips", **options)
    assert db.runs() == original_runs


def test_recorded_error_uses_syntax_of_caller(dsn, db, run_cli):
    with pytest.raises(pgoptics.InputError) as raised:
        db.run("trips", name="syntax", time="at", time_scale="fast")
    assert fetch_status(dsn, "syntax") == ("failed", str(raised.value))
    assert "time_scale" in str(raised.value)
    stderr = run_cli("run", "trips", "--name=syntax", "--time=at", "--time-scale=fast", status=2).stderr
    assert stderr.splitlines()[-1] == f"error: {fetch_status(dsn, 'syntax')[1]}"
    assert "--time-scale" in stderr


def test_min_rows_failure_keeps_previous_result(dsn, db, run_cli):
    db.run("trips", "200m", name="window", into="labels", cut="100m")
    original_digest = compute_ordering_digest(dsn, "window")
    arguments = ("--name=window", "--into=labels", "--where=at > now()", "--min-rows=1", "--keep=1")
    run_cli("run", "trips", *arguments, status=1)
    assert compute_ordering_digest(dsn, "window") == original_digest
    assert execute_query(dsn, "SELECT count(*), count(DISTINCT cluster_id) FROM labels") == [(300, 3)]
    assert fetch_status(dsn, "window")[0] == "failed"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"into": "user_table"}, "user_table"), ({"into": "new", "cut": "1km"}, "cut must not exceed eps")],
)
def test_invalid_publication_fails_before_ordering(dsn, options, message):
    execute_query(dsn, "CREATE TABLE IF NOT EXISTS user_table AS SELECT 1")
    reporter = StageCallbackReporter("plan", lambda: pytest.fail("the ordering started"))
    with pytest.raises(pgoptics.InputError, match=message):
        pgoptics.connect(dsn, reporter=reporter).run("trips", "500m", name="conflict", **options)
    assert fetch_scalar(dsn, "TABLE user_table") == 1


@pytest.mark.slow
def test_now_is_constant_across_tiles(dsn, db):
    create_blob_table(dsn, "timed", 20_000)
    db.run("timed", 3, tiles=8)  # loads the kernels, so that the second run starts within the 10 s below
    execute_query(dsn, "UPDATE timed SET at = now() + (id * 7919 % 20000 - 10000) * interval '1 ms'")
    record = db.run("timed", 3, where="at < now()", tiles=8).record
    assert record.n_tiles > 1
    assert 10_000 <= record.n_points < 20_000  # each millisecond one more row matches, in an arbitrary tile
    expected_ids = sorted(execute_query(dsn, t"SELECT id FROM timed ORDER BY at LIMIT {record.n_points}"))
    stored_ids = execute_query(dsn, t"SELECT point_id FROM optics.ordering WHERE run_id = {record.id} ORDER BY 1")
    assert stored_ids == expected_ids
