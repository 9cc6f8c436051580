import numpy as np
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN

from support.point_generators import build_grid_strategy, build_per_point_strategy
from support.reference_optics import compute_distance_matrix
from support.runs import fetch_labels, group_by_label, store_reference_run

TEXTBOOK_NAMES = "abcdefghijklmnopq"
TEXTBOOK_X = [2, 2, 1, 1, 2, 3, 8, 8, 7, 7, 8, 100, 8, 8, 7, 7, 8]
TEXTBOOK_Y = [3, 4, 4, 3, 2, 2, 7, 6, 7, 6, 5, 2, 20, 19, 18, 17, 21]


@pytest.mark.parametrize(("cut", "expected"), [(2, {"abcdef", "ghijk", "mnoq"}), (1.5, {"abcdef", "ghijk"})])
def test_dbscan_textbook_example(connection, cut, expected):
    run_id = store_reference_run(connection, np.column_stack([TEXTBOOK_X, TEXTBOOK_Y]), 4, 2)
    clusters = group_by_label(fetch_labels(connection, "dbscan(%s, %s)", run_id, cut))
    assert {"".join(TEXTBOOK_NAMES[key] for key in sorted(keys)) for keys in clusters} == expected


@pytest.mark.parametrize(
    ("points", "eps", "expected"),
    [
        pytest.param([], 1, [], id="empty"),
        pytest.param([0, 1], 1, [None] * 2, id="fewer than min_pts"),
        pytest.param([0, 1, 2], 1, [0] * 3, id="border point first"),
        pytest.param([0, 1], np.inf, [None] * 2, id="fewer than min_pts, infinite cut"),
        pytest.param([0, 1, 9], np.inf, [0] * 3, id="infinite cut"),
    ],
)
def test_dbscan_small_inputs(connection, points, eps, expected):
    run_id = store_reference_run(connection, points, 3, eps)
    assert fetch_labels(connection, "dbscan(%s, %s)", run_id, eps) == expected


@given(build_grid_strategy(2), st.integers(1, 6), st.sampled_from([1, 2, 3]), st.sampled_from([3, np.inf]), st.data())
def test_dbscan_matches_sklearn_with_weights_and_groups(connection, points, min_pts, cut, eps, data):
    weights = np.array(data.draw(build_per_point_strategy(points, st.integers(1, 2))))
    groups = np.array(data.draw(build_per_point_strategy(points, st.integers(0, 1))))
    run_id = store_reference_run(connection, points, min_pts, eps, weights, groups)
    query = t"SELECT coalesce(cluster_id, -1), is_core FROM optics.dbscan({run_id}, {cut}) ORDER BY point_id"
    labels, is_core = map(np.array, zip(*connection.execute(query), strict=True))

    distances = compute_distance_matrix(np.column_stack([points, groups * 1000]))
    expected = DBSCAN(eps=cut, min_samples=min_pts, metric="precomputed").fit(distances, sample_weight=weights)
    assert list(np.flatnonzero(is_core)) == list(expected.core_sample_indices_)
    assert list(labels < 0) == list(expected.labels_ < 0)
    assert group_by_label(labels[is_core]) == group_by_label(expected.labels_[is_core])
    assert set(labels) - {-1} == set(range(labels.max() + 1))
    for border_point in np.flatnonzero(~is_core & (labels >= 0)):
        assert labels[border_point] in labels[is_core & (distances[border_point] <= cut)]


@pytest.mark.parametrize("points", [[], [0, 1, 2]])
@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (1.5, r"cut must be at most run \d+'s eps of 1, got 1.5"),
        (-1, "cut must be a distance of 0 or more, got -1"),
        (np.nan, "cut must be a distance of 0 or more, got NaN"),
        (None, "cut must be a distance of 0 or more, got NULL"),
    ],
)
def test_dbscan_rejects_invalid_cut(connection, points, cut, message):
    run_id = store_reference_run(connection, points, 2, 1)
    with pytest.raises(psycopg.DataError, match=message) as raised:
        fetch_labels(connection, "dbscan(%s, %s) WHERE cluster_id = 0", run_id, cut)
    assert raised.value.diag.message_hint


def test_dbscan_is_inlined_and_evaluates_arguments_once(connection):
    store_reference_run(connection, [0, 1, 2], 2)
    query = "EXPLAIN VERBOSE SELECT * FROM optics.dbscan(optics.latest('stored'), 1)"
    plan = [line for (line,) in connection.execute(query)]
    assert any("on optics._ordering_shared" in line for line in plan)
    assert not any(node in line for line in plan for node in ("Sort", "Hash", "Materialize", "Scan on optics.dbscan"))
    assert sum("latest" in line for line in plan) == 1


def test_dbscan_with_lateral_arguments(connection):
    run_ids = [store_reference_run(connection, points, 2) for points in ([0, 1, 3, 6], [0, 2, 9])]
    query = t"""
        SELECT count(cluster_id)
        FROM unnest({run_ids}::bigint[]) AS run_id, unnest(ARRAY[1, 2, 3]) AS eps, optics.dbscan(run_id, eps)
        GROUP BY run_id, eps
        ORDER BY run_id, eps
    """
    assert [count for (count,) in connection.execute(query)] == [2, 3, 4, 0, 2, 2]


def test_dbscan_rejects_unknown_run_without_partitions(connection):
    with pytest.raises(psycopg.errors.NoDataFound), connection.transaction(force_rollback=True):
        connection.execute("DROP TABLE optics._ordering_all; SELECT * FROM optics.dbscan(0, 1)")
