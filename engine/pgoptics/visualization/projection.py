"""Projecting points onto the plane of a map, with a true aspect ratio."""

import math
from dataclasses import dataclass

import numpy as np

from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.coordinates import LATITUDE_LABEL, PointCoordinates
from pgoptics.visualization.formatting import choose_display_unit

_EARTH_RADIUS_KM = 6371.0
_MIN_POLAR_LATITUDE = 60
_MIN_POLAR_LONGITUDE_SPAN = 90
_MAX_EASTWARD_SPAN_RATIO = 0.8
_PADDING_FACTOR = 1.08

type Limits = tuple[float, float]


@dataclass(frozen=True)
class ProjectedPoints:
    """Map coordinates, and the labels of their axes."""

    x: Array
    y: Array
    x_label: str
    y_label: str
    aspect: float = 1.0
    """The number of x units that are as long as one y unit."""

    @property
    def has_latitude_axis(self) -> bool:
        """Whether y is a latitude, which has no ticks beyond ±90."""
        return self.y_label == LATITUDE_LABEL

    @property
    def extent(self) -> tuple[float, float]:
        """The width and the height of the bounding box, both in x units."""
        return _compute_span(self.x), _compute_span(self.y) * self.aspect

    def compute_limits(self, frame_width: float, frame_height: float) -> tuple[Limits, Limits]:
        """Return the limits of x and y that show every point in a frame of this size in pixels."""
        centre_x, centre_y = (float(values.min() + values.max()) / 2 for values in (self.x, self.y))
        width, height = self.extent
        units_per_pixel = max(width / frame_width, height / frame_height) * _PADDING_FACTOR
        if units_per_pixel == 0:  # all points are coincident
            units_per_pixel = max(1e-3, abs(centre_x) * 1e-6, abs(centre_y) * 1e-6) / frame_width
        half_width = units_per_pixel * frame_width / 2
        half_height = units_per_pixel * frame_height / self.aspect / 2
        return (centre_x - half_width, centre_x + half_width), (centre_y - half_height, centre_y + half_height)


def project_points(coordinates: PointCoordinates, unit: str | None) -> ProjectedPoints:
    """Project at least one point. `unit` is that of planar coordinates."""
    return _project_geographic(coordinates) if coordinates.is_geographic else _project_planar(coordinates, unit)


def _project_planar(coordinates: PointCoordinates, unit: str | None) -> ProjectedPoints:
    x, y = coordinates.x, coordinates.y
    divisor, display_unit = choose_display_unit(unit, max(_compute_span(x), _compute_span(y)))
    suffix = f" ({display_unit})" if display_unit else ""
    return ProjectedPoints(x / divisor, y / divisor, coordinates.x_label + suffix, coordinates.y_label + suffix)


def _project_geographic(coordinates: PointCoordinates) -> ProjectedPoints:
    """Use an equirectangular projection that is true at the middle latitude, unless the points surround a pole."""
    longitudes, latitudes = coordinates.x, coordinates.y
    eastward_longitudes = longitudes % 360
    span, eastward_span = _compute_span(longitudes), _compute_span(eastward_longitudes)
    south, north = latitudes.min(), latitudes.max()
    is_polar = south > _MIN_POLAR_LATITUDE or north < -_MIN_POLAR_LATITUDE
    if is_polar and min(span, eastward_span) > _MIN_POLAR_LONGITUDE_SPAN:
        return _project_polar(longitudes, latitudes, pole_sign=math.copysign(1, north))
    aspect = 1 / max(math.cos(math.radians((south + north) / 2)), 1e-6)
    if eastward_span < _MAX_EASTWARD_SPAN_RATIO * span:  # the points straddle the antimeridian
        return ProjectedPoints(eastward_longitudes, latitudes, "longitude (east, 0 to 360)", LATITUDE_LABEL, aspect)
    return ProjectedPoints(longitudes, latitudes, coordinates.x_label, coordinates.y_label, aspect)


def _project_polar(longitudes: Array, latitudes: Array, pole_sign: float) -> ProjectedPoints:
    """Use an azimuthal equidistant projection around the North Pole if `pole_sign` is 1, or else the South Pole."""
    radii = np.radians(90 - pole_sign * latitudes) * _EARTH_RADIUS_KM
    angles = np.radians(longitudes)
    label = f"km from the {'North' if pole_sign > 0 else 'South'} Pole"
    return ProjectedPoints(radii * np.sin(angles), -pole_sign * radii * np.cos(angles), label, label)


def _compute_span(values: Array) -> float:
    return float(values.max() - values.min())
