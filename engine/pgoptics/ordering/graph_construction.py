"""Converting fetched rows to the kernels' points, and those to a graph. Importing this module loads numba."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np

from pgoptics.errors import InputError
from pgoptics.kernels.distance import KernelParameters, make_kernel_parameters
from pgoptics.kernels.graph.from_points import build_graph_with_densities
from pgoptics.kernels.graph.layout import MAX_NODE_COUNT, Graph
from pgoptics.kernels.primitives.string_arrays import find_string_offsets, rank_strings
from pgoptics.kernels.spatial.points import NO_TIME_SCALE, PointAttributes, Points, allocate_points
from pgoptics.messages import Option
from pgoptics.metrics.base import Metric
from pgoptics.metrics.resolution import validate_resolution
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.rows.stored_values import StoredValues, fill_stored_values
from pgoptics.ordering.tiling import compute_box_mask
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.column_buffers import ColumnBuffers
from pgoptics.source.query import Source, StatusCounts

CHUNK_LENGTH = 2**16
"""The elements per step of a numpy operation whose temporary arrays must not count against the budget."""


class StringBuffers(NamedTuple):
    """The zero-terminated UTF-8 strings that `key_offsets` and `group_offsets` index. An unused buffer is empty."""

    keys: Array
    groups: Array


class RowGraph(NamedTuple):
    """A graph of source rows, with what is needed to write them and to diagnose the parameters."""

    graph: Graph
    strings: StringBuffers
    stored_values: StoredValues
    densities: Array
    """A sample with dtype `DENSITY_DTYPE`."""

    @property
    def byte_count(self) -> int:
        """The size of the graph, its strings and its stored values."""
        graph, stored_values = self.graph, self.stored_values
        graph_arrays = (graph.records, graph.record_offsets, *graph.attributes, *self.strings)
        return sum(array.nbytes for array in (*graph_arrays, stored_values.words, stored_values.geometry_buffer))


@dataclass(frozen=True)
class GraphResult:
    """What a graph builder returns. It stays valid after the source's connections are closed."""

    row_graph: RowGraph
    edge_metric: Metric
    """The metric that converts the graph's distances to reported distances."""
    status_counts: StatusCounts
    connection_count: int
    """The number of connections that read the source at once."""
    snapshot_at: datetime


def convert_parameters(parameters: OpticsParameters) -> KernelParameters:
    """Return the parameters in the kernels' terms."""
    return make_kernel_parameters(parameters.min_pts, parameters.metric.convert_to_kernel_distance(parameters.eps))


def build_row_graph(
    rows: ColumnBuffers,
    source: Source,
    parameters: OpticsParameters,
    *,
    allocator: ArrayAllocator,
    pool: ThreadPool,
    owned_box: BoundingBox | None = None,
) -> RowGraph:
    """Consume `rows` and build their graph with a kd-tree. Any row outside `owned_box` is a halo row."""
    points, strings, stored_values = build_points(
        rows, source, parameters.metric, allocator=allocator, pool=pool, owned_box=owned_box
    )
    graph, densities = build_graph_with_densities(points, convert_parameters(parameters), allocator, pool)
    del points  # frees the coordinates
    return detach_from_points(
        RowGraph(graph, strings, stored_values, densities), allocator, rows.stored_reserved_fraction
    )


def detach_from_points(row_graph: RowGraph, allocator: ArrayAllocator, reserved_fraction: float) -> RowGraph:
    """Copy the arrays that are views of `Points.attribute_matrix`, so that it is freed before the traversal.

    Each node's stored words become adjacent. The traversal moves the keys back to memory if they are spooled and fit.
    """

    def copy_array(array: Array) -> Array:
        copy = allocator.allocate_zeros(array.shape, array.dtype, reserved_fraction=reserved_fraction)
        for start in range(0, len(array), CHUNK_LENGTH):
            copy[start : start + CHUNK_LENGTH] = array[start : start + CHUNK_LENGTH]
        return copy

    graph, stored_values = row_graph.graph, row_graph.stored_values
    return row_graph._replace(
        graph=graph._replace(attributes=PointAttributes(*map(copy_array, graph.attributes))),
        stored_values=stored_values._replace(words=copy_array(stored_values.words)),
    )


def build_points(
    rows: ColumnBuffers,
    source: Source,
    metric: Metric,
    *,
    allocator: ArrayAllocator,
    pool: ThreadPool,
    owned_box: BoundingBox | None = None,
) -> tuple[Points, StringBuffers, StoredValues]:
    """Consume `rows` one column at a time, to limit peak memory, and return them as embedded points."""
    validate_node_count(rows.row_count)
    time = source.time
    points = allocate_points(
        rows.row_count,
        metric.embedded_axis_count,
        allocator,
        has_text_keys=not source.has_integer_key,
        has_weights=source.weight_column is not None,
        has_groups=source.group_column is not None,
        has_halo=owned_box is not None,
        payload_word_count=source.stored_word_count,
        time_scale=NO_TIME_SCALE if time is None else (time.scale_distance, time.scale_duration),
    )
    for axis, alias in enumerate(source.axis_aliases):
        points.coordinates[axis, : rows.row_count] = rows.pop_column(alias)
    last_axis_scale = 1.0 if time is None else time.scale_distance / time.scale_duration
    validate_resolution(points.coordinates[: source.axis_count, : rows.row_count], allocator, last_axis_scale)
    strings = _fill_attributes(points, rows, source, allocator)
    stored_values = fill_stored_values(points, rows, source, allocator)

    def embed_range(start: int, stop: int) -> None:
        if owned_box is not None:  # first, because the box is in source coordinates
            points.is_halo[start:stop] = ~compute_box_mask(owned_box, points.coordinates[:, start:stop])
        metric.embed_coordinates(points.coordinates, start, stop)

    pool.map_ranges(embed_range, rows.row_count, CHUNK_LENGTH)
    return points, strings, stored_values


def validate_node_count(node_count: int) -> None:
    """Raise `InputError` if a graph of this size would overflow its int32 node indexes."""
    if node_count > MAX_NODE_COUNT:
        raise InputError(
            f"a run must have at most {MAX_NODE_COUNT:,} points including halos, got {node_count:,}",
            hint=t"split the table with {Option.WHERE}",
        )


def _fill_attributes(points: Points, rows: ColumnBuffers, source: Source, allocator: ArrayAllocator) -> StringBuffers:
    attributes = points.attributes

    def rank_column(alias: str, offsets: Array, ranks: Array) -> Array:
        string_buffer = rows.pop_column(alias)
        find_string_offsets(string_buffer, offsets)
        rank_strings(string_buffer, offsets, ranks, allocator)
        return string_buffer

    key_buffer = group_buffer = np.zeros(0, np.uint8)
    if source.has_integer_key:
        attributes.keys[:] = rows.pop_column(SourceColumns.KEY)
    else:
        key_buffer = rank_column(SourceColumns.KEY, attributes.key_offsets, attributes.keys)
    if source.weight_column is not None:
        attributes.weights[:] = rows.pop_column(SourceColumns.WEIGHT)
        source.validate_total_weight(float(attributes.weights.sum(dtype=np.float64)))
    if source.group_column is not None:
        group_buffer = rank_column(SourceColumns.GROUP_TEXT, attributes.group_offsets, attributes.groups)
    return StringBuffers(key_buffer, group_buffer)
