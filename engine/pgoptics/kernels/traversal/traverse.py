"""The OPTICS traversal: process the seed with the least reachability, then relax its edges.

A site is identified by its first node. It has at most one seed, for its unprocessed node with the least key.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.graph.layout import (
    BORDER_DISTANCE,
    BORDER_NODE,
    CORE_DISTANCE,
    CORE_EDGE_COUNT,
    EDGE_REACHABILITY,
    HEADER_WORDS,
    WEIGHTED_EDGE_COUNT,
    WEIGHTED_EDGE_WORDS,
    Graph,
)
from pgoptics.kernels.primitives.intrinsics import find_lowest_bit, prefetch_element, read_float64
from pgoptics.kernels.traversal.seed_queue import (
    EMPTY,
    NO_SLOT,
    ROOT_MATCH,
    SeedQueue,
    acquire_slot,
    allocate_seed_queue,
    get_seed_key,
    get_seed_reachability,
    promote_seed,
    remove_seed,
)
from pgoptics.kernels.traversal.start_order import StartOrder
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder

UNDEFINED = -1
ROW_DTYPE = np.dtype(
    [
        ("key", np.int64),
        ("reachability", np.float64),
        ("core_distance", np.float64),
        ("border_distance", np.float64),
        ("predecessor", np.int32),  # a position, or UNDEFINED
        ("border_node", np.int32),  # a node, or UNDEFINED; `fill_border_positions` converts it
        ("node", np.int32),
    ]
)
DISTANCE_FIELDS = ("reachability", "core_distance", "border_distance")

_BATCH_ROWS = 1 << 16
_INITIAL_QUEUE_CAPACITY = 256
_MASK_BITS = 64
_CACHE_LINE_WORDS = 16


class NodeArrays(NamedTuple):
    """The traversal's state by node. Arrays have shape (nodes,), and are in tree order."""

    keys: Array
    """int64."""
    record_offsets: Array
    """int64."""
    slots: Array
    """int32: for a site's first node, its queue slot or `NO_SLOT`; for a ghost, its link, which is negative."""
    positions: Array
    """int32: the node's position plus 1, or 0 until it is processed. An isolated node stays at 0."""
    processed_bitmap: Array
    """uint8, one bit per node. The bit of a site's first node is set only when all of its nodes are processed."""


class ClusterOrdering(NamedTuple):
    """The result of the traversal. Its distances are those of the graph."""

    rows: Array
    """ROW_DTYPE (points,), in cluster order."""
    links: Array
    """As in `StartOrder`."""
    positions: Array
    """As in `NodeArrays`."""


