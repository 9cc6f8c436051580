"""Traversing a run's graph. Importing this module loads numba."""

from typing import NamedTuple

import numpy as np

from pgoptics.errors import InputError, PgopticsError
from pgoptics.kernels.primitives.string_arrays import decode_string
from pgoptics.kernels.traversal.start_order import DuplicateKeyError, StartOrder, compute_start_order
from pgoptics.kernels.traversal.traverse import ClusterOrdering, traverse_graph
from pgoptics.messages import Option
from pgoptics.model.options import StartRule
from pgoptics.model.run_record import Stage
from pgoptics.ordering.context import ExecutionContext
from pgoptics.ordering.graph_construction import CHUNK_LENGTH, RowGraph
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder


class TraversalResult(NamedTuple):
    """A cluster ordering in the graph's own distances."""

    ordering: ClusterOrdering
    group_starts: Array
    """int64 with shape (groups, 2): each group's first position, and the offset of its text. Empty without groups."""


def traverse_row_graph(
    row_graph: RowGraph, start_rule: StartRule, row_count: int, context: ExecutionContext
) -> TraversalResult:
    """Check that the graph has `row_count` distinct keys, and compute its ordering."""
    graph = row_graph.graph
    try:
        start_order = compute_start_order(graph, context.allocator, core_first=start_rule is StartRule.CORE)
    except DuplicateKeyError as error:
        raise InputError(
            f"several rows have the key {_get_node_key(row_graph, error.node)!r}",
            hint=t"choose columns that identify a row with {Option.KEY}",
        ) from None
    if len(start_order.nodes) != row_count:
        raise PgopticsError(
            f"the tiles returned {len(start_order.nodes):,} rows, but the source has {row_count:,}",
            hint="REINDEX the spatial index, and run again",
        )
    group_starts = _find_group_starts(start_order, graph.attributes.group_offsets, context.allocator)

    def report_progress(point_count: int) -> None:
        context.timer.add_progress(point_count)
        context.pool.poll_caller()

    context.begin_stage(Stage.TRAVERSE, row_count)
    return TraversalResult(traverse_graph(graph, start_order, context.allocator, report_progress), group_starts)


def _get_node_key(row_graph: RowGraph, node: int) -> int | str:
    attributes = row_graph.graph.attributes
    if len(attributes.key_offsets):
        return decode_string(row_graph.strings.keys, attributes.key_offsets[node])
    return int(attributes.keys[node])


def _find_group_starts(start_order: StartOrder, group_offsets: Array, allocator: ArrayAllocator) -> Array:
    """No edge joins two groups, so each has the same range of positions in the ordering as in the start order."""
    groups = start_order.groups
    builder = ArrayBuilder(allocator, np.int64)
    for start in range(0, len(groups), CHUNK_LENGTH):
        previous_group = groups[start - 1] if start else -1
        positions = start + np.flatnonzero(np.diff(groups[start : start + CHUNK_LENGTH], prepend=previous_group))
        encoded_nodes = start_order.nodes[positions]
        nodes = np.maximum(encoded_nodes, ~encoded_nodes)  # an isolated node is stored as its complement
        builder.append_values(np.column_stack([positions, group_offsets[nodes]]).ravel())
    return builder.build_array().reshape(-1, 2)
