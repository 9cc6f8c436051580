"""Calling every kernel on a tiny input, which compiles it or loads it from the cache.

numba compiles a specialization for each combination of argument types, and an array's type includes its layout. Every
combination that a run uses must occur here. Any other would compile in the running process, outside its memory budget.
"""

import numpy as np

from pgoptics.kernels.array_ordering import order_array
from pgoptics.kernels.compilation.cache import mark_cache_complete, mark_kernels_loaded
from pgoptics.kernels.copy_encoder import count_degenerate_cores, encode_rows, find_field_offsets
from pgoptics.kernels.distance import make_kernel_parameters
from pgoptics.kernels.geocentric import convert_chords_to_arcs, convert_to_geocentric, find_max_chord
from pgoptics.kernels.graph.from_pairs import build_graph_from_pairs
from pgoptics.kernels.graph.from_points import build_graph_with_densities
from pgoptics.kernels.primitives.string_arrays import find_string_offsets, rank_strings
from pgoptics.kernels.spatial.points import PointAttributes, allocate_points
from pgoptics.kernels.traversal.start_order import compute_start_order
from pgoptics.kernels.traversal.traverse import ROW_DTYPE, traverse_graph
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool


def load_main_kernels() -> None:
    """Load the kernels that every run uses."""
    order_array(np.arange(80.0).reshape(-1, 2), 2)
    mark_kernels_loaded()


def compile_all_kernels() -> None:
    """Compile every specialization that a run or the estimator uses, and mark the cache as complete."""
    load_main_kernels()
    allocator, pool = ArrayAllocator(), ThreadPool()
    zero = np.zeros(1, np.int64)
    string_buffer = np.zeros(1, np.uint8)

    convert_to_geocentric(np.zeros((3, 1)), 0, 1, 180.0, False, 1.0, 0.0)
    find_max_chord(1.0, 1.0)
    convert_chords_to_arcs(np.zeros(1), 1.0)
    convert_chords_to_arcs(np.zeros(2, ROW_DTYPE)["reachability"], 1.0)  # strided, which takes at least two rows

    find_string_offsets(string_buffer, zero)
    rank_strings(string_buffer, zero, zero, allocator)

    build_graph_with_densities(allocate_points(1, 2, allocator), make_kernel_parameters(1, 1.0), allocator, pool)
    graph = build_graph_from_pairs(PointAttributes(zero), zero, zero, np.zeros(1), 1, allocator, pool)
    ordering = traverse_graph(graph, compute_start_order(graph, allocator, core_first=True), allocator)
    count_degenerate_cores(ordering.rows)
    block = np.zeros(256, np.uint8)
    find_field_offsets(block, np.zeros(1, np.int64))
    encode_rows(np.zeros(1, np.int64), np.zeros((1, 1), np.int64), 0, string_buffer, string_buffer, 0, block)
    mark_cache_complete()
