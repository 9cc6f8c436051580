"""Writing each site's record: its border, its edges within either endpoint's core distance, and its spanning edges.

Distances are reduced until they are written.
"""

from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.distance import (
    KernelParameters,
    add_tie_tolerance,
    compute_box_distances,
    compute_site_distances,
    convert_to_distance,
)
from pgoptics.kernels.graph.edge_limit import EdgeLimit
from pgoptics.kernels.graph.layout import (
    GHOST,
    HEADER_WORDS,
    ISOLATED,
    WEIGHTED_EDGE_WORDS,
    Graph,
    shift_record_offsets,
    write_header,
    write_weighted_edge,
)
from pgoptics.kernels.primitives.intrinsics import find_lowest_bit
from pgoptics.kernels.primitives.simd import (
    LANE_COUNT,
    broadcast_scalar,
    compare_less_equal,
    load_lanes,
    make_lane_mask,
    reduce_maximum,
    reduce_minimum,
    select_lanes,
    store_lanes,
    take_maximum,
)
from pgoptics.kernels.spatial.kd_tree import (
    Tree,
    allocate_search_stack,
    get_site_range,
    is_leaf,
    map_leaf_ranges,
    push_children,
    start_search,
)
from pgoptics.kernels.spatial.points import Points
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder
from pgoptics.runtime.thread_pool import ThreadPool

_INITIAL_BUFFER_WORDS = 1 << 18
_INITIAL_CANDIDATE_CAPACITY = 63
_LEAVES_PER_MASK = 4  # their lanes fill one 64-bit mask
_NOT_SEARCHED = -1  # in place of a count of candidate leaves


class RecordInputs(NamedTuple):
    """What the records are computed from. Site and point arrays are in tree order."""

    reduced_cores: Array
    """float64 (sites + LANE_COUNT,)."""
    radii: Array
    """float64 (sites + LANE_COUNT,): the reduced core distance plus the tie tolerance, capped at ε."""
    node_max_radii: Array
    """float64 (tree nodes,): the greatest radius under the node."""
    keys: Array
    """int64 (points,)."""
    is_halo: Array
    """int64 (points,), or empty."""
    spanning_edges: Array
    """The result of `find_spanning_edges`."""


class NeighbourScratch(NamedTuple):
    """One thread's state. A candidate is a leaf that may contain a neighbour of a site in the current leaf."""

    stack: Array
    candidates: Array
    """int64 (capacity, 2): each candidate's first site and lane mask."""
    reduced_distances: Array
    """float64 (capacity * LANE_COUNT,): from the current site to each lane of each candidate."""
    neighbours: Array
    """int64 (capacity * LANE_COUNT,): the indexes into `reduced_distances` of the current site's neighbours."""


