"""The complete OPTICS ordering of an array in memory."""

import math
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from pgoptics.kernels.distance import make_kernel_parameters
from pgoptics.kernels.graph.from_points import build_graph
from pgoptics.kernels.spatial.points import Points, allocate_points
from pgoptics.kernels.traversal.start_order import compute_start_order
from pgoptics.kernels.traversal.traverse import DISTANCE_FIELDS, fill_border_positions, traverse_graph
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool

_EMBEDDING_TASK_POINTS = 1 << 16
_OUTPUT_TASK_ROWS = 1 << 18


class ArrayMetric(Protocol):
    """What `order_array` requires of a metric. Every `pgoptics.metrics.base.Metric` satisfies it."""

    @property
    def embedded_axis_count(self) -> int:
        """The number of axes after embedding."""

    def embed_coordinates(self, coordinates: Array, start: int, stop: int) -> None:
        """Embed the points `start` to `stop` in place."""

    def convert_to_kernel_distance(self, distance: float) -> float:
        """Return the greatest kernel distance whose reported distance is at most `distance`."""

    def convert_from_kernel_distances(self, distances: Array) -> None:
        """Convert kernel distances to reported distances in place."""


class ArrayOrdering(NamedTuple):
    """Arrays of shape (points,) in cluster order. Distances are float64, and infinite where they are undefined."""

    order: Array
    """int64: the point's row in the input."""
    reachability: Array
    core_distance: Array
    predecessor: Array
    """int32: a position, or -1."""
    border_position: Array
    """int32: the position of the core point that reaches this point at `border_distance`, or -1."""
    border_distance: Array


def order_array(
    coordinates: Array,
    min_pts: int,
    eps: float = math.inf,
    *,
    metric: ArrayMetric | None = None,
    weights: Array | None = None,
    core_first: bool = False,
    decimals: int | None = None,
    workers: int = 1,
) -> ArrayOrdering:
    """Compute the OPTICS ordering of an array. A point's key, which breaks ties, is its row index.

    Parameters
    ----------
    coordinates : ndarray of shape (points, axes)
        Finite coordinates. They are not modified.
    min_pts : int
        The weight that a core point has within its core distance, including its own.
    eps : float, default inf
        The neighbourhood radius, in the unit of `metric`.
    metric : ArrayMetric, optional
        The distance. The default is Euclidean.
    weights : ndarray of shape (points,), optional
        Positive integers: the number of coincident points that each row represents.
    core_first : bool, default False
        Whether the traversal starts only at core points, so that unreached points come last.
    decimals : int, optional
        Round kernel distances to this many decimals, as `numpy.around` does, before the traversal compares them.
    workers : int, default 1
        The number of threads.

    Returns
    -------
    ArrayOrdering
        The ordering, with distances in the unit of `metric`.
    """
    allocator, pool = ArrayAllocator(), ThreadPool(workers)
    rounding_scale = 0.0 if decimals is None else 10.0**decimals
    tie_tolerance = 0.0 if decimals is None else 2 / rounding_scale
    kernel_eps = eps if metric is None else metric.convert_to_kernel_distance(eps)
    parameters = make_kernel_parameters(min_pts, kernel_eps, tie_tolerance)

    points = _load_points(coordinates, weights, metric, allocator, pool)
    graph = build_graph(points, parameters, allocator, pool)
    del points  # the traversal needs no coordinates, so free them before it allocates its arrays
    start_order = compute_start_order(graph, allocator, core_first=core_first)
    ordering = traverse_graph(graph, start_order, allocator, rounding_scale=rounding_scale)

    rows = ordering.rows
    border_positions = allocator.allocate_zeros(len(rows), np.int32)

    def finalize_rows(start: int, stop: int) -> None:
        fill_border_positions(ordering, start, border_positions[start:stop])
        if metric is not None:
            for field in DISTANCE_FIELDS:
                metric.convert_from_kernel_distances(rows[field][start:stop])

    pool.map_ranges(finalize_rows, len(rows), _OUTPUT_TASK_ROWS)
    return ArrayOrdering(
        order=rows["key"],
        reachability=rows["reachability"],
        core_distance=rows["core_distance"],
        predecessor=rows["predecessor"],
        border_position=border_positions,
        border_distance=rows["border_distance"],
    )


def _load_points(
    coordinates: Array, weights: Array | None, metric: ArrayMetric | None, allocator: ArrayAllocator, pool: ThreadPool
) -> Points:
    """Copy the input to `Points`, and embed that copy."""
    point_count, axis_count = coordinates.shape
    embedded_axis_count = axis_count if metric is None else metric.embedded_axis_count
    points = allocate_points(point_count, embedded_axis_count, allocator, has_weights=weights is not None)
    points.coordinates[:axis_count, :point_count] = coordinates.T
    points.attributes.keys[:] = np.arange(point_count, dtype=np.int32)
    if weights is not None:
        points.attributes.weights[:] = weights
    if metric is not None:
        pool.map_ranges(partial(metric.embed_coordinates, points.coordinates), point_count, _EMBEDDING_TASK_POINTS)
    return points
