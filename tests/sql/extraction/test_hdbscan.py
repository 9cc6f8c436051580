from dataclasses import dataclass, field
from fractions import Fraction
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import HDBSCAN

from support.point_generators import build_grid_strategy, build_per_point_strategy
from support.queries import fetch_scalar
from support.reference_optics import compute_core_distances, compute_distance_matrix
from support.runs import fetch_labels, group_by_label, store_reference_run


@dataclass
class ReferenceCluster:
    members: frozenset
    birth_level: float
    death_level: float = inf
    exit_levels: dict = field(default_factory=dict)  # by member that is in no child: the level at which it leaves
    children: list = field(default_factory=list)

    def iterate_subtree(self, depth=0):
        yield self, depth
        for child in self.children:
            yield from child.iterate_subtree(depth + 1)

    @property
    def stability(self):
        exit_lambdas = (compute_lambda(self.exit_levels.get(point, self.death_level)) for point in self.members)
        return sum(exit_lambda - compute_lambda(self.birth_level) for exit_lambda in exit_lambdas)

    def select_clusters(self):
        """Return the disjoint clusters of this subtree that have the maximum total stability."""
        descendants = [cluster for child in self.children for cluster in child.select_clusters()]
        return [self] if self.stability >= sum(cluster.stability for cluster in descendants) else descendants


def compute_lambda(level):
    """Return 1 / level as an exact fraction, so that equal stabilities compare equal."""
    if level == 0:
        return inf
    return 0 if level == inf else 1 / Fraction(level)


def build_reference_tree(points, min_pts, eps, min_cluster_size):
    """Return HDBSCAN's root cluster by definition: the components of the complete graph at each descending level."""
    distances = compute_distance_matrix(points)
    core_distances = compute_core_distances(distances, min_pts, eps, np.ones(len(points), int))
    mutual_reachability = np.maximum(
        np.where(distances <= eps, distances, inf), np.maximum.outer(core_distances, core_distances)
    )
    levels = np.unique(mutual_reachability)[::-1]

    def build_cluster(members, birth_level):
        cluster = ReferenceCluster(frozenset(members.tolist()), birth_level)
        for level in levels[levels < birth_level] if birth_level < inf else levels:
            _, component_ids = connected_components(mutual_reachability[np.ix_(members, members)] < level)
            is_core = core_distances[members] < level
            components = [members[(component_ids == component_id) & is_core] for component_id in set(component_ids)]
            components = [component for component in components if len(component) >= min_cluster_size]
            cluster.exit_levels |= dict.fromkeys(set(members).difference(*components), level)
            if len(components) != 1:
                cluster.death_level = level
                cluster.children = [build_cluster(component, level) for component in components]
                return cluster
            members = components[0]

    return build_cluster(np.arange(len(points)), inf)


def compute_outlier_score(exit_level, min_death_level):
    if exit_level == 0:
        return 0
    return 1 if exit_level == inf else 1 - min_death_level / exit_level


def assert_matches_reference(connection, points, min_pts, eps, min_cluster_size, weights):
    """Compare labels, scores and the tree with the reference on repeated rows, and return the run's id."""
    key_by_point = np.repeat(range(len(points)), weights or 1)
    root = build_reference_tree(np.array(points)[key_by_point], min_pts, eps, min_cluster_size)
    selected_clusters = [cluster for child in root.children for cluster in child.select_clusters()]
    expected_memberships, expected_scores = np.zeros(len(points)), np.zeros(len(points))
    for cluster, _ in root.iterate_subtree():
        min_death_level = min(descendant.death_level for descendant, _ in cluster.iterate_subtree())
        for point, level in cluster.exit_levels.items():
            key = key_by_point[point]
            expected_scores[key] = compute_outlier_score(level, min_death_level)
            for selected in selected_clusters:
                if point in selected.members:
                    expected_memberships[key] = 1 if level <= selected.death_level else selected.death_level / level

    run_id = store_reference_run(connection, points, min_pts, eps, weights)
    label_query = t"""
        SELECT cluster_id, membership, outlier_score
        FROM optics.hdbscan({run_id}, {min_cluster_size})
        ORDER BY point_id
    """
    labels, memberships, scores = zip(*connection.execute(label_query), strict=True)
    assert group_by_label(labels) == {
        frozenset(key_by_point[list(cluster.members)].tolist()) for cluster in selected_clusters
    }
    assert memberships == pytest.approx(expected_memberships)
    assert scores == pytest.approx(expected_scores)

    tree_query = t"""
        SELECT depth, size, birth_level, death_level, is_leaf, selected, stability
        FROM optics.hdbscan_tree({run_id}, {min_cluster_size})
    """
    tree = sorted(connection.execute(tree_query))
    expected_tree = sorted(
        (
            depth,
            len(cluster.members),
            cluster.birth_level,
            cluster.death_level,
            not cluster.children,
            cluster in selected_clusters,
            float(cluster.stability),
        )
        for cluster, depth in root.iterate_subtree()
    )
    assert [row[:-1] for row in tree] == [row[:-1] for row in expected_tree]
    assert [row[-1] for row in tree] == pytest.approx([row[-1] for row in expected_tree])
    return run_id


@pytest.mark.slow
@settings(max_examples=250)
@given(
    build_grid_strategy(1, 40, 20) | build_grid_strategy(2, 7, 20),
    st.integers(1, 4),
    st.sampled_from([3, inf]),
    st.integers(1, 5),
    st.data(),
)
def test_hdbscan_matches_reference_on_repeated_rows(connection, points, min_pts, eps, min_cluster_size, data):
    weights = data.draw(st.none() | build_per_point_strategy(points, st.sampled_from([1, 1, 1, 2, 5])))
    if sum(weights or [len(points)]) >= min_cluster_size:
        assert_matches_reference(connection, points, min_pts, eps, min_cluster_size, weights)