def build_edge_records(
    points: Points,
    tree: Tree,
    reduced_cores: Array,
    spanning_edges: Array,
    parameters: KernelParameters,
    edge_limit: EdgeLimit,
    allocator: ArrayAllocator,
    pool: ThreadPool,
) -> Graph:
    """Write the records of all sites outside the halo, and return the graph."""
    inputs = RecordInputs(
        reduced_cores=reduced_cores,
        radii=allocator.allocate_zeros(len(reduced_cores), np.float64),
        node_max_radii=allocator.allocate_zeros(len(tree.nodes), np.float64),
        keys=points.attributes.keys,
        is_halo=points.is_halo,
        spanning_edges=spanning_edges,
    )
    _compute_radii(tree, inputs, parameters)
    record_offsets = allocator.allocate_zeros(points.size, np.int64)
    builder = ArrayBuilder(allocator, np.int32, _estimate_word_count(tree, parameters.min_pts))

    def write_leaves(leaves: Array) -> tuple[int, int]:
        buffer = allocator.allocate_zeros(_INITIAL_BUFFER_WORDS, np.int32)
        candidate_capacity = _INITIAL_CANDIDATE_CAPACITY
        total_site_count = total_edge_count = 0
        while len(leaves):
            scratch = _allocate_scratch(tree, candidate_capacity, allocator)
            start_site = int(tree.nodes[leaves[0]]["start"])
            spanning_index = int(spanning_edges.searchsorted(start_site << 32))
            leaf_count, word_count, site_count, edge_count, candidate_count = _write_records(
                tree, inputs, parameters, leaves, spanning_index, scratch, buffer, record_offsets
            )
            edge_limit.add_edges(edge_count)
            total_site_count += site_count
            total_edge_count += edge_count
            if leaf_count:
                stop_site = tree.nodes[leaves[leaf_count - 1]]["stop"]
                written_offsets = record_offsets[tree.point_offsets[start_site] : tree.point_offsets[stop_site]]
                shift_record_offsets(written_offsets, builder.append_values(buffer[:word_count]))
            if candidate_count > candidate_capacity:
                candidate_capacity = 2 * candidate_count
            elif not leaf_count:  # the records of one leaf overflow the buffer
                buffer = allocator.allocate_zeros(4 * len(buffer), np.int32)
            leaves = leaves[leaf_count:]
        return total_site_count, total_edge_count

    counts = map_leaf_ranges(write_leaves, tree, parameters.min_pts, pool)
    return Graph(
        records=builder.build_array(),
        record_offsets=record_offsets,
        attributes=points.attributes,
        site_count=sum(site_count for site_count, _ in counts),
        edge_count=sum(edge_count for _, edge_count in counts),
    )


def _estimate_word_count(tree: Tree, min_pts: int) -> int:
    """Estimate the total length of the records, which is the initial capacity of their array."""
    site_count = len(tree.weights)
    if not site_count:
        return 0
    neighbour_count = min(min_pts / max(1, tree.weights.mean()), site_count)
    return int(site_count * (HEADER_WORDS + 2.2 * neighbour_count + 4))


def _allocate_scratch(tree: Tree, candidate_capacity: int, allocator: ArrayAllocator) -> NeighbourScratch:
    padded_capacity = candidate_capacity + _LEAVES_PER_MASK
    return NeighbourScratch(
        stack=allocate_search_stack(tree),
        candidates=allocator.allocate_zeros((padded_capacity, 2), np.int64),
        reduced_distances=allocator.allocate_zeros(padded_capacity * LANE_COUNT, np.float64),
        neighbours=allocator.allocate_zeros(padded_capacity * LANE_COUNT, np.int64),
    )


@compile_kernel
def _compute_radii(tree: Tree, inputs: RecordInputs, parameters: KernelParameters) -> None:
    """Fill `radii` and `node_max_radii`. The radius is -1 in a group that has no core point."""
    max_radii = inputs.node_max_radii
    for node in range(len(tree.nodes)):
        if is_leaf(tree, node):
            start, stop = get_site_range(tree, node)
            if tree.weights[start]:
                radii = add_tie_tolerance(load_lanes(inputs.reduced_cores, start), parameters)
            else:
                radii = broadcast_scalar(-1.0)
            store_lanes(inputs.radii, start, radii)  # the next leaf overwrites the excess lanes
            max_radii[node] = reduce_maximum(select_lanes(make_lane_mask(stop - start), radii, -1.0))
        else:
            max_radii[node] = max(max_radii[tree.nodes[node].left], max_radii[node - 1])


