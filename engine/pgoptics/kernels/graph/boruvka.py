"""Spanning edges: the edges longer than both endpoints' core distances that the traversal can still take.

Each lies in some minimum spanning forest of the mutual reachability max(core(p), core(q), d(p, q)), which is the edge
weight here, so Borůvka's algorithm finds them. In each round a component records every spanning edge that ties with its
minimum outgoing edge, but merges along only one edge. Merging along all of them would lose spanning edges.

All distances and weights in this module are reduced.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.distance import KernelParameters, add_tie_tolerance, compute_box_distances, compute_site_distances
from pgoptics.kernels.graph.edge_limit import EdgeLimit
from pgoptics.kernels.primitives.intrinsics import find_lowest_bit
from pgoptics.kernels.primitives.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    compare_equal,
    compare_less,
    compare_less_equal,
    load_lanes,
    make_lane_mask,
    reduce_minimum,
    select_lanes,
    store_lanes,
    take_maximum,
    take_minimum,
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
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder
from pgoptics.runtime.thread_pool import ThreadPool

INACTIVE = 0  # the label of sites with no outgoing edge left: they are not core, or their component is complete
MIXED = -1  # the label of a tree node with sites of several active components

# A negative target, ~site, marks a spanning edge. The other outgoing edges are only candidates for the merge.
_OUTGOING_EDGE_DTYPE = np.dtype([("source", np.int32), ("target", np.int32), ("weight", np.float64)])
_INITIAL_BUFFER_EDGES = 1 << 14
_RELABEL_TASK_LEAVES = 1 << 15

# The offsets of the three rows of a search's scratch array, through which single lanes are read.
_WEIGHT_ROW = 0
_TARGET_ROW = LANE_COUNT
_LOWER_BOUND_ROW = 2 * LANE_COUNT


class Forest(NamedTuple):
    """The state of Borůvka's algorithm. Site arrays have shape (sites + LANE_COUNT,), and are in tree order."""

    reduced_cores: Array
    """float64, by site."""
    labels: Array
    """int32, by site: its component, or `INACTIVE`."""
    lower_bounds: Array
    """float64, by site: a bound on its outgoing edges' weights. Components only grow, so it holds in later rounds."""
    node_labels: Array
    """int32 (tree nodes,): the label that the active sites under the node share, or `INACTIVE` or `MIXED`."""
    node_min_cores: Array
    """float64 (tree nodes,): the least reduced core distance under the node."""


def find_spanning_edges(
    tree: Tree,
    reduced_cores: Array,
    parameters: KernelParameters,
    edge_limit: EdgeLimit,
    allocator: ArrayAllocator,
    pool: ThreadPool,
) -> Array:
    """Return the spanning edges in both directions, as sorted int64 `source << 32 | target`, with some duplicates."""
    forest = Forest(
        reduced_cores=reduced_cores,
        labels=allocator.allocate_zeros(len(reduced_cores), np.int32),
        lower_bounds=allocator.allocate_zeros(len(reduced_cores), np.float64),
        node_labels=allocator.allocate_zeros(len(tree.nodes), np.int32),
        node_min_cores=allocator.allocate_zeros(len(tree.nodes), np.float64),
    )
    map_leaf_ranges(partial(_merge_within_leaves, tree, forest), tree, parameters.min_pts, pool)
    builder = ArrayBuilder(allocator, np.int64)
    label_count = _assign_initial_labels(tree, forest)
    while label_count > 2:  # there are at least two components besides INACTIVE
        _label_internal_nodes(tree, forest)
        min_weights = allocator.allocate_zeros(label_count, np.float64)
        edges = _find_outgoing_edges(tree, forest, parameters, min_weights, edge_limit, allocator, pool)
        packed_edges = edges.view(np.int64)
        parents, new_labels = allocator.allocate_zeros((2, label_count), np.int32)
        label_count, packed_count = _merge_components(
            forest.labels, edges, packed_edges, parameters, min_weights, parents, new_labels
        )
        edge_limit.raise_if_exceeded(builder.size + packed_count)
        builder.append_values(packed_edges[:packed_count])
        _relabel_sites(tree, forest, new_labels, pool)
    spanning_edges = builder.build_array()
    spanning_edges.sort()
    return spanning_edges


def _relabel_sites(tree: Tree, forest: Forest, new_labels: Array, pool: ThreadPool) -> None:
    def relabel_range(start: int, stop: int) -> None:
        _relabel_leaves(tree, forest, tree.leaves[start:stop], new_labels)

    pool.map_ranges(relabel_range, len(tree.leaves), _RELABEL_TASK_LEAVES)


