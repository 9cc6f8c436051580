"""The graph from a list of pairs, against the reference implementation."""

import numpy as np
import pytest

from pgoptics.kernels.graph.from_pairs import build_graph_from_pairs
from pgoptics.kernels.spatial.points import PointAttributes
from pgoptics.kernels.traversal.start_order import compute_start_order
from pgoptics.kernels.traversal.traverse import DISTANCE_FIELDS, traverse_graph
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool
from support.point_generators import DISTRIBUTIONS, generate_tied_points
from support.reference_optics import compute_distance_matrix, compute_reference_ordering


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_graph_from_pairs_equals_reference(distribution):
    random, allocator = np.random.default_rng(0), ArrayAllocator()
    points = generate_tied_points(random, distribution, 150, 2)
    attributes = PointAttributes(keys=np.arange(150), weights=random.integers(1, 4, 150))
    distances = compute_distance_matrix(points)
    sources, targets = map(np.ascontiguousarray, np.nonzero(distances <= 2))
    pair_distances = distances[sources, targets]
    graph = build_graph_from_pairs(attributes, sources, targets, pair_distances, 6, allocator, ThreadPool())
    rows = traverse_graph(graph, compute_start_order(graph, allocator), allocator).rows
    expected = compute_reference_ordering(points, 6, 2, attributes.weights)
    np.testing.assert_array_equal(rows["key"], expected.order)
    for field in (*DISTANCE_FIELDS, "predecessor"):
        np.testing.assert_array_equal(rows[field], getattr(expected, field), err_msg=field)