@compile_kernel
def _write_records(
    tree: Tree,
    inputs: RecordInputs,
    parameters: KernelParameters,
    leaves: Array,
    spanning_index: int,
    scratch: NeighbourScratch,
    buffer: Array,
    record_offsets: Array,
) -> tuple[int, int, int, int, int]:
    """Write the records of whole leaves to int32 `buffer`, until it or `scratch` is full.

    `spanning_index` is the index of the first leaf's first spanning edge. Returns the number of completed leaves, their
    word, site and edge counts, and the candidate count of the last leaf attempted.
    """
    offset = site_count = edge_count = candidate_count = 0
    for leaf_index in range(len(leaves)):
        completed_counts = (leaf_index, offset, site_count, edge_count)
        start, stop = get_site_range(tree, signed(leaves[leaf_index]))
        candidate_count = _NOT_SEARCHED
        for site in range(start, stop):
            first_point = signed(tree.point_offsets[site])
            spanning_start = spanning_index
            while spanning_index < len(inputs.spanning_edges) and inputs.spanning_edges[spanning_index] >> 32 == site:
                spanning_index += 1
            record_offset = GHOST
            if not (len(inputs.is_halo) and inputs.is_halo[first_point]):
                if candidate_count < 0:
                    candidate_count = _find_candidate_leaves(tree, inputs, signed(leaves[leaf_index]), scratch)
                if candidate_count + _LEAVES_PER_MASK > len(scratch.candidates):
                    return (*completed_counts, candidate_count)
                neighbour_count = _find_neighbours(tree, inputs, site, candidate_count, scratch)
                max_degree = neighbour_count + spanning_index - spanning_start
                if offset + HEADER_WORDS + WEIGHTED_EDGE_WORDS * max_degree > len(buffer):
                    return (*completed_counts, candidate_count)
                spanning_edges = inputs.spanning_edges[spanning_start:spanning_index]
                next_offset, degree = _write_record(
                    tree, inputs, parameters, site, neighbour_count, spanning_edges, scratch, buffer, offset
                )
                record_offset = offset if next_offset > offset else ISOLATED
                offset = next_offset
                site_count += 1
                edge_count += degree
            for point in range(first_point, tree.point_offsets[site + 1]):
                record_offsets[point] = record_offset
    return len(leaves), offset, site_count, edge_count, candidate_count


@compile_inline
def _find_candidate_leaves(tree: Tree, inputs: RecordInputs, leaf: int, scratch: NeighbourScratch) -> int:
    """List as many candidates for `leaf` as fit in `scratch`, and return the count of all of them."""
    start, stop = get_site_range(tree, leaf)
    candidate_count = 0
    stack_size = start_search(tree, leaf, scratch.stack)
    leaf_radii = load_lanes(inputs.radii, start)
    while stack_size:
        stack_size -= 1
        node = scratch.stack[stack_size]
        radii = take_maximum(leaf_radii, inputs.node_max_radii[unsigned(node)])
        search_mask = compare_less_equal(compute_box_distances(tree, start, node), radii) & make_lane_mask(stop - start)
        if not search_mask:
            continue
        if not is_leaf(tree, node):
            stack_size = push_children(tree, node, start, search_mask, scratch.stack, stack_size)
            continue
        if candidate_count < len(scratch.candidates):
            candidate_start, candidate_stop = get_site_range(tree, node)
            scratch.candidates[candidate_count, 0] = candidate_start
            scratch.candidates[candidate_count, 1] = make_lane_mask(candidate_stop - candidate_start)
        candidate_count += 1
    return candidate_count


@compile_inline
def _find_neighbours(
    tree: Tree, inputs: RecordInputs, site: int, candidate_count: int, scratch: NeighbourScratch
) -> int:
    """List the sites within either endpoint's radius of `site`, including itself, and return their count."""
    neighbour_count = combined_mask = 0
    radius = inputs.radii[site]
    for index in range(candidate_count):
        start, leaf_mask = scratch.candidates[index, 0], scratch.candidates[index, 1]
        reduced_distances = compute_site_distances(tree, start, site)
        store_lanes(scratch.reduced_distances, index * LANE_COUNT, reduced_distances)
        radii = take_maximum(load_lanes(inputs.radii, start), radius)
        neighbour_mask = compare_less_equal(reduced_distances, radii) & leaf_mask
        combined_mask |= neighbour_mask << (index % _LEAVES_PER_MASK * LANE_COUNT)
        # One loop over the bits of several leaves has fewer branch mispredictions than a loop for each leaf.
        if index % _LEAVES_PER_MASK == _LEAVES_PER_MASK - 1 or index == candidate_count - 1:
            while combined_mask:
                first_lane = index // _LEAVES_PER_MASK * _LEAVES_PER_MASK * LANE_COUNT
                scratch.neighbours[unsigned(neighbour_count)] = first_lane + find_lowest_bit(combined_mask)
                neighbour_count += 1
                combined_mask &= combined_mask - 1
    return neighbour_count