def _find_outgoing_edges(
    tree: Tree,
    forest: Forest,
    parameters: KernelParameters,
    min_weights: Array,
    edge_limit: EdgeLimit,
    allocator: ArrayAllocator,
    pool: ThreadPool,
) -> Array:
    """Return a superset of each component's minimum outgoing edge and of the spanning edges that tie with it."""
    builder = ArrayBuilder(allocator, _OUTGOING_EDGE_DTYPE, 3 * len(min_weights))
    min_weights[:] = np.inf

    def search_leaves(leaves: Array) -> None:
        buffer = allocator.allocate_zeros(_INITIAL_BUFFER_EDGES, _OUTGOING_EDGE_DTYPE)
        stack = allocate_search_stack(tree)
        scratch = np.zeros(3 * LANE_COUNT)
        while len(leaves):
            leaf_count, edge_count = _search_outgoing_edges(
                tree, forest, parameters, leaves, min_weights, buffer, stack, scratch
            )
            builder.append_values(buffer[:edge_count])
            # If no leaf was completed, the edges of one leaf overflow the buffer. Each counts in both directions.
            overflow_count = 0 if leaf_count else len(buffer)
            edge_limit.raise_if_exceeded(2 * (builder.size + overflow_count))
            if not leaf_count:
                buffer = allocator.allocate_zeros(4 * len(buffer), _OUTGOING_EDGE_DTYPE)
            leaves = leaves[leaf_count:]

    map_leaf_ranges(search_leaves, tree, parameters.min_pts, pool)
    return builder.build_array()


@compile_kernel
def _merge_within_leaves(tree: Tree, forest: Forest, leaves: Array) -> None:
    """Run a first round without a tree search.

    An edge whose weight is its source's core distance is a minimum outgoing edge, and is not a spanning edge. Each
    site's label becomes the first lane that it reaches by such an edge and that has a smaller core distance, or an
    equal one and a smaller index. If there is none, the label is the site's own lane.
    """
    for leaf in leaves:
        start, stop = get_site_range(tree, signed(leaf))
        reduced_cores = load_lanes(forest.reduced_cores, start)
        leaf_mask = make_lane_mask(stop - start)
        for site in range(start, stop):
            reduced_core = forest.reduced_cores[site]
            lane = site - start
            earlier_tie_mask = compare_equal(reduced_cores, reduced_core) & make_lane_mask(lane)
            denser_mask = compare_less(reduced_cores, reduced_core) | earlier_tie_mask
            within_core_mask = compare_less_equal(compute_site_distances(tree, start, site), reduced_core)
            target_mask = denser_mask & within_core_mask & leaf_mask
            forest.labels[site] = find_lowest_bit(target_mask) if target_mask else lane
            forest.lower_bounds[site] = reduced_core
        forest.node_min_cores[leaf] = reduce_minimum(select_lanes(leaf_mask, reduced_cores, np.inf))


@compile_kernel
def _assign_initial_labels(tree: Tree, forest: Forest) -> int:
    """Replace the lane links by component labels, and complete `node_min_cores`. Return the label count."""
    labels, min_cores = forest.labels, forest.node_min_cores
    label_count = 1
    for node in range(len(tree.nodes)):
        if not is_leaf(tree, node):
            min_cores[node] = min(min_cores[tree.nodes[node].left], min_cores[node - 1])
            continue
        start, stop = get_site_range(tree, node)
        for site in range(start, stop):  # a final label is complemented, to distinguish it from a lane link
            if forest.reduced_cores[site] == np.inf:
                labels[site] = ~INACTIVE
            elif labels[site] == site - start:
                labels[site] = ~label_count
                label_count += 1
        for site in range(start, stop):
            while labels[site] >= 0:
                labels[site] = labels[start + labels[site]]
        for site in range(start, stop):
            labels[site] = ~labels[site]
        _label_leaf(forest, node, start, stop)
    return label_count


@compile_inline
def _label_leaf(forest: Forest, leaf: int, start: int, stop: int) -> None:
    labels = load_lanes(forest.labels, start)
    active_mask = make_lane_mask(stop - start) & ~compare_equal(labels, INACTIVE)
    label = forest.labels[start + find_lowest_bit(active_mask)] if active_mask else INACTIVE
    forest.node_labels[leaf] = MIXED if active_mask & ~compare_equal(labels, label) else label


@compile_kernel
def _relabel_leaves(tree: Tree, forest: Forest, leaves: Array, new_labels: Array) -> None:
    for leaf in leaves:
        if forest.node_labels[leaf] != INACTIVE:
            start, stop = get_site_range(tree, signed(leaf))
            for site in range(unsigned(start), unsigned(stop)):
                forest.labels[site] = new_labels[np.uint32(forest.labels[site])]
            _label_leaf(forest, signed(leaf), start, stop)