@pytest.mark.parametrize("seed", range(16))
def test_hdbscan_matches_reference_with_unsorted_edges(connection, seed):
    random = np.random.default_rng(seed)
    is_weighted = seed % 4 == 0
    min_cluster_size = int(random.choice([17, 18, 25, 33] if is_weighted else [9, 10, 17, 25]))
    # Blob sizes are close to min_cluster_size, so that an error of one point changes the result.
    centres = random.integers(0, 60, (8, 2))
    points = np.repeat(centres, random.integers(min_cluster_size - 2, min_cluster_size + 4, 8), axis=0)
    points = random.permutation(np.rint(points + random.normal(size=points.shape) * random.uniform(1, 4)))
    weights = random.integers(1, 3, len(points)).tolist() if is_weighted else None
    min_pts, eps = int(random.integers(1, 5)), random.choice([6, inf])
    run_id = assert_matches_reference(connection, points, min_pts, eps, min_cluster_size, weights)
    unsorted_edge_query = t"""
        SELECT count(*)
        FROM optics._compute_level_lower_bounds(optics._get_finished_run({run_id}), {min_cluster_size}), optics.ordering
        WHERE run_id = {run_id}
            AND has_lower_bounds
            AND greatest(reachability, core_distance) < lower_bounds[position / block_size + 1]
    """
    assert fetch_scalar(connection, unsorted_edge_query) > 0


@pytest.mark.parametrize("min_cluster_size", [8, None])
def test_lower_bounds_are_absent_without_a_block_size(connection, min_cluster_size):
    run_id = store_reference_run(connection, range(20), 2)
    query = t"SELECT * FROM optics._compute_level_lower_bounds(optics._get_finished_run({run_id}), {min_cluster_size})"
    assert connection.execute(query).fetchone() == (False, None, None)


@pytest.mark.parametrize("function", [t"_compute_single_linkage", t"_build_condensed_tree"], ids=["linkage", "tree"])
def test_result_fits_one_value_at_hard_row_limit(connection, function):
    def measure_result_bytes(point_count):
        run_id = store_reference_run(connection, range(point_count), 2)
        return fetch_scalar(connection, t"SELECT pg_column_size(result) FROM optics.{function:q}({run_id}, 20) result")

    bytes_per_point = (measure_result_bytes(300) - measure_result_bytes(100)) / 200
    assert 0 < bytes_per_point * 80_000_000 < 2**30


def test_hdbscan_tree_ids_match_labels(connection):
    run_id = store_reference_run(connection, [0, 1, 2, 10, 11, 12, 100, 101, 102, 103], 2)
    assert fetch_labels(connection, "hdbscan(%s, 3)", run_id) == [0, 0, 0, 1, 1, 1, 2, 2, 2, 2]
    query = t"SELECT cluster_id, parent_id, size FROM optics.hdbscan_tree({run_id}, 3) ORDER BY cluster_id"
    assert connection.execute(query).fetchall() == [(0, 4, 3), (1, 4, 3), (2, 3, 4), (3, None, 10), (4, 3, 6)]


def test_hdbscan_is_independent_of_key_order(connection):
    points = [3, 7, 11, 11]
    labels = fetch_labels(connection, "hdbscan(%s, 2)", store_reference_run(connection, points, 2))
    reversed_labels = fetch_labels(connection, "hdbscan(%s, 2)", store_reference_run(connection, points[::-1], 2))
    assert group_by_label(labels) == group_by_label(reversed_labels[::-1])


@pytest.mark.parametrize(
    ("points", "eps"), [([8, 6, 1, 10, 3, 2], inf), ([3, 8, 6, 5, 1, 2], inf), ([0, 10, 20, 30], 1), ([0], 1), ([], 1)]
)
def test_hdbscan_without_a_split_is_all_noise(connection, points, eps):
    run_id = store_reference_run(connection, points, 3, eps)
    assert fetch_labels(connection, "hdbscan(%s, 3)", run_id) == [None] * len(points)


def test_hdbscan_matches_sklearn_without_ties(connection):
    points = np.random.default_rng(1).normal(size=(400, 2)) + np.repeat([[0, 0], [6, 0], [0, 9], [20, 20]], 100, axis=0)
    expected = HDBSCAN(min_samples=1, min_cluster_size=8, copy=True).fit(points)
    run_id = store_reference_run(connection, points, 1)
    query = t"SELECT cluster_id, membership FROM optics.hdbscan({run_id}, 8) ORDER BY point_id"
    labels, memberships = zip(*connection.execute(query), strict=True)
    assert group_by_label(labels) == group_by_label(expected.labels_)
    assert memberships == pytest.approx(expected.probabilities_)


@pytest.mark.parametrize(("eps", "notice_count"), [(2, 1), (50, 0), (inf, 0)])
def test_hdbscan_raises_notice_if_eps_truncates_hierarchy(connection, eps, notice_count):
    run_id = store_reference_run(connection, [0, 1, 2, 20, 21, 22], 3, eps)
    notices = []
    connection.add_notice_handler(notices.append)
    assert fetch_labels(connection, "hdbscan(%s)", run_id) == [0, 0, 0, 1, 1, 1]
    connection.remove_notice_handler(notices.append)
    assert len(notices) == notice_count
