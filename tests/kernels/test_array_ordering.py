"""`order_array` against the reference implementation and scikit-learn."""

import weakref

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.cluster import OPTICS

from pgoptics import InputError
from pgoptics.kernels import array_ordering
from pgoptics.kernels.array_ordering import order_array
from pgoptics.kernels.graph import edge_limit, from_points
from pgoptics.metrics.haversine import HaversineMetric
from support.point_generators import DISTRIBUTIONS, generate_tied_points
from support.reference_optics import assert_orderings_equal, compute_reference_ordering


@pytest.mark.parametrize("example_count", [40, pytest.param(600, marks=pytest.mark.slow)])
def test_order_array_equals_reference(example_count):
    @settings(max_examples=example_count)
    @given(
        seed=st.integers(0, 2**32),
        distribution=st.sampled_from(DISTRIBUTIONS),
        point_count=st.integers(0, 400),
        axis_count=st.sampled_from([1, 2, 2, 3, 7]),
        min_pts=st.sampled_from([1, 2, 3, 4, 5, 10, 40]),
        eps=st.sampled_from([1.0, 2**0.5, 2.0, 0.3, 5.0, np.inf, np.inf]),
        start=st.sampled_from(["any", "core"]),
        is_weighted=st.booleans(),
    )
    @example(0, "duplicates", 400, 2, 300, np.inf, "any", True)  # a min_pts that selects the heap search
    def check_example(seed, distribution, point_count, axis_count, min_pts, eps, start, is_weighted):
        random = np.random.default_rng(seed)
        points = generate_tied_points(random, distribution, point_count, axis_count)
        weights = random.integers(1, 4, point_count) if is_weighted else None
        actual = order_array(points, min_pts, eps, weights=weights, core_first=start == "core")
        assert_orderings_equal(actual, compute_reference_ordering(points, min_pts, eps, weights, start))

    check_example()


@pytest.mark.slow
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("min_pts", "eps", "max_weight"), [(2, np.inf, 1), (6, 3.0, 1), (300, np.inf, 1), (5000, 9.0, 900)]
)
def test_order_array_deep_tree_and_large_min_pts(distribution, min_pts, eps, max_weight):
    random = np.random.default_rng(min_pts)
    points = generate_tied_points(random, distribution, 1500, 2)
    weights = random.integers(1, max_weight + 1, 1500)
    actual = order_array(points, min_pts, eps, weights=weights, workers=2)
    assert_orderings_equal(actual, compute_reference_ordering(points, min_pts, eps, weights))


@pytest.mark.slow
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_order_array_is_independent_of_worker_count(distribution):
    points = generate_tied_points(np.random.default_rng(1), distribution, 300_000, 2)
    assert_orderings_equal(order_array(points, 4, workers=3), order_array(points, 4))


@pytest.mark.slow
@pytest.mark.parametrize(("axis_count", "min_pts", "eps"), [(2, 5, np.inf), (3, 10, 0.6), (6, 3, np.inf)])
def test_order_array_equals_sklearn_on_continuous_data(axis_count, min_pts, eps):
    points = np.random.default_rng(axis_count).normal(size=(600, axis_count))
    actual = order_array(points, min_pts, eps)
    expected = OPTICS(min_samples=min_pts, max_eps=eps).fit(points)
    np.testing.assert_array_equal(actual.order, expected.ordering_)
    np.testing.assert_allclose(actual.reachability, expected.reachability_[actual.order], rtol=1e-12)
    np.testing.assert_allclose(actual.core_distance, expected.core_distances_[actual.order], rtol=1e-12)
    predecessors = np.where(actual.predecessor < 0, -1, actual.order[actual.predecessor])
    np.testing.assert_array_equal(predecessors, expected.predecessor_[actual.order])


def test_order_array_is_exact_with_few_nodata_rows():
    points = np.random.default_rng(0).uniform(0, 100, (1500, 2))
    points[::500, 0] = -3.4e38
    assert_orderings_equal(order_array(points, 5), compute_reference_ordering(points, 5))


@pytest.mark.parametrize(
    ("point_count", "base_limit"),
    [(2_000, 1000), pytest.param(40_000, edge_limit.BASE_EDGE_LIMIT, marks=pytest.mark.slow)],
)
def test_order_array_rejects_quadratic_ties(point_count, base_limit, monkeypatch):
    monkeypatch.setattr(edge_limit, "BASE_EDGE_LIMIT", base_limit)
    points = np.random.default_rng(0).uniform(0, 100, (point_count, 2))
    order_array(points, 5)
    points[::2, 0] = -3.4e38
    with pytest.raises(InputError, match="nodata"):
        order_array(points, 5)


def test_order_array_metric_converts_eps_and_every_distance():
    points = np.array([[0.0, 0.0], [0.0, 1.0], [0.0, 2.05]])
    original_points = points.copy()
    ordering = order_array(points, 2, 1.02, metric=HaversineMetric())  # the second gap's chord is within 1.02
    np.testing.assert_allclose(ordering.reachability, [np.inf, 1, np.inf])
    np.testing.assert_allclose(ordering.core_distance, [1, 1, np.inf])
    np.testing.assert_allclose(ordering.border_distance, [1, 1, np.inf])
    np.testing.assert_array_equal(points, original_points)


def test_order_array_frees_tree_before_traversal(monkeypatch):
    build_tree, traverse_graph = from_points.build_tree, array_ordering.traverse_graph
    references = []

    def build_tracked_tree(*arguments):
        tree = build_tree(*arguments)
        references.extend([weakref.ref(tree.boxes), weakref.ref(tree.coordinates)])
        return tree

    def traverse_after_check(*arguments, **options):
        assert [reference() is None for reference in references] == [True, True]
        return traverse_graph(*arguments, **options)

    monkeypatch.setattr(from_points, "build_tree", build_tracked_tree)
    monkeypatch.setattr(array_ordering, "traverse_graph", traverse_after_check)
    order_array(np.random.default_rng(0).normal(size=(100, 2)), 3)