@compile_kernel
def _label_internal_nodes(tree: Tree, forest: Forest) -> None:
    labels = forest.node_labels
    for node in range(len(labels)):
        if not is_leaf(tree, node):
            left, right = labels[tree.nodes[node].left], labels[node - 1]
            # INACTIVE is 0: the product tests whether either child has it, and the OR then gives the other's label.
            labels[node] = left | right if left == right or left * right == INACTIVE else MIXED


@compile_kernel
def _search_outgoing_edges(
    tree: Tree,
    forest: Forest,
    parameters: KernelParameters,
    leaves: Array,
    min_weights: Array,
    buffer: Array,
    stack: Array,
    scratch: Array,
) -> tuple[int, int]:
    """Fill `buffer` with outgoing edges that may have their component's minimum weight.

    Returns the number of `leaves` completed before the buffer was full, and the number of their edges.

    `min_weights` is float64 (labels,). Threads share it without a lock: it only prunes, and whichever write prevails
    is the weight of a listed edge.
    """
    edge_count = 0
    for leaf_index in range(len(leaves)):
        leaf = signed(leaves[leaf_index])
        if forest.node_labels[leaf] == INACTIVE:
            continue
        start, stop = get_site_range(tree, leaf)
        labels = load_lanes(forest.labels, start)
        reduced_cores = load_lanes(forest.reduced_cores, start)

        # Each lane searches up to the least weight known for its component.
        upper_bounds = broadcast_scalar(np.inf)
        remaining_mask = active_mask = make_lane_mask(stop - start) & ~compare_equal(labels, INACTIVE)
        while remaining_mask:
            label = forest.labels[start + find_lowest_bit(remaining_mask)]
            upper_bounds = select_lanes(compare_equal(labels, label), min_weights[label], upper_bounds)
            remaining_mask &= ~compare_equal(labels, label)
        radii = add_tie_tolerance(upper_bounds, parameters)
        active_mask &= compare_less_equal(load_lanes(forest.lower_bounds, start), radii)
        if not active_mask:
            continue

        completed_edge_count = edge_count
        best_weights = broadcast_scalar(np.inf)
        best_targets = broadcast_scalar(0.0)
        pruned_bounds = broadcast_scalar(np.inf)  # a lower bound on the weights of the edges into pruned nodes
        stack_size = start_search(tree, leaf, stack)
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            node_label = forest.node_labels[unsigned(node)]
            outgoing_mask = active_mask & ~compare_equal(labels, node_label)
            if node_label == INACTIVE or not outgoing_mask:
                continue
            node_bounds = take_maximum(compute_box_distances(tree, start, node), forest.node_min_cores[unsigned(node)])
            node_bounds = take_maximum(node_bounds, reduced_cores)
            search_mask = outgoing_mask & compare_less_equal(node_bounds, radii)
            if not search_mask:
                pruned_bounds = select_lanes(outgoing_mask, take_minimum(pruned_bounds, node_bounds), pruned_bounds)
                continue
            if not is_leaf(tree, node):
                stack_size = push_children(tree, node, start, search_mask, stack, stack_size)
                continue

            min_spanning = broadcast_scalar(np.inf)
            for site in range(*get_site_range(tree, node)):
                weights, spanning_mask = _compute_edge_weights(tree, forest, start, site)
                best_targets = select_lanes(compare_less(weights, best_weights), site, best_targets)
                best_weights = take_minimum(best_weights, weights)
                min_spanning = take_minimum(min_spanning, select_lanes(spanning_mask, weights, np.inf))
            improved_mask = active_mask & compare_less(best_weights, upper_bounds)
            if improved_mask:
                while improved_mask:
                    component_mask = compare_equal(labels, forest.labels[start + find_lowest_bit(improved_mask)])
                    min_weight = reduce_minimum(select_lanes(component_mask & active_mask, best_weights, np.inf))
                    upper_bounds = select_lanes(component_mask, min_weight, upper_bounds)
                    improved_mask &= ~component_mask
                radii = add_tie_tolerance(upper_bounds, parameters)
            if active_mask & compare_less_equal(min_spanning, radii) & compare_less(min_spanning, np.inf):
                if edge_count + LANE_COUNT * (LANE_COUNT + 1) > len(buffer):
                    return leaf_index, completed_edge_count
                active_radii = select_lanes(active_mask, radii, -1.0)
                edge_count = _append_spanning_edges(
                    tree, forest, start, node, active_radii, buffer, edge_count, scratch
                )

        if edge_count + LANE_COUNT > len(buffer):
            return leaf_index, completed_edge_count
        store_lanes(scratch, _WEIGHT_ROW, best_weights)
        store_lanes(scratch, _TARGET_ROW, best_targets)
        new_bounds = take_minimum(best_weights, pruned_bounds)
        new_bounds = select_lanes(active_mask, new_bounds, load_lanes(forest.lower_bounds, start))
        store_lanes(scratch, _LOWER_BOUND_ROW, new_bounds)
        for lane in range(stop - start):  # a store of all lanes would overwrite sites of another thread's leaf
            forest.lower_bounds[start + lane] = scratch[_LOWER_BOUND_ROW + lane]
        candidate_mask = active_mask & compare_less_equal(best_weights, take_minimum(upper_bounds, radii))
        while candidate_mask:
            lane = find_lowest_bit(candidate_mask)
            candidate_mask &= candidate_mask - 1
            label = forest.labels[start + lane]
            if scratch[_WEIGHT_ROW + lane] < min_weights[label]:
                target = int(scratch[_TARGET_ROW + lane])
                edge_count = _append_edge(buffer, edge_count, start + lane, target, scratch[_WEIGHT_ROW + lane])
                min_weights[label] = scratch[_WEIGHT_ROW + lane]
    return len(leaves), edge_count


