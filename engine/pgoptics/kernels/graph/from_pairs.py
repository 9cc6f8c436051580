"""Building the graph from all pairs within ε, measured by the caller.

Each point is a separate site, and every edge is a weighted edge. Distances in this module are not reduced.
"""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel
from pgoptics.kernels.graph.layout import (
    BORDER_DISTANCE,
    BORDER_NODE,
    CORE_DISTANCE,
    EDGE_REACHABILITY,
    HEADER_WORDS,
    WEIGHTED_EDGE_COUNT,
    WEIGHTED_EDGE_WORDS,
    Graph,
    write_header,
    write_weighted_edge,
)
from pgoptics.kernels.primitives.intrinsics import read_float64, write_float64
from pgoptics.kernels.spatial.points import PointAttributes
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool

_TASK_NODES = 1 << 12


def build_graph_from_pairs(
    attributes: PointAttributes,
    sources: Array,
    targets: Array,
    distances: Array,
    min_pts: int,
    allocator: ArrayAllocator,
    pool: ThreadPool,
) -> Graph:
    """Build the graph whose nodes have `attributes`.

    `sources` and `targets` are int64 (pairs,) node indexes, and `distances` is float64 (pairs,), in any order. They
    must list each pair in both directions, and each node paired with itself.
    """
    node_count, pair_count = len(attributes.keys), len(sources)
    record_offsets = allocator.allocate_zeros(node_count, np.int64)
    records = allocator.allocate_zeros(HEADER_WORDS * node_count + WEIGHTED_EDGE_WORDS * pair_count, np.int32)

    def set_core_distances(start: int, stop: int) -> None:
        _set_core_distances(records, record_offsets, attributes.weights, min_pts, start, stop)

    _fill_records(sources, targets, distances, records, record_offsets)
    pool.map_ranges(set_core_distances, node_count, _TASK_NODES)
    _set_borders(records, record_offsets, attributes.keys)
    return Graph(records, record_offsets, attributes, site_count=node_count, edge_count=pair_count)


@compile_kernel
def _fill_records(sources: Array, targets: Array, distances: Array, records: Array, record_offsets: Array) -> None:
    """Group the pairs by source with a counting sort. An edge's reachability is at first its distance."""
    for source in sources:
        record_offsets[source] += 1
    offset = 0
    for node in range(len(record_offsets)):
        write_header(records, offset, np.inf, np.inf, 0, 0, 0)
        edge_count = record_offsets[node]
        record_offsets[node] = offset
        offset = offset + HEADER_WORDS + WEIGHTED_EDGE_WORDS * edge_count
    for pair in range(len(sources)):
        offset = record_offsets[sources[pair]]
        _, edges_stop, _ = _get_edge_range(records, offset)
        write_weighted_edge(records, edges_stop, targets[pair] - sources[pair], distances[pair])
        records[offset + WEIGHTED_EDGE_COUNT] += 1


@compile_inline
def _get_edge_range(records: Array, offset: int) -> tuple[int, int, int]:
    """Return the start, stop and step of the edge offsets in the record at `offset`."""
    start = offset + HEADER_WORDS
    return start, start + WEIGHTED_EDGE_WORDS * records[offset + WEIGHTED_EDGE_COUNT], WEIGHTED_EDGE_WORDS


@compile_kernel
def _set_core_distances(
    records: Array, record_offsets: Array, weights: Array, min_pts: int, start: int, stop: int
) -> None:
    """Set the core distances of the nodes `start` to `stop`, and raise their edges' reachabilities to them.

    A core distance is found by bisection, with both bounds snapped to edge distances. A non-core node loses its edges.
    """
    for node in range(start, stop):
        offset = record_offsets[node]
        lower_bound = 0.0
        core_distance = radius = np.inf
        while lower_bound < core_distance:
            total_weight = 0
            max_inside = 0.0
            min_outside = np.inf
            for edge in range(*_get_edge_range(records, offset)):
                distance = read_float64(records, edge + EDGE_REACHABILITY)
                if distance <= radius:
                    total_weight += min(weights[node + records[edge]], min_pts) if len(weights) else 1
                    max_inside = max(max_inside, distance)
                else:
                    min_outside = min(min_outside, distance)
            if total_weight >= min_pts:
                core_distance = max_inside
            else:
                lower_bound = min_outside
            radius = lower_bound + (core_distance - lower_bound) / 2
            radius = radius if radius < core_distance else lower_bound
        write_float64(records, offset + CORE_DISTANCE, core_distance)
        if core_distance == np.inf:
            records[offset + WEIGHTED_EDGE_COUNT] = 0
        for edge in range(*_get_edge_range(records, offset)):
            reachability = max(core_distance, read_float64(records, edge + EDGE_REACHABILITY))
            write_float64(records, edge + EDGE_REACHABILITY, reachability)


@compile_kernel
def _set_borders(records: Array, record_offsets: Array, keys: Array) -> None:
    """Set each node's border to the source of its incoming edge with the least reachability, then the least key."""
    for node in range(len(record_offsets)):
        for edge in range(*_get_edge_range(records, record_offsets[node])):
            target = node + records[edge]
            reachability = read_float64(records, edge + EDGE_REACHABILITY)
            target_offset = record_offsets[target]
            border_distance = read_float64(records, target_offset + BORDER_DISTANCE)
            if reachability < border_distance or (
                reachability == border_distance and keys[node] < keys[target + records[target_offset + BORDER_NODE]]
            ):
                write_float64(records, target_offset + BORDER_DISTANCE, reachability)
                records[target_offset + BORDER_NODE] = node - target
