"""What the extraction functions have in common: run lookup, groups, the row limit and parallel safety."""

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.point_generators import build_grid_strategy
from support.queries import fetch_scalar
from support.runs import fetch_labels, group_by_label, store_reference_run


def mark_failed(connection, run_id):
    connection.execute(t"UPDATE optics.run SET state = 'failed' WHERE id = {run_id}")


@pytest.mark.parametrize("call", ["dbscan(%s, 1)", "xi(%s)", "xi_tree(%s)", "hdbscan(%s)", "hdbscan_tree(%s)"])
def test_extraction_rejects_unknown_and_unfinished_runs(connection, call):
    failed_run_id = store_reference_run(connection, [0, 1], 2)
    mark_failed(connection, failed_run_id)
    cases = [(10**9, "there is no run"), (None, "there is no run"), (failed_run_id, "its state is failed")]
    for run_id, message in cases:
        with pytest.raises(psycopg.errors.NoDataFound, match=message):
            connection.execute(f"SELECT * FROM optics.{call}", [run_id])


def test_latest_skips_unfinished_runs(connection):
    finished_run_id = store_reference_run(connection, [0], 1)
    mark_failed(connection, store_reference_run(connection, [0], 1))
    assert fetch_scalar(connection, "SELECT optics.latest('stored')") == finished_run_id
    with pytest.raises(psycopg.errors.NoDataFound, match="no finished run named 'other'"):
        connection.execute("SELECT optics.latest('other')")


@pytest.mark.parametrize("call", ["xi(%s)", "xi(%s, leaves_only => false)", "hdbscan(%s)"])
@settings(max_examples=40)
@given(st.lists(build_grid_strategy(1, 60, 30), min_size=2, max_size=3), st.sampled_from([5, np.inf]), st.booleans())
def test_groups_match_separate_runs_with_default_sizes(connection, call, points_by_group, eps, is_weighted):
    groups = np.repeat(range(len(points_by_group)), [len(points) for points in points_by_group])
    weights = np.arange(len(groups)) % 3 + 1
    expected = set()
    for group, points in enumerate(points_by_group):
        keys = np.flatnonzero(groups == group)
        separate_run_id = store_reference_run(connection, points, 2, eps, weights[keys] if is_weighted else None)
        expected |= group_by_label(fetch_labels(connection, call, separate_run_id), keys)
    all_points = np.concatenate(points_by_group)
    grouped_run_id = store_reference_run(connection, all_points, 2, eps, weights if is_weighted else None, groups)
    assert group_by_label(fetch_labels(connection, call, grouped_run_id)) == expected


@pytest.mark.parametrize("call", ["xi(%s)", "hdbscan(%s)"])
def test_row_limit_is_enforced(connection, call):
    run_id = store_reference_run(connection, [0, 1, 2], 2)
    with connection.transaction():
        connection.execute("SET LOCAL optics.max_rows = 3")
        assert len(fetch_labels(connection, call, run_id)) == 3
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="the limit is 2"), connection.transaction():
        connection.execute("SET LOCAL optics.max_rows = 2")
        fetch_labels(connection, call, run_id)
    connection.execute(t"UPDATE optics.run SET n_points = 50000001 WHERE id = {run_id}")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="the limit is 50000000"):
        fetch_labels(connection, call, run_id)


def test_row_limit_is_capped(connection):
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="is 80000000") as raised, connection.transaction():
        connection.execute(t"SET LOCAL optics.max_rows = {str(10**30):l}")
        connection.execute("SELECT optics._check_row_limit(1, 80000001, 80)")
    assert "optics.max_rows" not in raised.value.diag.message_hint


def test_row_limit_rejects_invalid_setting(connection):
    run_id = store_reference_run(connection, [0, 1, 2], 2)
    with pytest.raises(psycopg.DataError, match=r"optics\.max_rows must be .*, got '5M'"), connection.transaction():
        connection.execute("SET LOCAL optics.max_rows = '5M'")
        fetch_labels(connection, "xi(%s)", run_id)


@pytest.mark.parametrize("name", ["core_percentile", "dbscan", "xi", "xi_tree", "hdbscan", "hdbscan_tree"])
def test_public_function_is_stable_and_parallel_safe(connection, name):
    query = t"SELECT provolatile = 's' AND proparallel = 's' FROM pg_proc WHERE oid = {f'optics.{name}'}::regproc"
    assert fetch_scalar(connection, query)
