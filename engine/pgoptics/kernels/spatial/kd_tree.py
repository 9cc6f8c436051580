"""A kd-tree over sites, with one root for each group, and the steps that all searches of it share.

A search queries all sites of one leaf at once, one in each SIMD lane. It starts at that leaf, and continues with the
siblings of its ancestors. `node` and `leaf` are indexes into `Tree.nodes`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.primitives.intrinsics import find_lowest_bit
from pgoptics.kernels.primitives.simd import LANE_COUNT
from pgoptics.kernels.spatial.partition import NEW_GROUP, NEW_SITE, SAME_SITE, compute_extent, partition_points
from pgoptics.kernels.spatial.points import Points
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool

NO_NODE = -1
# A node covers the sites `start` to `stop`, and `axis` separates its children.
NODE_DTYPE = np.dtype([(name, np.int32) for name in ("start", "stop", "left", "parent", "sibling", "axis")])
LOWER, UPPER = 0, 1  # the last index of `Tree.boxes`


class Tree(NamedTuple):
    """Sites are in tree order. Nodes are in post-order, so the right child of a node is `node - 1`."""

    coordinates: Array
    """float64 (axes, points + LANE_COUNT). The first columns hold the sites."""
    point_offsets: Array
    """int32 (sites + 1,): the index of each site's first point, and then the number of points."""
    weights: Array
    """int32 (sites,): each site's weight, capped at min_pts; 0 if its whole group weighs less and needs no search."""
    nodes: Array
    """NODE_DTYPE (nodes,)."""
    boxes: Array
    """float64 (at least nodes, axes, 2): the bounding box of each node."""
    leaves: Array
    """int32 (leaves,): the node of each leaf, in tree order."""
    height: int
    time_scale: tuple[float, float]


def build_tree(points: Points, min_pts: int, allocator: ArrayAllocator, pool: ThreadPool) -> Tree:
    """Build the tree. This permutes `points` to tree order, and overwrites their coordinates with the sites'."""
    boundaries = partition_points(points, allocator, pool)
    site_count, max_leaf_count, height = _measure_partition(boundaries)
    tree = Tree(
        coordinates=points.coordinates,
        point_offsets=allocator.allocate_zeros(site_count + 1, np.int32),
        weights=allocator.allocate_zeros(site_count, np.int32),
        nodes=allocator.allocate_zeros(2 * max_leaf_count, NODE_DTYPE),
        boxes=allocator.allocate_zeros((2 * max_leaf_count, len(points.coordinates), 2), np.float64),
        leaves=allocator.allocate_zeros(max_leaf_count, np.int32),
        height=height,
        time_scale=points.time_scale,
    )
    stack = np.zeros((height + 1, 2), np.int64)
    node_count, leaf_count = _build_nodes(tree, boundaries, points.attributes.weights, int(min_pts), stack)
    return tree._replace(nodes=tree.nodes[:node_count], leaves=tree.leaves[:leaf_count])


