"""The order in which the traversal chooses a start node whenever the seed queue is empty.

Sorting the keys for it also links each ghost to its owner, and detects duplicate keys.
"""

from typing import Any, NamedTuple

import numpy as np

from pgoptics.errors import InputError
from pgoptics.kernels.compilation.decorators import compile_kernel
from pgoptics.kernels.graph.layout import CORE_DISTANCE, GHOST, ISOLATED, Graph
from pgoptics.kernels.primitives.intrinsics import read_float64
from pgoptics.kernels.primitives.radix_sort import sort_by_key
from pgoptics.kernels.spatial.points import EMPTY_ATTRIBUTE
from pgoptics.messages import Option
from pgoptics.runtime.allocator import Array, ArrayAllocator

_UNRESOLVED_LINK = -1


class DuplicateKeyError(InputError):
    """Several points have the key of `node`. The caller can look up that key for its own message."""

    def __init__(self, node: int) -> None:
        super().__init__(f"keys must be unique, but the key of graph node {node} is not")
        self.node = node

    def __reduce__(self) -> tuple[Any, ...]:
        # By default, copying and unpickling would pass the message to the constructor as `node`.
        return type(self), (self.node,), vars(self)


class StartOrder(NamedTuple):
    """Every node except the ghosts: by group, then core points first if requested, then in key order."""

    keys: Array
    """int64 (points,), in start order."""
    nodes: Array
    """int32 (points,), in start order. An isolated node is complemented, so that its graph entries are never read."""
    links: Array
    """int32 (nodes,), in tree order: for a ghost, the complement of its owner node; otherwise 0."""
    groups: Array
    """int64 (points,), in start order: the group's rank. Empty if there are no groups."""


def compute_start_order(graph: Graph, allocator: ArrayAllocator, *, core_first: bool = False) -> StartOrder:
    """Sort the nodes of `graph`. Raise `DuplicateKeyError` if a key has several owners, `InputError` if it has none."""
    node_count = len(graph.record_offsets)
    keys = allocator.allocate_zeros(node_count, np.int64)
    nodes = allocator.allocate_zeros(node_count, np.int32)
    links = allocator.allocate_zeros(node_count, np.int32)
    keys[:] = graph.attributes.keys
    _list_nodes(graph.record_offsets, nodes, links)
    sort_by_key(keys, nodes, allocator)
    point_count, invalid_node, owner_count = _link_ghosts(keys, nodes, links)
    if owner_count > 1:
        raise DuplicateKeyError(invalid_node)
    if owner_count < 1:
        raise InputError(
            "the source returned different rows to different tiles",
            hint=t"make the view or the {Option.WHERE} condition repeatable",
        )
    keys, nodes = keys[:point_count], nodes[:point_count]

    node_groups = graph.attributes.groups
    start_groups = EMPTY_ATTRIBUTE
    if core_first or len(node_groups):
        sort_keys = allocator.allocate_zeros(point_count, np.int64)
        _compute_sort_keys(graph.records, graph.record_offsets, node_groups, core_first, nodes, sort_keys)
        sort_by_key(sort_keys, nodes, allocator)  # stable, so equal sort keys stay in key order
        _gather_keys(graph.attributes.keys, nodes, keys)
        if len(node_groups):
            sort_keys >>= 1
            start_groups = sort_keys
    return StartOrder(keys, nodes, links, start_groups)


@compile_kernel
def _list_nodes(record_offsets: Array, nodes: Array, links: Array) -> None:
    """Fill `nodes` in tree order. Ghosts are complemented as isolated nodes are, and differ by their nonzero link."""
    for node in range(len(nodes)):
        nodes[node] = node if record_offsets[node] >= 0 else ~node
        links[node] = _UNRESOLVED_LINK if record_offsets[node] == GHOST else 0


@compile_kernel
def _link_ghosts(keys: Array, nodes: Array, links: Array) -> tuple[int, int, int]:
    """Link each ghost to the owner of its key, and remove it from `keys` and `nodes`, which are in key order.

    Returns (remaining count, 0, 1). It stops at a repeated key that does not have exactly one owner, and then returns
    (count so far, a node with that key, owner count).
    """
    start = point_count = 0
    while start < len(keys):
        stop = start + 1
        owner = nodes[start]
        while stop < len(keys) and keys[stop] == keys[start]:
            stop += 1
        if stop - start > 1:
            owner_count = 0
            for index in range(start, stop):
                if nodes[index] >= 0 or not links[~nodes[index]]:
                    owner = nodes[index]
                    owner_count += 1
            if owner_count != 1:
                return point_count, max(owner, ~owner), owner_count
            for index in range(start, stop):
                if nodes[index] != owner:
                    links[~nodes[index]] = min(owner, ~owner)
        keys[point_count], nodes[point_count] = keys[start], owner
        point_count += 1
        start = stop
    return point_count, 0, 1


@compile_kernel
def _compute_sort_keys(
    records: Array, record_offsets: Array, groups: Array, core_first: bool, nodes: Array, sort_keys: Array
) -> None:
    """Fill `sort_keys` with twice each node's group rank, plus 1 if it must follow the group's core points."""
    for index in range(len(nodes)):
        node = max(nodes[index], ~nodes[index])
        is_deferred = core_first and (
            record_offsets[node] == ISOLATED or read_float64(records, record_offsets[node] + CORE_DISTANCE) == np.inf
        )
        sort_keys[index] = 2 * (groups[node] if len(groups) else 0) + is_deferred


@compile_kernel
def _gather_keys(node_keys: Array, nodes: Array, keys: Array) -> None:
    for index in range(len(nodes)):
        keys[index] = node_keys[max(nodes[index], ~nodes[index])]
