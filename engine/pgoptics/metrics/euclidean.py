"""Straight-line distance in the source's own coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

from pgoptics.metrics.base import WINDOW_PADDING
from pgoptics.model.bounding_box import BoundingBox, SearchWindow
from pgoptics.model.crs import MAX_COORDINATE
from pgoptics.model.geometry import GeometryProfile
from pgoptics.model.templates import join_templates
from pgoptics.runtime.allocator import Array


@dataclass(frozen=True)
class EuclideanMetric:
    """The kernels' own distance, so embedding and conversion are the identity. It implements `SqlMetric`."""

    embedded_axis_count: int

    def embed_coordinates(self, coordinates: Array, start: int, stop: int) -> None:
        """Leave the coordinates unchanged."""

    def convert_to_kernel_distance(self, distance: float) -> float:
        """Return `distance` unchanged."""
        return distance

    def convert_from_kernel_distances(self, distances: Array) -> None:
        """Leave the distances unchanged."""

    def get_search_windows(self, box: BoundingBox, distance: float) -> list[SearchWindow]:
        """Return one window, padded in proportion to the magnitude of the coordinates."""
        padding = WINDOW_PADDING * (distance + max(map(abs, box)))
        return [SearchWindow(box.expand_by(padding, padding), distance + padding)]

    def estimate_coordinate_distance(self, distance: float) -> float:
        """Return `distance`, which is already in coordinate units."""
        return distance

    def build_geometry_distance_sql(self, left: Template, right: Template, geometry: GeometryProfile) -> Template:
        """Return PostGIS's planar distance."""
        return t"ST_Distance({left:q}, {right:q})"

    def build_norm_sql(self, differences: Sequence[Template]) -> Template:
        """Return the L2 norm."""
        return build_l2_norm_sql(differences)

    def build_proximity_sql(
        self, column: Template, center: Template, radius: Template, geometry: GeometryProfile
    ) -> Template:
        """Return `ST_DWithin` with a padded, finite radius."""
        return t"ST_DWithin({column:q}, {center:q}, least({radius:q}, {MAX_COORDINATE * 4:l}::float8) * (1 + 1e-9))"

    def build_tolerance_sql(self, distance: Template, *, has_non_points: bool) -> Template:
        """Return a bound on rounding error. It is relative between points, so it holds at any scale."""
        absolute_error = 1e-12 if has_non_points else 0.0
        return t"({distance:q} * 1e-9::float8 + {absolute_error:l}::float8)"


def build_l2_norm_sql(differences: Sequence[Template]) -> Template:
    """Return the square root of the sum of the squared `differences`."""
    sum_of_squares = join_templates(" + ", (t"{difference:q} ^ 2" for difference in differences))
    return t"sqrt({sum_of_squares:q})"
