from typing import NamedTuple

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import cluster_optics_xi

from support.point_generators import build_grid_strategy, build_per_point_strategy
from support.runs import compute_sklearn_xi, fetch_labels, store_reference_run

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")  # raised by scikit-learn for duplicate points
XI_STRATEGY = st.sampled_from([0.01, 0.1, 0.25, 0.5])


class XiCluster(NamedTuple):
    positions: set[int]
    parent_id: int | None
    depth: int
    is_leaf: bool
    size: int


def fetch_intervals(connection, run_id, xi, min_cluster_size, *, variant="default", leaves_only=False):
    query = t"""
        SELECT first_position, last_position
        FROM optics.xi_tree({run_id}, {xi}, {min_cluster_size}, {variant})
        WHERE is_leaf OR NOT {leaves_only}
    """
    return sorted(connection.execute(query))


@pytest.mark.parametrize(
    ("points", "leaves_only", "expected"),
    [
        ([0, 1, 2, 20, 21, 22, 500], False, [(0, 2), (0, 6), (3, 5)]),
        ([0, 1, 2, 3, 13, 14, 15, 16, -12, -100, -101, -102, -103], True, [(0, 3), (4, 7), (9, 12)]),
        ([0, 1, 2, 3, 20, 21, 22, 23], False, [(0, 3), (0, 7), (4, 7)]),
        ([*range(20), 9, 9], False, [(0, 21), (9, 11)]),
    ],
    ids=["outlier excluded", "predecessor correction", "last valley", "duplicates"],
)
def test_xi_tree_known_intervals(connection, points, leaves_only, expected):
    run_id = store_reference_run(connection, points, 3)
    assert fetch_intervals(connection, run_id, 0.1, 3, leaves_only=leaves_only) == expected


def test_sklearn_variant_includes_outlier(connection):
    run_id = store_reference_run(connection, [0, 1, 2, 20, 21, 22, 500], 3)
    assert (3, 6) in fetch_intervals(connection, run_id, 0.1, 3, variant="sklearn")


def test_xi_without_leaves_only_labels_deepest_cluster(connection):
    run_id = store_reference_run(connection, [*range(20), 9, 9], 3)
    assert fetch_labels(connection, "xi(%s, 0.1, 3)", run_id) == [None] * 9 + [0] + [None] * 10 + [0, 0]
    assert fetch_labels(connection, "xi(%s, 0.1, 3, leaves_only => false)", run_id) == [1] * 9 + [0] + [1] * 10 + [0, 0]


@pytest.mark.parametrize("points", [[], [0, 10, 20, 30]])
def test_xi_without_core_points_is_all_noise(connection, points):
    run_id = store_reference_run(connection, points, 3, 1)
    assert fetch_labels(connection, "xi(%s)", run_id) == [None] * len(points)


@pytest.mark.slow
@settings(max_examples=250)
@given(
    build_grid_strategy(2, 30, 70) | build_grid_strategy(1, 99, 70),
    st.integers(2, 5),
    st.sampled_from([4, np.inf]),
    XI_STRATEGY,
    st.integers(2, 6),
)
def test_sklearn_variant_matches_sklearn(connection, points, min_pts, eps, xi, min_cluster_size):
    if len(points) < max(min_pts, min_cluster_size):
        return
    run_id = store_reference_run(connection, points, min_pts, eps)
    expected_labels, expected_intervals = compute_sklearn_xi(connection, run_id, min_pts, xi, min_cluster_size)
    assert fetch_intervals(connection, run_id, xi, min_cluster_size, variant="sklearn") == expected_intervals
    query = t"""
        SELECT coalesce(cluster_id, -1)
        FROM optics.xi({run_id}, {xi}, {min_cluster_size}, variant => 'sklearn')
        ORDER BY position
    """
    assert [label for (label,) in connection.execute(query)] == expected_labels