def traverse_graph(
    graph: Graph,
    start_order: StartOrder,
    allocator: ArrayAllocator,
    on_progress: Callable[[int], None] = lambda row_count: None,
    *,
    rounding_scale: float = 0.0,
) -> ClusterOrdering:
    """Compute the cluster ordering, and call `on_progress` with the row count of each batch.

    If `rounding_scale` is not 0, distances are rounded to multiples of its inverse before they are compared.
    """
    node_count, point_count = len(graph.record_offsets), len(start_order.nodes)
    # Arrays claim the remaining memory budget in decreasing order of their need for random access.
    processed_bitmap = allocator.allocate_zeros(node_count // 8 + 1, np.uint8)
    queue = allocate_seed_queue(_INITIAL_QUEUE_CAPACITY, allocator)
    slots = allocator.prepare_random_access(start_order.links)
    positions = allocator.allocate_zeros(node_count, np.int32)
    keys = allocator.prepare_random_access(graph.attributes.keys)
    record_offsets = allocator.prepare_random_access(graph.record_offsets)
    records = allocator.prepare_random_access(graph.records)
    nodes = NodeArrays(keys, record_offsets, slots, allocator.prepare_random_access(positions), processed_bitmap)

    # Double buffering: in a long traversal, a second thread appends one batch while this one computes the next.
    builder = ArrayBuilder(allocator, ROW_DTYPE, point_count)
    buffer, other_buffer = np.zeros((2, min(_BATCH_ROWS, point_count)), ROW_DTYPE)
    pending_append: Future[int] | None = None
    position = start_index = seed_count = 0
    with ThreadPoolExecutor(1, "pgoptics") as executor:
        while position < point_count:
            batch = buffer[: point_count - position]
            row_count, start_index, seed_count = _traverse_batch(
                records,
                nodes,
                queue,
                start_order.keys,
                start_order.nodes,
                rounding_scale,
                batch,
                position,
                start_index,
                seed_count,
            )
            if pending_append is not None:
                pending_append.result()
            if point_count - position > _BATCH_ROWS:
                pending_append = executor.submit(builder.append_values, batch[:row_count])
            else:
                builder.append_values(batch[:row_count])
            buffer, other_buffer = other_buffer, buffer
            position += row_count
            on_progress(row_count)
            if row_count < len(batch):
                queue = allocate_seed_queue(2 * len(queue.slots), allocator, queue)
    return ClusterOrdering(builder.build_array(), nodes.slots, nodes.positions)


@compile_kernel
def fill_border_positions(ordering: ClusterOrdering, start: int, border_positions: Array) -> None:
    """Fill int32 `border_positions` with the position of each row's border node or `UNDEFINED`, from row `start` on."""
    for index in range(len(border_positions)):
        node = ordering.rows[start + index].border_node
        if node == UNDEFINED:
            border_positions[index] = UNDEFINED
        else:
            link = ordering.links[node]
            border_positions[index] = ordering.positions[~link if link < 0 else node] - 1


@compile_kernel
def _traverse_batch(
    records: Array,
    nodes: NodeArrays,
    queue: SeedQueue,
    start_keys: Array,
    start_nodes: Array,
    rounding_scale: float,
    rows: Array,
    first_position: int,
    start_index: int,
    seed_count: int,
) -> tuple[int, int, int]:
    """Fill `rows`, or stop early if `queue` needs more capacity.

    Returns the row count, and the `start_index` and `seed_count` to resume with.
    """
    for row_index in range(len(rows)):
        row = rows[row_index]
        position = first_position + row_index
        slot = NO_SLOT
        if queue.matches[ROOT_MATCH].reachability_bits != EMPTY:
            slot = queue.matches[ROOT_MATCH].slot
            seed = queue.slots[unsigned(slot)]
            site, node, predecessor = signed(seed.site), signed(seed.node), signed(seed.predecessor)
            reachability = get_seed_reachability(queue, slot)
            key = get_seed_key(queue, slot)
        else:
            while start_nodes[start_index] >= 0 and _is_processed(nodes, signed(start_nodes[start_index])):
                start_index += 1
            site = node = signed(start_nodes[start_index])
            predecessor = UNDEFINED
            reachability = np.inf
            key = start_keys[start_index]
        row.key, row.reachability, row.predecessor, row.node = key, reachability, predecessor, max(node, ~node)
        if node < 0:  # an isolated node
            row.core_distance, row.border_distance, row.border_node = np.inf, np.inf, UNDEFINED
            start_index += 1
            continue

        offset = nodes.record_offsets[unsigned(node)]
        core_edge_count = records[offset + CORE_EDGE_COUNT]
        weighted_edge_count = records[offset + WEIGHTED_EDGE_COUNT]
        if seed_count + core_edge_count + weighted_edge_count + 2 > len(queue.slots):
            return row_index, start_index, seed_count
        if slot != NO_SLOT:
            remove_seed(queue, slot)
            nodes.slots[unsigned(site)] = NO_SLOT
            seed_count -= 1
        else:
            start_index += 1
            while site and nodes.record_offsets[site - 1] == offset:  # an earlier node of the site was also a start
                site -= 1

        core_distance = _round_distance(read_float64(records, offset + CORE_DISTANCE), rounding_scale)
        row.core_distance, row.border_distance = core_distance, read_float64(records, offset + BORDER_DISTANCE)
        row.border_node = site + records[offset + BORDER_NODE] if row.border_distance < np.inf else UNDEFINED
        nodes.positions[unsigned(node)] = position + 1
        if node != site:
            _mark_processed(nodes, node)
        if node + 1 == len(nodes.record_offsets) or nodes.record_offsets[unsigned(node + 1)] != offset:
            _mark_processed(nodes, site)
        elif min(core_distance, reachability) < np.inf:  # the site's next node becomes its seed
            next_predecessor = position if core_distance < reachability else predecessor
            _insert_seed(nodes, queue, site, node + 1, min(core_distance, reachability), next_predecessor)
            seed_count += 1

        if node == site:  # the site's other nodes have the same edges, so they cannot lower any reachability
            offset += HEADER_WORDS
            for block in range(offset, offset + core_edge_count, _MASK_BITS):
                # Collecting the unprocessed targets in a mask first avoids one unpredictable branch per edge.
                unprocessed_mask = 0
                for index in range(min(_MASK_BITS, offset + core_edge_count - block)):
                    unprocessed_mask |= (1 - _is_processed(nodes, site + records[unsigned(block + index)])) << index
                while unprocessed_mask:
                    target = site + records[unsigned(block + find_lowest_bit(unprocessed_mask))]
                    seed_count += _relax_edge(records, nodes, queue, target, core_distance, position)
                    unprocessed_mask &= unprocessed_mask - 1
            offset += core_edge_count
            for _ in range(weighted_edge_count):
                distance = _round_distance(read_float64(records, offset + EDGE_REACHABILITY), rounding_scale)
                target = site + records[unsigned(offset)]
                seed_count += _relax_edge(records, nodes, queue, target, distance, position)
                offset += WEIGHTED_EDGE_WORDS
    return len(rows), start_index, seed_count


@compile_inline
def _relax_edge(
    records: Array, nodes: NodeArrays, queue: SeedQueue, site: int, reachability: float, predecessor: int
) -> int:
    """Lower the reachability of an unprocessed `site`, or of a ghost's owner. Return the number of seeds inserted."""
    if _is_processed(nodes, site):
        return 0
    slot = signed(nodes.slots[unsigned(site)])
    if slot < 0:  # a ghost's link
        site = ~slot
        if _is_processed(nodes, site):
            return 0
        slot = signed(nodes.slots[site])
    if slot != NO_SLOT:
        if reachability < get_seed_reachability(queue, slot):
            queue.slots[unsigned(slot)].predecessor = predecessor
            promote_seed(queue, slot, reachability, get_seed_key(queue, slot))
        return 0
    offset = nodes.record_offsets[unsigned(site)]
    prefetch_element(records, offset)
    prefetch_element(records, offset + _CACHE_LINE_WORDS)
    node = site
    while nodes.positions[unsigned(node)]:  # some nodes of a non-core site may already have been starts
        node += 1
    _insert_seed(nodes, queue, site, node, reachability, predecessor)
    return 1


@compile_inline
def _insert_seed(
    nodes: NodeArrays, queue: SeedQueue, site: int, node: int, reachability: float, predecessor: int
) -> None:
    slot = acquire_slot(queue)
    seed = queue.slots[unsigned(slot)]
    seed.site, seed.node, seed.predecessor = site, node, predecessor
    nodes.slots[unsigned(site)] = slot
    promote_seed(queue, slot, reachability, nodes.keys[unsigned(node)])


@compile_inline
def _is_processed(nodes: NodeArrays, node: int) -> int:
    return nodes.processed_bitmap[unsigned(node >> 3)] >> (node & 7) & 1


@compile_inline
def _mark_processed(nodes: NodeArrays, node: int) -> None:
    nodes.processed_bitmap[unsigned(node >> 3)] |= 1 << (node & 7)


@compile_inline
def _round_distance(distance: float, rounding_scale: float) -> float:
    return np.rint(distance * rounding_scale) / rounding_scale if rounding_scale else distance