@compile_inline
def _get_neighbour(scratch: NeighbourScratch, index: int) -> tuple[int, float]:
    """Return the site and the reduced distance of a listed neighbour."""
    flat_index = unsigned(scratch.neighbours[index])
    candidate, lane = flat_index // unsigned(LANE_COUNT), flat_index % unsigned(LANE_COUNT)
    return unsigned(scratch.candidates[candidate, 0]) + lane, scratch.reduced_distances[flat_index]


@compile_inline
def _write_record(
    tree: Tree,
    inputs: RecordInputs,
    parameters: KernelParameters,
    site: int,
    neighbour_count: int,
    spanning_edges: Array,
    scratch: NeighbourScratch,
    buffer: Array,
    offset: int,
) -> tuple[int, int]:
    """Write the record of `site`, unless no core point reaches it. Return the next offset and the edge count."""
    first_point = signed(tree.point_offsets[site])
    reduced_core = inputs.reduced_cores[site]
    reduced_border_distance = np.inf
    for index in range(neighbour_count):
        neighbour, reduced_distance = _get_neighbour(scratch, index)
        reduced_border_distance = min(reduced_border_distance, max(reduced_distance, inputs.reduced_cores[neighbour]))
    if reduced_border_distance == np.inf:
        return offset, 0

    # One pass chooses the border node, writes the core edges, and moves the other neighbours to the list's front.
    max_tied_reachability = reduce_minimum(add_tie_tolerance(broadcast_scalar(reduced_border_distance), parameters))
    border_distance = convert_to_distance(reduced_border_distance)
    border_node = -1
    next_offset = offset + HEADER_WORDS
    weighted_edge_count = 0
    for index in range(neighbour_count):
        neighbour, reduced_distance = _get_neighbour(scratch, index)
        target = signed(tree.point_offsets[neighbour])
        reduced_reachability = max(reduced_distance, inputs.reduced_cores[neighbour])
        if (
            reduced_reachability <= max_tied_reachability
            and convert_to_distance(reduced_reachability) == border_distance
            and (border_node < 0 or inputs.keys[target] < inputs.keys[border_node])
        ):
            border_node = target
        # Both stores are unconditional and only the cursors are conditional, which avoids unpredictable branches.
        buffer[unsigned(next_offset)] = target - first_point
        next_offset += (reduced_distance <= reduced_core) & (target != first_point)
        scratch.neighbours[unsigned(weighted_edge_count)] = scratch.neighbours[index]
        weighted_edge_count += reduced_distance > reduced_core
    core_edge_count = next_offset - offset - HEADER_WORDS
    if reduced_core == np.inf:  # a non-core site has no outgoing edges
        next_offset = offset + HEADER_WORDS
        core_edge_count = 0

    for index in range(weighted_edge_count):
        neighbour, reduced_distance = _get_neighbour(scratch, index)
        relative_target = tree.point_offsets[neighbour] - first_point
        next_offset = write_weighted_edge(buffer, next_offset, relative_target, convert_to_distance(reduced_distance))
    for index in range(len(spanning_edges)):
        if index == 0 or spanning_edges[index] != spanning_edges[index - 1]:
            target_site = spanning_edges[index] & 0xFFFFFFFF
            lane_distances = compute_site_distances(tree, target_site, site)
            distance = convert_to_distance(reduce_minimum(select_lanes(1, lane_distances, np.inf)))  # lane 0
            relative_target = tree.point_offsets[target_site] - first_point
            next_offset = write_weighted_edge(buffer, next_offset, relative_target, distance)
            weighted_edge_count += 1

    core_distance = convert_to_distance(reduced_core)
    write_header(
        buffer, offset, core_distance, border_distance, border_node - first_point, core_edge_count, weighted_edge_count
    )
    return next_offset, core_edge_count + weighted_edge_count
