"""Core distances: for each site, the least distance within which the points weigh at least min_pts.

All distances in this module are reduced.
"""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.distance import KernelParameters, compute_box_distances, compute_site_distances
from pgoptics.kernels.primitives.intrinsics import find_lowest_bit
from pgoptics.kernels.primitives.simd import (
    LANE_COUNT,
    Lanes,
    broadcast_scalar,
    compare_less,
    load_lanes,
    make_lane_mask,
    select_lanes,
    store_lanes,
    take_maximum,
    take_minimum,
)
from pgoptics.kernels.spatial.kd_tree import (
    Tree,
    allocate_search_stack,
    find_leaves,
    get_site_range,
    is_leaf,
    map_leaf_ranges,
    push_children,
    start_search,
)
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool

# Up to this min_pts, all lanes update sorted lists together, without branches. Above it, a heap per lane is faster.
_MAX_SORTED_LIST_LENGTH = 256
_HEAP_ENTRY_DTYPE = np.dtype([("reduced_distance", np.float64), ("weight", np.int64)])


def compute_reduced_cores(
    tree: Tree, parameters: KernelParameters, allocator: ArrayAllocator, pool: ThreadPool
) -> Array:
    """Return the reduced core distances: float64 (sites + LANE_COUNT,) in tree order, infinite where undefined."""
    reduced_cores = allocator.allocate_zeros(len(tree.weights) + LANE_COUNT, np.float64)

    def search_leaves(leaves: Array) -> None:
        _fill_reduced_cores(tree, parameters, leaves, reduced_cores, allocator)

    map_leaf_ranges(search_leaves, tree, parameters.min_pts, pool)
    return reduced_cores


def sample_reduced_cores(
    tree: Tree, parameters: KernelParameters, sites: Array, scratch: Array, allocator: ArrayAllocator
) -> Array:
    """Return the reduced core distances of a few `sites`. `scratch` is float64 (at least all sites,)."""
    leaves = np.zeros(len(sites), np.int32)
    find_leaves(tree, sites, leaves)
    _fill_reduced_cores(tree, parameters, np.unique(leaves), scratch, allocator)
    return scratch[sites]


def _fill_reduced_cores(
    tree: Tree, parameters: KernelParameters, leaves: Array, reduced_cores: Array, allocator: ArrayAllocator
) -> None:
    """Allocate one thread's search state, and fill `reduced_cores` for the sites of `leaves`."""
    if parameters.min_pts > _MAX_SORTED_LIST_LENGTH:
        heap_capacity = min(parameters.min_pts, len(tree.weights)) + 2
        nearest = np.zeros(2 * LANE_COUNT)
    else:
        heap_capacity = 0
        nearest = np.zeros(parameters.min_pts * LANE_COUNT)
    heaps = allocator.allocate_zeros((LANE_COUNT, heap_capacity), _HEAP_ENTRY_DTYPE)
    _search_nearest_neighbours(tree, parameters, leaves, reduced_cores, allocate_search_stack(tree), nearest, heaps)


@compile_kernel
def _search_nearest_neighbours(
    tree: Tree,
    parameters: KernelParameters,
    leaves: Array,
    reduced_cores: Array,
    stack: Array,
    nearest: Array,
    heaps: Array,
) -> None:
    """Run a k-nearest-neighbour search from each leaf.

    `nearest` is float64, in rows of `LANE_COUNT`. If `heaps` is empty, it holds the sorted lists. Otherwise its two
    rows hold the search radii and scratch values.
    """
    exclusive_eps = np.nextafter(parameters.reduced_eps, np.inf)
    for leaf in leaves:
        start, stop = get_site_range(tree, signed(leaf))
        radii = select_lanes(make_lane_mask(stop - start), exclusive_eps, 0.0)
        for row_offset in range(0, len(nearest), LANE_COUNT):
            store_lanes(nearest, row_offset, radii)
        if heaps.size:
            for lane in range(LANE_COUNT):
                heaps[lane, 0].reduced_distance = heaps[lane, 0].weight = 0

        stack_size = start_search(tree, signed(leaf), stack) if tree.weights[start] else 0
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            search_mask = compare_less(compute_box_distances(tree, start, node), radii)
            if not search_mask:
                continue
            if not is_leaf(tree, node):
                stack_size = push_children(tree, node, start, search_mask, stack, stack_size)
                continue
            for site in range(*get_site_range(tree, node)):
                reduced_distances = compute_site_distances(tree, start, site)
                weight = signed(tree.weights[unsigned(site)])
                if heaps.size:
                    radii = _push_to_heaps(heaps, nearest, reduced_distances, weight, parameters.min_pts)
                elif compare_less(reduced_distances, radii):
                    radii = _insert_sorted(nearest, reduced_distances, weight)

        store_lanes(nearest, 0, select_lanes(compare_less(radii, exclusive_eps), radii, np.inf))
        for lane in range(stop - start):
            reduced_cores[start + lane] = nearest[lane]


@compile_inline
def _insert_sorted(nearest: Array, reduced_distances: Lanes, weight: int) -> Lanes:
    """Insert `weight` copies into the sorted lists, in which row r is each lane's r-th least. Return the last row."""
    smaller = broadcast_scalar(0.0)
    for _ in range(weight):
        larger = reduced_distances
        for row_offset in range(0, len(nearest), LANE_COUNT):
            row = load_lanes(nearest, row_offset)
            smaller = take_minimum(row, larger)
            larger = take_maximum(row, larger)
            store_lanes(nearest, row_offset, smaller)
    return smaller


@compile_inline
def _push_to_heaps(heaps: Array, nearest: Array, reduced_distances: Lanes, weight: int, min_pts: int) -> Lanes:
    """Push a site to the heap of each lane whose radius contains it, and return the new radii.

    A lane's max-heap holds the fewest nearest sites that weigh `min_pts`. Its root is entry 1. The two fields of entry
    0 hold its size and its total weight.
    """
    nearer_mask = compare_less(reduced_distances, load_lanes(nearest, 0))
    store_lanes(nearest, LANE_COUNT, reduced_distances)
    while nearer_mask:
        lane = find_lowest_bit(nearer_mask)
        nearer_mask &= nearer_mask - 1
        heap = heaps[lane]
        size = int(heap[0].reduced_distance) + 1
        total_weight = heap[0].weight + weight
        _sift_up(heap, size, nearest[LANE_COUNT + lane], weight)
        while total_weight - heap[1].weight >= min_pts:
            total_weight -= heap[1].weight
            size -= 1
            _sift_up(heap, _remove_root(heap, size), heap[size + 1].reduced_distance, heap[size + 1].weight)
        heap[0].reduced_distance, heap[0].weight = size, total_weight
        if total_weight >= min_pts:
            nearest[lane] = heap[1].reduced_distance
    return load_lanes(nearest, 0)


@compile_inline
def _sift_up(heap: Array, hole: int, reduced_distance: float, weight: int) -> None:
    """Insert an entry at the vacant index `hole`, or at an ancestor of it."""
    while hole > 1 and heap[hole // 2].reduced_distance < reduced_distance:
        heap[hole] = heap[hole // 2]
        hole //= 2
    heap[hole].reduced_distance, heap[hole].weight = reduced_distance, weight


@compile_inline
def _remove_root(heap: Array, size: int) -> int:
    """Remove the root by moving the larger child up at each level. Return the index that this leaves vacant."""
    hole = 1
    while 2 * hole <= size:
        left = 2 * hole
        child = left + (left < size and heap[left + 1].reduced_distance > heap[left].reduced_distance)
        heap[hole] = heap[child]
        hole = child
    return hole
