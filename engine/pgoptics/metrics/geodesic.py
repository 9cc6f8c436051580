"""Distance in metres on the ellipsoid of the CRS, for longitude and latitude or Web Mercator.

Points are embedded as geocentric coordinates. The chords between them rank pairs almost exactly as geodesics do, and
have no discontinuity at the poles or the antimeridian.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

from pgoptics.metrics.base import WINDOW_PADDING
from pgoptics.metrics.euclidean import build_l2_norm_sql
from pgoptics.model.bounding_box import BoundingBox, SearchWindow
from pgoptics.model.crs import CoordinateSystem
from pgoptics.model.ellipsoid import WGS_84, Ellipsoid
from pgoptics.model.geometry import GeometryClass, GeometryProfile
from pgoptics.model.templates import join_templates
from pgoptics.runtime.allocator import Array
lazy from pgoptics.kernels.geocentric import convert_chords_to_arcs, convert_to_geocentric, find_max_chord


@dataclass(frozen=True)
class GeodesicMetric:
    """Implements `SqlMetric`. With only x and y, chords are reported as arcs; with Z or time they stay chords."""

    coordinate_system: CoordinateSystem
    source_axis_count: int

    @property
    def embedded_axis_count(self) -> int:
        """One more than the source's: x and y become three geocentric axes."""
        return self.source_axis_count + 1

    @property
    def _ellipsoid(self) -> Ellipsoid:
        return self.coordinate_system.ellipsoid

    @property
    def _reports_arcs(self) -> bool:
        return self.source_axis_count == 2

    def embed_coordinates(self, coordinates: Array, start: int, stop: int) -> None:
        """Move any Z and time axes down one row, and replace x and y by geocentric coordinates."""
        for axis in range(self.source_axis_count, 2, -1):
            coordinates[axis, start:stop] = coordinates[axis - 1, start:stop]
        system = self.coordinate_system
        convert_to_geocentric(
            coordinates,
            start,
            stop,
            system.antimeridian_x,
            system.is_mercator,
            self._ellipsoid.semi_major_axis,
            self._ellipsoid.eccentricity_squared,
        )

    def convert_to_kernel_distance(self, distance: float) -> float:
        """Convert an arc to a chord."""
        return find_max_chord(distance, self._ellipsoid.mean_radius) if self._reports_arcs else distance

    def convert_from_kernel_distances(self, distances: Array) -> None:
        """Convert chords to arcs."""
        if self._reports_arcs:
            convert_chords_to_arcs(distances, self._ellipsoid.mean_radius)

    def get_search_windows(self, box: BoundingBox, distance: float) -> list[SearchWindow]:
        """Return one window, or two if the region crosses the antimeridian."""
        system = self.coordinate_system
        min_diameter = 2 * self._ellipsoid.min_curvature_radius
        angle = 2 * math.asin(min(1, distance / min_diameter)) * (1 + WINDOW_PADDING) + WINDOW_PADDING
        radius = angle * system.units_per_radian
        south, north = system.convert_to_latitude(box.south), system.convert_to_latitude(box.north)
        max_latitude = max(-south, north)
        reaches_pole = max_latitude + angle >= math.pi / 2 - WINDOW_PADDING
        longitude_span = math.inf if reaches_pole else math.asin(math.sin(angle) / math.cos(max_latitude))
        # A degree of longitude is shorter than one of latitude, so the box itself is widened. Mercator also scales y.
        padding = WINDOW_PADDING * system.antimeridian_x
        box = box.expand_by(longitude_span * system.units_per_radian + padding, padding)
        if system.is_mercator:
            box = box._replace(
                south=system.convert_from_latitude(south - angle), north=system.convert_from_latitude(north + angle)
            )
        period = 2 * system.antimeridian_x
        if box.east - box.west + 2 * radius >= period:
            return [SearchWindow(box._replace(west=-system.max_x, east=system.max_x), radius)]
        windows = [
            SearchWindow(box._replace(west=box.west + shift, east=box.east + shift), radius)
            for shift in (0, -period, period)
        ]
        return [
            window for window in windows if window.bounds.west <= system.max_x and window.bounds.east >= -system.max_x
        ]

    def estimate_coordinate_distance(self, distance: float) -> float:
        """Return the coordinate units that `distance` spans at the equator."""
        return distance * (self.coordinate_system.units_per_radian / self._ellipsoid.min_curvature_radius)

    def build_geometry_distance_sql(self, left: Template, right: Template, geometry: GeometryProfile) -> Template:
        """Return PostGIS's geodesic distance."""
        left, right = self._build_geography_sql(left, geometry), self._build_geography_sql(right, geometry)
        return t"ST_Distance({left:q}, {right:q})"

    def build_norm_sql(self, differences: Sequence[Template]) -> Template:
        """Return the L2 norm."""
        return build_l2_norm_sql(differences)

    def build_proximity_sql(
        self, column: Template, center: Template, radius: Template, geometry: GeometryProfile
    ) -> Template:
        """Return `ST_DWithin` for a geography column, and a bounding-box test for a geometry column."""
        curvature_radius = t"{self._ellipsoid.min_curvature_radius:l}::float8"
        angle = t"least({radius:q}, 5 * {curvature_radius:q}) / {curvature_radius:q} + 1e-9::float8"
        if geometry.is_geography:
            return build_geography_proximity_sql(column, center, angle, self._ellipsoid)
        # The great circle of a long edge leaves the edge's bounding box, so the angle includes that deviation.
        if geometry.geometry_class is GeometryClass.NON_POINT:
            center_deviation = self._build_deviation_sql(t"ST_XMax({center:q}) - ST_XMin({center:q})")
            angle = t"{angle:q} + {center_deviation:q}"

        def build_search_box_sql(neighbour_width: Template) -> Template:
            return self._build_box_sql(center, t"({angle:q} + {self._build_deviation_sql(neighbour_width):q})")

        search_box = build_search_box_sql(t"{geometry.max_width:l}::float8")
        if not geometry.wide_boxes:
            return t"{column:q} && {search_box:q}"
        # The few widest rows would enlarge every search box. Each is fetched by one of its corners if it can be near.
        wide_rows = join_templates(
            ", ",
            (
                t"({west:l}::float8, {south:l}::float8, {east:l}::float8, {north:l}::float8)"
                for west, south, east, north in geometry.wide_boxes
            ),
        )
        wide_search_box = build_search_box_sql(t"east - west")
        return t"""{column:q} && ANY(array_append(ARRAY(
            SELECT ST_Point(west, south, {geometry.srid:l})
            FROM (VALUES {wide_rows:q}) AS wide_boxes (west, south, east, north)
            WHERE ST_MakeEnvelope(west, south, east, north, {geometry.srid:l}) && {wide_search_box:q}
        ), {search_box:q}))"""

    def build_tolerance_sql(self, distance: Template, *, has_non_points: bool) -> Template:
        """Return a bound on rounding error plus the cubic difference between the reported distance and the geodesic."""
        ellipsoid = self._ellipsoid
        # The factors hold for WGS 84. They grow with the square of the curvature and, for arcs, with the flattening.
        flattening_ratio = max(1, ellipsoid.eccentricity_squared / WGS_84.eccentricity_squared)
        cubic_factor = 1e-16 * flattening_ratio if self._reports_arcs else 4e-15
        cubic_factor *= (WGS_84.min_curvature_radius / ellipsoid.min_curvature_radius) ** 2
        return (
            t"({distance:q} * (1e-8::float8 + {cubic_factor:l}::float8 * {distance:q} * {distance:q}) + 1e-6::float8)"
        )

    def _build_geography_sql(self, value: Template, geometry: GeometryProfile) -> Template:
        srid = 4326 if self._ellipsoid == WGS_84 else geometry.srid  # PostGIS takes the ellipsoid from the SRID
        if geometry.is_geography and geometry.srid == srid == 4326:
            return value
        if geometry.geometry_class is GeometryClass.NON_POINT and not geometry.is_geography:
            value = t"ST_CurveToLine({value:q})"  # the geography type has no curves
        if self.coordinate_system.is_mercator:
            return t"ST_Transform(ST_SetSRID({value:q}, 3857), 4326)::geography"
        degrees_per_unit = 180 / self.coordinate_system.antimeridian_x
        if degrees_per_unit != 1:
            value = t"ST_Scale({value:q}::geometry, {degrees_per_unit:l}::float8, {degrees_per_unit:l}::float8)"
        return t"ST_SetSRID({value:q}::geometry, {srid:l})::geography"

    def _build_deviation_sql(self, width: Template) -> Template:
        """Return a bound on the angle by which an edge of this `width` leaves the latitudes of its endpoints."""
        span = t"(({width:q}) / {self.coordinate_system.units_per_radian:l}::float8)"
        return t"CASE WHEN {span:q} < pi() / 2 THEN ({span:q} + 1e-9::float8) ^ 2 / 8 ELSE pi() END"

    def _build_box_sql(self, center: Template, angle: Template) -> Template:
        """Return a box that contains everything within `angle` radians of `center`."""
        system = self.coordinate_system
        units_per_radian = t"{system.units_per_radian:l}::float8"
        max_latitude = t"greatest(-ST_YMin({center:q}), ST_YMax({center:q})) / {units_per_radian:q}"
        if system.is_mercator:
            max_latitude = t"atan(sinh(least({max_latitude:q}, 700)))"
        parallel_scale = t"greatest(cos(least({max_latitude:q} + {angle:q}, 2)), 1e-100)"
        x_span = t"({angle:q} / {parallel_scale:q} * {units_per_radian:q})"
        max_x = t"greatest(-ST_XMin({center:q}), ST_XMax({center:q})) + {x_span:q}"
        crosses_antimeridian = t"{max_x:q} >= {system.antimeridian_x:l}::float8"
        dx = t"CASE WHEN {crosses_antimeridian:q} THEN {3 * system.antimeridian_x:l}::float8 ELSE {x_span:q} END"
        dy = x_span if system.is_mercator else t"{angle:q} * {units_per_radian:q}"
        return t"ST_Expand({center:q}, {dx:q}, {dy:q})"


def build_geography_proximity_sql(
    column: Template, center: Template, angle: Template, ellipsoid: Ellipsoid
) -> Template:
    """Return an indexable condition that holds for at least every geography within `angle` radians of `center`.

    It measures on the sphere, which is faster. PostGIS converts the distance to an angle by the radius of the SRID's
    ellipsoid for the test itself, but by that of the Earth for the index, so the larger radius is used.
    """
    metres_per_radian = 1.001 * max(ellipsoid.mean_radius, WGS_84.mean_radius)
    return t"ST_DWithin({column:q}, {center:q}, ({angle:q}) * {metres_per_radian:l}::float8, false)"