@compile_inline
def _compute_edge_weights(tree: Tree, forest: Forest, start: int, site: int) -> tuple[Lanes, int]:
    """Return the weights of the edges to `site`, and the mask of those longer than both core distances.

    An edge within one component has an infinite weight, and is not in the mask.
    """
    reduced_distances = compute_site_distances(tree, start, site)
    max_cores = take_maximum(load_lanes(forest.reduced_cores, start), forest.reduced_cores[unsigned(site)])
    internal_mask = compare_equal(load_lanes(forest.labels, start), forest.labels[unsigned(site)])
    weights = select_lanes(internal_mask, np.inf, take_maximum(reduced_distances, max_cores))
    return weights, compare_less(max_cores, reduced_distances) & ~internal_mask


@compile_inline
def _append_spanning_edges(
    tree: Tree,
    forest: Forest,
    start: int,
    target_leaf: int,
    radii: Lanes,
    buffer: Array,
    edge_count: int,
    scratch: Array,
) -> int:
    """Append the spanning edges into `target_leaf` whose weights are within `radii`. Return the new edge count."""
    for site in range(*get_site_range(tree, target_leaf)):
        weights, spanning_mask = _compute_edge_weights(tree, forest, start, site)
        spanning_mask &= compare_less_equal(weights, radii)
        store_lanes(scratch, _WEIGHT_ROW, weights)
        while spanning_mask:
            lane = find_lowest_bit(spanning_mask)
            edge_count = _append_edge(buffer, edge_count, start + lane, ~site, scratch[_WEIGHT_ROW + lane])
            spanning_mask &= spanning_mask - 1
    return edge_count


@compile_inline
def _append_edge(buffer: Array, edge_count: int, source: int, target: int, weight: float) -> int:
    edge = buffer[edge_count]
    edge.source, edge.target, edge.weight = source, target, weight
    return edge_count + 1


@compile_kernel
def _merge_components(
    labels: Array,
    edges: Array,
    packed_edges: Array,
    parameters: KernelParameters,
    min_weights: Array,
    parents: Array,
    new_labels: Array,
) -> tuple[int, int]:
    """Merge each component along its minimum outgoing edge, and pack the spanning edges that tie with that edge.

    `packed_edges` is int64, and may alias `edges`. `parents`, a union-find forest, and `new_labels` are zeroed int32
    (labels,). Returns the new label count and the number of packed edges.
    """
    target_labels = new_labels  # shares its storage, and is last read before `new_labels` is written
    for label in range(len(parents)):
        parents[label] = label
        min_weights[label] = np.inf
    for index in range(len(edges)):
        edge = edges[index]
        label = labels[edge.source]
        if edge.target >= 0 and edge.weight < min_weights[label]:
            min_weights[label], target_labels[label] = edge.weight, labels[edge.target]

    packed_count = 0
    for index in range(len(edges)):
        source, target = signed(edges[index].source), ~signed(edges[index].target)
        if target < 0:
            continue
        max_tied_weight = add_tie_tolerance(broadcast_scalar(min_weights[labels[source]]), parameters)
        if compare_less_equal(edges[index].weight, max_tied_weight):
            packed_edges[packed_count] = source << 32 | target
            packed_edges[packed_count + 1] = target << 32 | source
            packed_count += 2

    for label in range(1, len(parents)):  # a component without an outgoing edge joins INACTIVE
        root = _find_root(parents, label)
        target_root = _find_root(parents, signed(target_labels[label]))
        parents[max(root, target_root)] = min(root, target_root)
    label_count = 1
    for label in range(1, len(parents)):
        is_root = parents[label] == label
        new_labels[label] = label_count if is_root else new_labels[parents[label]]
        label_count += is_root
    return label_count, packed_count


@compile_inline
def _find_root(parents: Array, label: int) -> int:
    """Return the root of `label`, with path halving."""
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = signed(parents[label])
    return label