@pytest.mark.slow
@settings(max_examples=200)
@given(build_grid_strategy(1, 60, 25), st.integers(2, 6), XI_STRATEGY, st.integers(2, 9), st.data())
def test_weighted_run_matches_sklearn_on_expanded_ordering(connection, points, min_pts, xi, min_cluster_size, data):
    weights = data.draw(build_per_point_strategy(points, st.sampled_from([1, 1, 1, 2, 3, 4, 9])))
    run_id = store_reference_run(connection, points, min_pts, 9, weights)
    query = t"""
        SELECT reachability, core_distance, predecessor, weight
        FROM optics.ordering
        WHERE run_id = {run_id}
        ORDER BY position
    """
    reachabilities, predecessors, row_starts = [], [], []
    for reachability, core_distance, predecessor, weight in connection.execute(query):
        row_starts.append(len(reachabilities))
        reachabilities += [reachability] + [core_distance] * (weight - 1)
        predecessors += [-1 if predecessor is None else row_starts[predecessor]] + [row_starts[-1]] * (weight - 1)
    if len(reachabilities) < max(min_pts, min_cluster_size):
        return
    _, expanded_intervals = cluster_optics_xi(
        reachability=np.array(reachabilities),
        predecessor=np.array(predecessors),
        ordering=np.arange(len(reachabilities)),
        min_samples=min_pts,
        min_cluster_size=min_cluster_size,
        xi=xi,
    )
    expected = {
        (np.searchsorted(row_starts, first_index), np.searchsorted(row_starts, last_index, "right") - 1)
        for first_index, last_index in expanded_intervals
    }
    assert fetch_intervals(connection, run_id, xi, min_cluster_size, variant="sklearn") == sorted(expected)


def test_xi_tree_does_not_expand_large_weights(connection):
    run_id = store_reference_run(connection, [0, 100, 900], 5, weights=[10**12, 10**12, 1])
    sizes = connection.execute(t"SELECT size FROM optics.xi_tree({run_id}) WHERE is_leaf").fetchall()
    assert sizes == [(10**12,)] * 2


@given(build_grid_strategy(2, 30, 70), st.integers(1, 4), XI_STRATEGY, st.data())
def test_xi_tree_is_consistent_with_labels(connection, points, min_pts, xi, data):
    weights = data.draw(st.none() | build_per_point_strategy(points, st.integers(1, 3)))
    run_id = store_reference_run(connection, points, min_pts, weights=weights)
    tree_query = t"""
        SELECT cluster_id, first_position, last_position, parent_id, depth, is_leaf, size
        FROM optics.xi_tree({run_id}, {xi}, 2)
    """
    tree = {
        cluster_id: XiCluster(set(range(first_position, last_position + 1)), *columns)
        for cluster_id, first_position, last_position, *columns in connection.execute(tree_query)
    }
    label_query = t"SELECT point_id, cluster_id FROM optics.xi({run_id}, {xi}, 2, false) ORDER BY position"
    keys, labels = zip(*connection.execute(label_query), strict=True)

    def find_smallest(cluster_ids):
        return min(cluster_ids, key=lambda cluster_id: len(tree[cluster_id].positions), default=None)

    assert sorted(tree) == list(range(len(tree)))
    for cluster in tree.values():
        ancestor_ids = [other_id for other_id, other in tree.items() if other.positions > cluster.positions]
        assert (cluster.parent_id, cluster.depth) == (find_smallest(ancestor_ids), len(ancestor_ids))
        assert cluster.is_leaf == (not any(other.positions < cluster.positions for other in tree.values()))
        assert cluster.size == sum(weights[keys[position]] if weights else 1 for position in cluster.positions)
    assert list(labels) == [
        find_smallest(cluster_id for cluster_id, cluster in tree.items() if position in cluster.positions)
        for position in range(len(points))
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("0", "xi must be between 0 and 1, such as 0.05, got 0"),
        ("1", "xi must be between 0 and 1, such as 0.05, got 1"),
        ("'NaN'", "xi must be between 0 and 1, such as 0.05, got NaN"),
        ("0.1, 0", "min_cluster_size must be from 1 to .*, got 0"),
        ("variant => 'r'", "variant must be 'default' or 'sklearn', got 'r'"),
    ],
)
def test_xi_rejects_invalid_arguments(connection, arguments, message):
    run_id = store_reference_run(connection, [0, 1], 2)
    with pytest.raises(psycopg.DataError, match=message):
        fetch_labels(connection, f"xi(%s, {arguments})", run_id)
