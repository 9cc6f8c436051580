"""Building the graph from a spatial join: PostGIS finds and measures every pair within eps, and each is an edge."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.metrics.euclidean import EuclideanMetric
from pgoptics.model.run_record import Stage
from pgoptics.ordering.builders.base import scan_source
from pgoptics.ordering.context import ExecutionContext, OpticsParameters
from pgoptics.ordering.plans import SqlJoinPlan
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder
from pgoptics.source.column_buffers import ColumnBuffers
from pgoptics.source.pair_query import (
    CENTER_KEY_FIELD,
    DISTANCE_FIELD,
    NEIGHBOUR_KEY_FIELD,
    build_pair_fetch,
    list_pair_fields,
)
from pgoptics.source.query import Source
from pgoptics.source.snapshot import SnapshotConnectionPool
lazy from pgoptics.kernels.graph.density_sample import sample_densities
lazy from pgoptics.kernels.graph.from_pairs import build_graph_from_pairs
lazy from pgoptics.kernels.primitives.radix_sort import sort_by_key
lazy from pgoptics.kernels.primitives.string_arrays import find_string_offsets, rank_strings
lazy from pgoptics.kernels.spatial.kd_tree import build_tree
lazy from pgoptics.ordering.graph_construction import (
    CHUNK_LENGTH,
    GraphResult,
    RowGraph,
    build_points,
    convert_parameters,
    detach_from_points,
)

_CENTERS_PER_SLICE = 1000
_FETCHED_PAIR_BYTES = 24  # two integer keys and a distance
_MAX_TEXT_KEY_PAIRS = 10**9  # ranking both keys of each pair must not overflow an int32 index


@dataclass(frozen=True)
class SqlJoinGraphBuilder:
    """Implements `GraphBuilder`."""

    plan: SqlJoinPlan
    min_rows: float

    def build_graph(
        self,
        source: Source,
        connections: SnapshotConnectionPool,
        parameters: OpticsParameters,
        context: ExecutionContext,
    ) -> GraphResult:
        """Scan the source for the nodes, then join it to itself for the edges."""
        rows = scan_source(source, connections, context, plan=self.plan, min_rows=self.min_rows)
        pairs = self._fetch_pairs(source, connections, parameters.eps, context)
        context.begin_stage(Stage.BUILD_GRAPH)
        return GraphResult(
            row_graph=_build_pair_graph(rows, pairs, source, parameters, context),
            edge_metric=EuclideanMetric(source.axis_count),  # the identity: PostGIS's distances need no conversion
            status_counts=rows.status_counts,
            connection_count=connections.connection_count,
            snapshot_at=connections.snapshot.snapshot_at,
        )

    def _fetch_pairs(
        self, source: Source, connections: SnapshotConnectionPool, eps: float, context: ExecutionContext
    ) -> ColumnBuffers:
        access_path, batch_bytes = self.plan.access_path, context.budget.batch_bytes
        conditions = access_path.build_slice_conditions(_CENTERS_PER_SLICE)
        row_limit = None
        if self.plan.row_count <= _CENTERS_PER_SLICE * len(conditions):  # a larger slice is unlikely to fit one batch
            row_limit = batch_bytes // (_FETCHED_PAIR_BYTES + 2 * access_path.text_bytes)
        pairs = ColumnBuffers(source, list_pair_fields(source), context.allocator)

        def fetch_slice(connection: Connection, condition: Template) -> None:
            fetch_query = build_pair_fetch(source, condition, eps, row_limit)
            pairs.fetch_rows(connection, fetch_query, batch_bytes, context.cancellation)
            context.timer.add_progress()

        context.begin_stage(Stage.READ, len(conditions))
        connections.map_tasks(fetch_slice, conditions, for_fetch=True)
        return pairs


def _build_pair_graph(
    rows: ColumnBuffers, pairs: ColumnBuffers, source: Source, parameters: OpticsParameters, context: ExecutionContext
) -> RowGraph:
    allocator, pool = context.allocator, context.pool
    points, strings, stored_values = build_points(rows, source, parameters.metric, allocator=allocator, pool=pool)
    tree = build_tree(points, parameters.min_pts, allocator, pool)  # tree order gives the traversal memory locality
    densities = sample_densities(
        points, tree, convert_parameters(parameters), allocator.allocate_zeros(points.size, np.float64), allocator
    )
    node_keys = points.attributes.keys
    endpoints = [pairs.pop_column(CENTER_KEY_FIELD), pairs.pop_column(NEIGHBOUR_KEY_FIELD)]
    if not source.has_integer_key:
        node_keys, *endpoints = _rank_text_keys(
            strings.keys, points.attributes.key_offsets, endpoints, pairs.row_count, allocator
        )
    _replace_keys_by_nodes(endpoints, node_keys, allocator)
    centers, neighbours = endpoints
    graph = build_graph_from_pairs(
        points.attributes, centers, neighbours, pairs.pop_column(DISTANCE_FIELD), parameters.min_pts, allocator, pool
    )
    return detach_from_points(
        RowGraph(graph, strings, stored_values, densities), allocator, rows.stored_reserved_fraction
    )


def _rank_text_keys(
    key_buffer: Array, key_offsets: Array, endpoint_buffers: Sequence[Array], pair_count: int, allocator: ArrayAllocator
) -> list[Array]:
    """Rank the keys of the nodes and of both endpoints together, and return the three arrays of ranks."""
    if pair_count > _MAX_TEXT_KEY_PAIRS:
        raise InputError(
            t"{Option.METHOD.with_value('sql')} with a text key supports at most {_MAX_TEXT_KEY_PAIRS:,} pairs,"
            t" got {pair_count:,}",
            hint=t"lower {Option.EPS}, or use an integer {Option.KEY}",
        )
    buffers = (key_buffer, *endpoint_buffers)
    builder = ArrayBuilder(allocator, np.uint8, sum(map(len, buffers)))
    for buffer in buffers:
        builder.append_values(buffer)
    combined_buffer = builder.build_array()
    node_count = len(key_offsets)
    offsets = allocator.allocate_zeros(node_count + 2 * pair_count, np.int64)
    ranks = allocator.allocate_zeros(node_count + 2 * pair_count, np.int64)
    find_string_offsets(combined_buffer, offsets)
    offsets[:node_count] = key_offsets  # the nodes are in tree order, and their strings in fetch order
    rank_strings(combined_buffer, offsets, ranks, allocator)
    return np.split(ranks, [node_count, node_count + pair_count])


def _replace_keys_by_nodes(endpoints: Sequence[Array], node_keys: Array, allocator: ArrayAllocator) -> None:
    """Replace each key in `endpoints` by its index in `node_keys`, in place."""
    node_count = len(node_keys)
    sorted_keys = allocator.allocate_zeros(node_count, np.int64)
    sorted_nodes = allocator.allocate_zeros(node_count, np.int32)
    sorted_keys[:] = node_keys
    for start in range(0, node_count, CHUNK_LENGTH):
        stop = min(start + CHUNK_LENGTH, node_count)
        sorted_nodes[start:stop] = np.arange(start, stop)
    sort_by_key(sorted_keys, sorted_nodes, allocator)
    for keys in endpoints:
        for start in range(0, len(keys), CHUNK_LENGTH):
            chunk = keys[start : start + CHUNK_LENGTH]
            indexes = sorted_keys.searchsorted(chunk)
            if indexes.max() == node_count or (sorted_keys[indexes] != chunk).any():
                raise InputError(
                    "the source returned different rows to different queries", hint="copy its rows to a table first"
                )
            chunk[:] = sorted_nodes[indexes]
