"""Runs under a memory budget: the limit holds, the output is unchanged, and the estimates are plausible."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from pgoptics import PgopticsError
from pgoptics.model.options import ResourceOptions
from pgoptics.ordering import pipeline
from pgoptics.ordering.memory_budget import MB, compute_memory_budget, estimate_fixed_bytes, require_spool_space
from support.queries import fetch_scalar
from support.runs import compute_ordering_digest, count_geometry_mismatches
from support.tables import create_skewed_table

ROW_COUNT = 600_000
BUDGET_BYTES = 208 * MB
TIMEOUT_SECONDS = 120


@pytest.fixture(scope="module")
def towns(connection):
    return create_skewed_table(connection, "towns", ROW_COUNT)


def measure_run_command(dsn, *arguments, status=0):
    """Return the command's JSON result, or its stderr if it fails, and its peak sampled anonymous memory."""
    command = [sys.executable, "-m", "pgoptics", "run", *map(str, arguments), "--json", "--dsn", dsn]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        peak_bytes, process, deadline = 0, psutil.Process(child.pid), time.monotonic() + TIMEOUT_SECONDS
        while child.poll() is None and time.monotonic() < deadline:
            usage = process.memory_info()
            peak_bytes = max(peak_bytes, usage.rss - getattr(usage, "shared", 0))
            time.sleep(0.002)
        child.kill()
        stdout, stderr = child.communicate()
    assert child.returncode == status, stderr
    return (stderr if status else json.loads(stdout)), peak_bytes


def test_budget_limits_workers_and_adds_up(monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.memory_budget.estimate_fixed_bytes", lambda: 100 * MB)
    budget = compute_memory_budget(ResourceOptions(memory="196MB", workers=8))
    assert (budget.total_bytes, budget.fixed_bytes, budget.worker_count) == (196 * MB, 100 * MB, 3)
    assert budget.array_bytes == pytest.approx(64 * MB, abs=100)
    assert budget.array_bytes + budget.worker_count * 4 * budget.batch_bytes == 96 * MB


def test_insufficient_spool_space_is_rejected(tmp_path):
    budget = compute_memory_budget(ResourceOptions(spool=tmp_path))
    with pytest.raises(PgopticsError, match="free: choose another directory with spool"):
        require_spool_space(budget, 2**60)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("view", "options", "is_tiled"),
    [
        ("SELECT id, geom FROM towns", {"eps": 100}, True),
        ("SELECT id, geom FROM towns", {}, False),
        ("SELECT id, geom FROM towns", {"eps": 50_000}, None),
        ("SELECT id, ST_Force3D(geom, id) AS geom FROM towns", {"eps": 100}, False),
        ("SELECT md5(id::text)::uuid AS id, geom, id % 3 AS part FROM towns", {"eps": 100, "by": "part"}, True),
        (
            "SELECT id, CASE WHEN id % 9 > 0 THEN 'SRID=27700;POINT(1 1)' ELSE geom END AS geom FROM towns",
            {"eps": 9},
            False,
        ),
    ],
    ids=["tiles", "infinite eps", "large eps", "no index and EWKB", "uuids and groups", "duplicates"],
)
def test_budget_holds_with_identical_output(db, dsn, connection, towns, tmp_path, view, options, is_tiled):
    connection.execute(f"DROP VIEW IF EXISTS source_view; CREATE VIEW source_view AS {view}")
    flags = [argument for name, value in options.items() for argument in (f"--{name}", value)]
    result, peak_bytes = measure_run_command(
        dsn, "source_view", "--key", "id", *flags, "--memory", BUDGET_BYTES, "--spool", tmp_path
    )
    assert max(peak_bytes, result["peak_memory"]) < BUDGET_BYTES
    assert result["spool_bytes"] > 0
    assert is_tiled is None or (result["n_tiles"] > 1) == is_tiled
    assert list(tmp_path.iterdir()) == []
    assert count_geometry_mismatches(connection, result["run_id"], "source_view") == 0
    unlimited_run = db.run("source_view", key="id", **options)
    assert unlimited_run.record.stats["spool_bytes"] == 0
    assert compute_ordering_digest(connection, result["run_id"]) == compute_ordering_digest(connection, unlimited_run)


