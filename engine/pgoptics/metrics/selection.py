"""Choosing the metric for a coordinate system."""

from pgoptics.metrics.base import SqlMetric
from pgoptics.metrics.euclidean import EuclideanMetric
from pgoptics.metrics.geodesic import GeodesicMetric
from pgoptics.model.crs import CoordinateSystem


def choose_metric(coordinate_system: CoordinateSystem, axis_count: int) -> SqlMetric:
    """Return the metric for `axis_count` source axes, including any Z and time, in `coordinate_system`."""
    if coordinate_system.is_geographic:
        return GeodesicMetric(coordinate_system, axis_count)
    return EuclideanMetric(axis_count)
