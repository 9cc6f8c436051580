"""Coordinate reference systems, as far as distances depend on them."""

import math
import re
from dataclasses import dataclass
from enum import StrEnum

from pgoptics.model.ellipsoid import WGS_84, Ellipsoid, parse_ellipsoid

MAX_COORDINATE = 1e150  # the square of a larger value can overflow

_METRES_PER_PROJ_UNIT = frozendict({"m": 1.0, "km": 1000.0, "ft": 0.3048, "us-ft": 1200 / 3937})
_WKT_UNIT = re.compile(r'UNIT\["([^"]+)",\s*([\d.eE+-]+)')


class SpaceType(StrEnum):
    """The space that coordinates lie in. The value is stored in `optics.run.metric`."""

    PLANAR = "planar"
    GEOGRAPHIC = "earth"
    """Longitude and latitude, or Web Mercator."""
    FEATURES = "features"
    """Numeric columns."""


@dataclass(frozen=True)
class CoordinateSystem:
    """The type, distance unit and valid range of a source's coordinates."""

    space_type: SpaceType
    unit: str | None = None
    metres_per_unit: float | None = None
    antimeridian_x: float = MAX_COORDINATE
    """In a geographic system, the x coordinate of longitude 180°."""
    is_mercator: bool = False
    is_geocentric: bool = False
    ellipsoid: Ellipsoid = WGS_84
    """In a geographic system, the surface that distances are measured on."""

    @property
    def is_geographic(self) -> bool:
        """Whether coordinates are positions on the ellipsoid."""
        return self.space_type is SpaceType.GEOGRAPHIC

    @property
    def max_x(self) -> float:
        """The largest valid absolute x. Files round Web Mercator's bound up to the centimetre or the metre."""
        return math.ceil(self.antimeridian_x) if self.is_mercator else self.antimeridian_x

    @property
    def max_y(self) -> float:
        """The largest valid absolute y."""
        return self.antimeridian_x / 2 if self.is_geographic and not self.is_mercator else MAX_COORDINATE

    @property
    def units_per_radian(self) -> float:
        """In a geographic system, the coordinate units in one radian of longitude."""
        return self.antimeridian_x / math.pi

    def convert_to_latitude(self, y: float) -> float:
        """Convert a y coordinate to a latitude in radians."""
        angle = y / self.units_per_radian
        return math.atan(math.sinh(max(-700, min(angle, 700)))) if self.is_mercator else angle

    def convert_from_latitude(self, latitude: float) -> float:
        """Convert a latitude in radians to a y coordinate."""
        if not self.is_mercator:
            return latitude * self.units_per_radian
        if abs(latitude) >= math.pi / 2:
            return math.copysign(MAX_COORDINATE, latitude)
        return math.asinh(math.tan(latitude)) * self.units_per_radian


FEATURE_SPACE = CoordinateSystem(SpaceType.FEATURES)


def parse_coordinate_system(wkt: str, proj_string: str) -> CoordinateSystem:
    """Classify a CRS by its WKT 1 and PROJ definitions, either of which may be empty."""
    if "+proj=longlat" in proj_string or wkt.startswith("GEOG"):
        antimeridian_x = 200.0 if 'UNIT["grad"' in wkt else 180.0
        ellipsoid = parse_ellipsoid(wkt, proj_string)
        return CoordinateSystem(SpaceType.GEOGRAPHIC, "m", 1.0, antimeridian_x, ellipsoid=ellipsoid)
    if "+proj=merc +a=6378137 +b=6378137" in proj_string or "+proj=webmerc" in proj_string:
        return CoordinateSystem(SpaceType.GEOGRAPHIC, "m", 1.0, math.pi * WGS_84.semi_major_axis, is_mercator=True)
    if (match := re.search(r"\+units=(\S+)", proj_string)) and match[1] in _METRES_PER_PROJ_UNIT:
        is_geocentric = "+proj=geocent" in proj_string
        return CoordinateSystem(
            SpaceType.PLANAR, match[1], _METRES_PER_PROJ_UNIT[match[1]], is_geocentric=is_geocentric
        )
    if horizontal_units := _WKT_UNIT.findall(re.split(r"VERT_?C", wkt)[0]):
        unit, metres = horizontal_units[-1]
        return CoordinateSystem(SpaceType.PLANAR, "m" if float(metres) == 1 else unit, float(metres))
    return CoordinateSystem(SpaceType.PLANAR)