@pytest.mark.slow
def test_underestimated_tiles_are_spooled(db, connection, towns, monkeypatch):
    choose_plan = pipeline.choose_plan

    def choose_underestimated_plan(*arguments):
        plan = choose_plan(*arguments)
        return replace(plan, tiles=tuple(tile._replace(expected_row_count=10) for tile in plan.tiles))

    expected = compute_ordering_digest(connection, db.run(towns, 100))
    monkeypatch.setattr(pipeline, "choose_plan", choose_underestimated_plan)
    run = db.run(towns, 100, tiles=2, workers=2, memory=estimate_fixed_bytes() + 72 * MB)
    assert run.record.stats["spool_bytes"] > 0
    assert compute_ordering_digest(connection, run) == expected


@pytest.mark.slow
def test_table_without_spatial_heap_order_is_scanned(db, connection, towns, monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.planner.MIN_PAGE_READ_LIMIT", 0)
    monkeypatch.setattr("pgoptics.ordering.planner.MAX_PAGE_READS_PER_ROW", 0.03)
    connection.execute("CREATE TABLE sorted AS TABLE towns ORDER BY geom; CREATE INDEX ON sorted USING gist (geom)")
    unsorted_tile_count, sorted_tile_count = (
        db.estimate(table, eps=100, key="id", workers=2, memory=estimate_fixed_bytes() + 72 * MB)["tiles"]
        for table in (towns, "sorted")
    )
    assert unsorted_tile_count == 1 < sorted_tile_count


@pytest.mark.slow
@pytest.mark.parametrize(
    "columns",
    [
        "CASE n % 2 WHEN 0 THEN -3.4e38 ELSE random() END AS a, random() AS b",
        "random() AS a, 1.7e12 + n % 3 * 8.64e10 AS b",
    ],
    ids=["nodata", "degrees beside milliseconds"],
)
def test_quadratic_ties_are_rejected_within_budget(dsn, connection, columns):
    connection.execute(
        f"DROP TABLE IF EXISTS tied; CREATE TABLE tied AS SELECT n, {columns} FROM generate_series(1, 200000) AS n"
    )
    stderr, peak_bytes = measure_run_command(
        dsn, "tied", "--key", "n", "--columns", "a,b", "--memory", "256MB", status=2
    )
    assert "too many distances tie" in stderr.splitlines()[-1]
    assert peak_bytes < 256 * MB


@pytest.mark.slow
def test_suggested_minimum_memory_is_sufficient(run_cli, towns):
    suggested_memory = run_cli("run", towns, "--memory", "10MB", status=2).stderr.split()[-1]
    assert "ordered" in run_cli("run", towns, "--where", "id < 999", "--memory", suggested_memory).stdout


@pytest.mark.slow
def test_dry_run_counts_rows_and_stores_nothing(run_cli, connection, towns):
    run_count = fetch_scalar(connection, "SELECT count(*) FROM optics.run")
    estimate = json.loads(run_cli("run", towns, "--eps", 100, "--memory", BUDGET_BYTES, "--dry-run", "--json").stdout)
    assert (estimate["rows"], estimate["memory_bytes"]) == (ROW_COUNT, BUDGET_BYTES)
    assert estimate["tiles"] > 1
    assert 0 < estimate["halo_share"] < 0.5
    assert estimate["disk_bytes"] > 100 * ROW_COUNT
    assert fetch_scalar(connection, "SELECT count(*) FROM optics.run") == run_count


@pytest.mark.slow
def test_estimate_does_not_load_numba(dsn, towns):
    script = f"""
import sys, pgoptics
pgoptics.connect(sys.argv[1]).estimate({towns!r}, 100, tiles=4)
assert "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, dsn], check=True)


@pytest.mark.slow
def test_disk_estimate_depends_on_eps_and_method(db, towns):
    def estimate_disk_bytes(eps, min_pts, **options):
        return db.estimate(towns, eps, min_pts, memory=estimate_fixed_bytes() + 64 * MB, **options)["disk_bytes"]

    assert estimate_disk_bytes(30, 20_000) < 200 * ROW_COUNT
    assert estimate_disk_bytes(None, 2 * ROW_COUNT) < 200 * ROW_COUNT
    assert estimate_disk_bytes(None, 2000) > 4 * 2000 * ROW_COUNT
    assert estimate_disk_bytes(5000, 5, method="sql") > 12 * 1000 * ROW_COUNT


@pytest.mark.slow
def test_min_pts_above_row_count_is_not_quadratic(db, towns):
    assert "too few points" in db.run(towns, min_pts=2 * ROW_COUNT).record.notices[0]
