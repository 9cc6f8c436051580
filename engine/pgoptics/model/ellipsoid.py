"""The ellipsoid of a geographic coordinate reference system."""

import math
import re
from dataclasses import dataclass

from pgoptics.errors import InputError

_NUMBER = r"([\d.eE+-]+)"
_WKT_ELLIPSOID = re.compile(
    rf'(?:SPHEROID|ELLIPSOID)\["[^"]*",\s*{_NUMBER},\s*{_NUMBER}(?:,\s*LENGTHUNIT\["[^"]*",\s*{_NUMBER})?'
)
_PROJ_PARAMETER = re.compile(r"\+(\w+)=(\S+)")
_WGS_84_PROJ_NAMES = ("WGS84", "GRS80", "NAD83")
_WGS_84_TOLERANCE_METRES = 0.001  # GRS 80's semi-minor axis differs by 0.1 mm


@dataclass(frozen=True)
class Ellipsoid:
    """An ellipsoid of revolution, with lengths in metres."""

    semi_major_axis: float
    semi_minor_axis: float
    eccentricity_squared: float
    mean_radius: float
    min_curvature_radius: float
    """A distance divided by it is an upper bound on the angle."""

    @classmethod
    def create_from_axes(cls, semi_major_axis: float, semi_minor_axis: float) -> Ellipsoid:
        """Return the ellipsoid with these equatorial and polar radii. GRS 80 counts as WGS 84."""
        if not 0 < semi_minor_axis <= semi_major_axis < math.inf:
            raise InputError(
                f"the CRS's ellipsoid must be oblate or a sphere, got axes {semi_major_axis:g} and {semi_minor_axis:g}",
                hint="correct its definition",
            )
        deviation = math.dist((semi_major_axis, semi_minor_axis), (WGS_84.semi_major_axis, WGS_84.semi_minor_axis))
        if deviation < _WGS_84_TOLERANCE_METRES:
            return WGS_84
        return cls(
            semi_major_axis,
            semi_minor_axis,
            eccentricity_squared=1 - (semi_minor_axis / semi_major_axis) ** 2,
            mean_radius=(2 * semi_major_axis + semi_minor_axis) / 3,
            min_curvature_radius=semi_minor_axis**2 / semi_major_axis,
        )


WGS_84 = Ellipsoid(
    semi_major_axis=6378137.0,
    semi_minor_axis=6356752.314245179,
    eccentricity_squared=6.6943799901413165e-3,
    mean_radius=6371008.7714,
    min_curvature_radius=6335439.0,
)


def parse_ellipsoid(wkt: str, proj_string: str) -> Ellipsoid:
    """Return the ellipsoid of a CRS from its WKT or else its PROJ definition. Without one, it is WGS 84."""
    if match := _WKT_ELLIPSOID.search(wkt):
        semi_major_axis, inverse_flattening = float(match[1]) * float(match[3] or 1), float(match[2])
        flattening = 1 / inverse_flattening if inverse_flattening else 0.0  # 0 denotes a sphere
        return Ellipsoid.create_from_axes(semi_major_axis, semi_major_axis * (1 - flattening))
    parameters = dict(_PROJ_PARAMETER.findall(proj_string))
    if "R" in parameters:
        return Ellipsoid.create_from_axes(float(parameters["R"]), float(parameters["R"]))
    name = parameters.get("ellps") or parameters.get("datum")
    if "a" in parameters and name is None:
        semi_major_axis = float(parameters["a"])
        return Ellipsoid.create_from_axes(semi_major_axis, semi_major_axis * _compute_axis_ratio(parameters))
    if "a" in parameters or name not in (None, *_WGS_84_PROJ_NAMES):
        raise InputError(
            f"the CRS names the ellipsoid or datum {name!r} without its axes",
            hint="give it a WKT definition in spatial_ref_sys.srtext",
        )
    return WGS_84


def _compute_axis_ratio(parameters: dict[str, str]) -> float:
    """Return the semi-minor axis over the semi-major axis, from any of PROJ's shape parameters."""
    if "b" in parameters:
        return float(parameters["b"]) / float(parameters["a"])
    if "rf" in parameters:
        return 1 - 1 / float(parameters["rf"])
    if "f" in parameters:
        return 1 - float(parameters["f"])
    return math.sqrt(1 - float(parameters.get("es", 0)) - float(parameters.get("e", 0)) ** 2)