def map_leaf_ranges[Result](
    function: Callable[[Array], Result], tree: Tree, min_pts: int, pool: ThreadPool
) -> list[Result]:
    """Call `function` in parallel on slices of `tree.leaves`.

    Slices are shorter where a search costs more, which bounds the time until a cancellation takes effect.
    """
    relative_cost = 2 ** min(max(len(tree.coordinates) - 3, 0), 8) * (1 + min_pts // 32)
    base_length = min(4096, max(512, len(tree.leaves) // (4 * pool.size)))
    max_length = max(16, base_length // relative_cost)
    return pool.map_ranges(lambda start, stop: function(tree.leaves[start:stop]), len(tree.leaves), max_length)


def allocate_search_stack(tree: Tree) -> Array:
    """Allocate the node stack for one thread's searches."""
    return np.zeros(tree.height + 2, np.int64)


@compile_kernel
def _measure_partition(boundaries: Array) -> tuple[int, int, int]:
    """Return the number of sites, the number of leaves before any are merged, and the height."""
    site_count = leaf_count = height = 0
    for point in range(len(boundaries) - 1):
        site_count += boundaries[point] != SAME_SITE
        leaf_count += boundaries[point] >= NEW_GROUP
        height = max(height, boundaries[point])
    return site_count, leaf_count, height


@compile_kernel
def _build_nodes(tree: Tree, boundaries: Array, point_weights: Array, min_pts: int, stack: Array) -> tuple[int, int]:
    """Collapse points into sites, and build the nodes from the split depths. Return the node and leaf counts.

    Each row of `stack` holds a left subtree whose sibling is incomplete, and the depth of the split between them.
    """
    site_count = node_count = leaf_count = stack_size = leaf_start = group_weight = 0
    for point in range(len(boundaries) - 1):
        if boundaries[point] != SAME_SITE:
            tree.point_offsets[site_count] = point
            for axis in range(len(tree.coordinates)):
                tree.coordinates[axis, site_count] = tree.coordinates[axis, point]
            site_count += 1
        weight = min(point_weights[point], min_pts) if len(point_weights) else 1
        tree.weights[site_count - 1] = min(tree.weights[site_count - 1] + weight, min_pts)
        group_weight += weight
        boundary = boundaries[point + 1]
        if boundary in (SAME_SITE, NEW_SITE):
            continue

        # After collapsing, this leaf and its left sibling may fit in one leaf.
        while (
            stack_size
            and stack[stack_size - 1, 1] > boundary
            and site_count - tree.nodes[node_count - 1].start <= LANE_COUNT
            and tree.nodes[node_count - 1].left == NO_NODE
        ):
            stack_size -= 1
            node_count -= 1
            leaf_count -= 1
            leaf_start = tree.nodes[node_count].start
        _add_leaf(tree, node_count, leaf_start, site_count)
        tree.leaves[leaf_count] = node_count
        node_count += 1
        leaf_count += 1
        leaf_start = site_count

        while stack_size and stack[stack_size - 1, 1] > boundary:
            stack_size -= 1
            _add_parent(tree, node_count, stack[stack_size, 0])
            node_count += 1
        if boundary > NEW_GROUP:
            stack[stack_size, 0], stack[stack_size, 1] = node_count - 1, boundary
            stack_size += 1
            continue

        if group_weight < min_pts:  # the last node is the root of a group that has no core point
            for site in range(tree.nodes[node_count - 1].start, site_count):
                tree.weights[site] = 0
        group_weight = 0
    tree.point_offsets[site_count] = len(boundaries) - 1
    return node_count, leaf_count


@compile_inline
def _add_leaf(tree: Tree, leaf: int, start: int, stop: int) -> None:
    entry = tree.nodes[leaf]
    entry.start, entry.stop = start, stop
    entry.left = entry.parent = NO_NODE
    for axis in range(len(tree.coordinates)):
        lower, upper = compute_extent(tree.coordinates[axis], start, stop)
        tree.boxes[leaf, axis, LOWER], tree.boxes[leaf, axis, UPPER] = lower, upper


@compile_inline
def _add_parent(tree: Tree, node: int, left: int) -> None:
    entry, boxes = tree.nodes[node], tree.boxes
    right = node - 1
    entry.start, entry.stop = tree.nodes[left].start, tree.nodes[right].stop
    entry.left, entry.parent = left, NO_NODE
    tree.nodes[left].parent, tree.nodes[left].sibling = node, right
    tree.nodes[right].parent, tree.nodes[right].sibling = node, left
    for axis in range(len(tree.coordinates)):
        boxes[node, axis, LOWER] = min(boxes[left, axis, LOWER], boxes[right, axis, LOWER])
        boxes[node, axis, UPPER] = max(boxes[left, axis, UPPER], boxes[right, axis, UPPER])
        if boxes[left, axis, UPPER] < boxes[right, axis, LOWER]:
            entry.axis = axis


@compile_kernel
def find_leaves(tree: Tree, sites: Array, leaves: Array) -> None:
    """Fill int32 `leaves` with the leaf that contains each of the int64 `sites`, by binary search."""
    for index in range(len(sites)):
        low, high = 0, len(tree.leaves)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if tree.nodes[tree.leaves[middle]].start <= sites[index] else (low, middle)
        leaves[index] = tree.leaves[low]


@compile_inline
def _get_entry(tree: Tree, node: int) -> np.void:
    return tree.nodes[unsigned(node)]


@compile_inline
def get_site_range(tree: Tree, node: int) -> tuple[int, int]:
    """Return the start and the stop of the sites under `node`."""
    entry = _get_entry(tree, node)
    return signed(entry["start"]), signed(entry["stop"])


@compile_inline
def is_leaf(tree: Tree, node: int) -> bool:
    """Return whether `node` has no children."""
    return _get_entry(tree, node)["left"] == NO_NODE


@compile_inline
def start_search(tree: Tree, leaf: int, stack: Array) -> int:
    """Fill `stack` with subtrees that cover the group of `leaf`, the nearest on top. Return the stack size."""
    entry = _get_entry(tree, leaf)
    stack[0] = leaf
    stack_size = 1
    while entry["parent"] != NO_NODE:
        stack[stack_size] = entry["sibling"]
        stack_size += 1
        entry = _get_entry(tree, signed(entry["parent"]))
    for index in range(stack_size // 2):
        stack[index], stack[stack_size - 1 - index] = stack[stack_size - 1 - index], stack[index]
    return stack_size


@compile_inline
def push_children(tree: Tree, node: int, start: int, search_mask: int, stack: Array, stack_size: int) -> int:
    """Push the children of `node`, and return the new stack size.

    The child on top is the one nearer to the first query site in `search_mask`, whose lanes begin at site `start`.
    """
    entry = _get_entry(tree, node)
    axis = unsigned(entry["axis"])
    left, right = signed(entry["left"]), node - 1
    coordinate = tree.coordinates[axis, unsigned(start + find_lowest_bit(search_mask))]
    left_gap = coordinate - tree.boxes[unsigned(left), axis, UPPER]
    right_gap = tree.boxes[unsigned(right), axis, LOWER] - coordinate
    is_left_nearer = left_gap < right_gap
    stack[stack_size + is_left_nearer] = left
    stack[stack_size + 1 - is_left_nearer] = right
    return stack_size + 2
