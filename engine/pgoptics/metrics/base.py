"""The interfaces that a metric implements."""

from collections.abc import Sequence
from string.templatelib import Template
from typing import Protocol

from pgoptics.model.bounding_box import BoundingBox, SearchWindow
from pgoptics.model.geometry import GeometryProfile
from pgoptics.runtime.allocator import Array

WINDOW_PADDING = 1e-9
"""The relative amount by which search windows are enlarged, so that rounding cannot exclude a neighbour."""


class Metric(Protocol):
    """A distance that is a monotonic function of the kernel distance between embedded coordinates."""

    @property
    def embedded_axis_count(self) -> int:
        """The number of axes after embedding, which is at least the source's."""

    def embed_coordinates(self, coordinates: Array, start: int, stop: int) -> None:
        """Embed the points `start` to `stop` in place.

        `coordinates` is float64 with shape (`embedded_axis_count`, points), and its first rows hold the source's axes.
        """

    def convert_to_kernel_distance(self, distance: float) -> float:
        """Return the greatest kernel distance whose reported distance is at most `distance`."""

    def convert_from_kernel_distances(self, distances: Array) -> None:
        """Convert a one-dimensional float64 array of kernel distances to reported distances, in place."""


class SqlMetric(Metric, Protocol):
    """A metric for tables: it can also select a tile's halo, and measure distances in PostGIS."""

    def get_search_windows(self, box: BoundingBox, distance: float) -> list[SearchWindow]:
        """Return windows that together contain every point within `distance` of `box`."""

    def estimate_coordinate_distance(self, distance: float) -> float:
        """Return approximately how many coordinate units `distance` spans, for the planner's cost model."""

    def build_geometry_distance_sql(self, left: Template, right: Template, geometry: GeometryProfile) -> Template:
        """Return the horizontal distance between two geometry expressions."""

    def build_norm_sql(self, differences: Sequence[Template]) -> Template:
        """Return the distance that results from these per-axis differences."""

    def build_proximity_sql(
        self, column: Template, center: Template, radius: Template, geometry: GeometryProfile
    ) -> Template:
        """Return an indexable condition that holds for at least every `column` value within `radius` of `center`."""

    def build_tolerance_sql(self, distance: Template, *, has_non_points: bool) -> Template:
        """Return a bound on the difference between the engine's distance and PostGIS's, at `distance`."""
