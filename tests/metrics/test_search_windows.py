"""Search windows must contain every point within the distance of their box."""

import numpy as np
import pyproj
import pytest

from pgoptics.metrics.euclidean import EuclideanMetric
from pgoptics.metrics.selection import choose_metric
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.model.crs import parse_coordinate_system

DEGREES = parse_coordinate_system("", "+proj=longlat")
MERCATOR = parse_coordinate_system("", "+proj=webmerc")
AZIMUTHS = np.arange(0.0, 360.0, 3.0)


def is_in_any_window(windows, x, y):
    is_inside = np.zeros(len(x), bool)
    for box, radius in windows:
        is_inside |= np.hypot(x - x.clip(box.west, box.east), y - y.clip(box.south, box.north)) <= radius
    return is_inside


def list_origins_and_azimuths(box):
    """Return the x, y and azimuth of every direction from a grid over `box` that includes its corners."""
    grids = np.meshgrid(np.linspace(box.west, box.east, 4), np.linspace(box.south, box.north, 4), AZIMUTHS)
    return [grid.ravel() for grid in grids]


def project_to_mercator(longitudes, latitudes):
    return 6378137 * np.radians(longitudes), 6378137 * np.arcsinh(np.tan(np.radians(latitudes)))


@pytest.mark.parametrize("box", [BoundingBox(0, 0, 0, 0), BoundingBox(-3e9, 1e9, -2e9, 1e9 + 1)])
@pytest.mark.parametrize("distance", [1e-3, 0.3, 1e7])
def test_euclidean_window_contains_all_neighbours(box, distance):
    x, y, azimuths = list_origins_and_azimuths(box)
    angles = np.radians(azimuths)
    windows = EuclideanMetric(2).get_search_windows(box, distance)
    assert is_in_any_window(windows, x + distance * np.sin(angles), y + distance * np.cos(angles)).all()


@pytest.mark.parametrize("coordinate_system", [DEGREES, MERCATOR], ids=["degrees", "mercator"])
@pytest.mark.parametrize(
    "box",
    [
        BoundingBox(0, 0, 0, 0),
        BoundingBox(10, 59, 11, 60),
        BoundingBox(179, -20, 180, -10),
        BoundingBox(-180, 65, -179.9, 70),
        BoundingBox(-170, -89.5, 170, -80),
        BoundingBox(30, 88, 31, 89.9),
    ],
)
@pytest.mark.parametrize("distance", [1.0, 2e4, 1e6, 1.5e7])
def test_geodesic_windows_contain_all_neighbours(coordinate_system, box, distance):
    longitudes, latitudes, azimuths = list_origins_and_azimuths(box)
    fractions = np.resize([1, 1, 1, 1, 0.75, 0.5, 0.25], len(azimuths))
    x, y, _ = pyproj.Geod(ellps="WGS84").fwd(longitudes, latitudes, azimuths, distance * fractions)
    if coordinate_system.is_mercator:
        x, y = project_to_mercator(x, y)
        box = BoundingBox(*project_to_mercator(box.west, box.south), *project_to_mercator(box.east, box.north))
    windows = choose_metric(coordinate_system, 2).get_search_windows(box, distance)
    assert is_in_any_window(windows, x, y).all()


def test_geodesic_window_excludes_distant_points():
    windows = choose_metric(DEGREES, 2).get_search_windows(BoundingBox(10, 59, 11, 60), 1000)
    assert len(windows) == 1
    assert not is_in_any_window(windows, np.array([9.9, 11.1, 10.5, 10.5]), np.array([59.5, 59.5, 58.98, 60.02])).any()


def test_geodesic_windows_split_at_antimeridian():
    windows = choose_metric(DEGREES, 2).get_search_windows(BoundingBox(179, 0, 180, 1), 1000)
    assert len(windows) == 2
    assert is_in_any_window(windows, np.array([-179.999, 0.0]), np.array([0.5, 0.5])).tolist() == [True, False]
