"""Arrays under a memory budget, and in the spool."""

import numpy as np

from pgoptics.runtime.allocator import ArrayAllocator, ArrayBuilder
from pgoptics.runtime.thread_pool import ThreadPool
from support.point_generators import generate_tied_points
from support.reference_optics import compute_reference_ordering
lazy from pgoptics.kernels.distance import make_kernel_parameters
lazy from pgoptics.kernels.graph.from_points import build_graph
lazy from pgoptics.kernels.spatial.points import allocate_points
lazy from pgoptics.kernels.traversal.start_order import compute_start_order
lazy from pgoptics.kernels.traversal.traverse import traverse_graph


def test_kernels_accept_spooled_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr("pgoptics.runtime.allocator.MIN_BUDGETED_BYTES", 1)
    coordinates = generate_tied_points(np.random.default_rng(0), "skewed", 900, 2)
    allocator = ArrayAllocator(0, tmp_path)
    points = allocate_points(900, 2, allocator)
    points.coordinates[:, :900] = coordinates.T
    points.attributes.keys[:] = np.arange(900)
    graph = build_graph(points, make_kernel_parameters(4, np.inf), allocator, ThreadPool(2))
    rows = traverse_graph(graph, compute_start_order(graph, allocator), allocator).rows
    assert allocator.memory_bytes == 0
    assert allocator.spool_bytes > 0
    np.testing.assert_array_equal(rows["key"], compute_reference_ordering(coordinates, 4).order)


def test_array_builder_moves_to_spool_and_releases_its_bytes(tmp_path):
    allocator = ArrayAllocator(2**20, tmp_path)
    builder = ArrayBuilder(allocator, np.int64)
    starts = [builder.append_values(np.arange(start, start + 10_000)) for start in range(0, 500_000, 10_000)]
    values = builder.build_array()
    assert starts == list(range(0, 500_000, 10_000))
    np.testing.assert_array_equal(values, np.arange(500_000))
    assert (allocator.memory_bytes, allocator.spool_bytes) == (0, 4_000_000)
    del values
    assert allocator.spool_bytes == 0
