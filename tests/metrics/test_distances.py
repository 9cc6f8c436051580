"""Embedding, and the conversions between reported and kernel distances."""

import math

import numpy as np
import pyproj
import pytest
from sklearn.metrics.pairwise import haversine_distances

from pgoptics.kernels.traversal.traverse import ROW_DTYPE
from pgoptics.metrics.euclidean import EuclideanMetric
from pgoptics.metrics.haversine import HaversineMetric
from pgoptics.metrics.selection import choose_metric
from pgoptics.model.crs import FEATURE_SPACE, parse_coordinate_system
from pgoptics.model.ellipsoid import WGS_84

DEGREES = parse_coordinate_system("", "+proj=longlat")
GRADS = parse_coordinate_system('GEOGCS["",UNIT["grad",0.0157]]', "")
MERCATOR = parse_coordinate_system("", "+proj=webmerc")
GEODESIC = choose_metric(DEGREES, 2)


def embed_points(metric, *axes):
    coordinates = np.zeros((metric.embedded_axis_count, len(axes[0])))
    coordinates[: len(axes)] = axes
    metric.embed_coordinates(coordinates, 0, coordinates.shape[1])
    return coordinates


def convert_distances(metric, *kernel_distances):
    distances = np.array(kernel_distances, float)
    metric.convert_from_kernel_distances(distances)
    return distances.tolist()


def generate_degrees(point_count):
    return np.random.default_rng(0).uniform((-180, -85), (180, 85), (point_count, 2)).T


@pytest.mark.parametrize("coordinate_system", [FEATURE_SPACE, parse_coordinate_system("", "+proj=utm +units=m")])
def test_euclidean_metric_is_identity(coordinate_system):
    metric = choose_metric(coordinate_system, 2)
    assert metric == EuclideanMetric(2)
    assert embed_points(metric, [1, 2], [3, 4]).tolist() == [[1, 2], [3, 4]]
    assert metric.convert_to_kernel_distance(0.3) == 0.3
    assert convert_distances(metric, 0.3, math.inf) == [0.3, math.inf]


def test_geodesic_embedding_equals_proj():
    degrees = generate_degrees(200)
    expected = pyproj.Transformer.from_crs(4979, 4978, always_xy=True).transform(*degrees, np.zeros(200))
    mercator = pyproj.Transformer.from_crs(4326, 3857, always_xy=True).transform(*degrees)
    for coordinate_system, axes in [(DEGREES, degrees), (GRADS, degrees / 0.9), (MERCATOR, mercator)]:
        embedded = embed_points(choose_metric(coordinate_system, 2), *axes)
        np.testing.assert_allclose(embedded, expected, rtol=0, atol=1e-6)


def test_geodesic_embedding_coincides_at_antimeridian_and_poles():
    embedded = embed_points(GEODESIC, [180, 10, 20], [45, 90, -90])
    np.testing.assert_array_equal(embedded, embed_points(GEODESIC, [-180, -75, 130], [45, 90, -90]))


def test_geodesic_metric_with_extra_axes_reports_chords():
    metric = choose_metric(DEGREES, 4)
    embedded = embed_points(metric, [10], [60], [7], [9])
    np.testing.assert_array_equal(embedded, [*embed_points(GEODESIC, [10], [60]), [7], [9]])
    assert metric.convert_to_kernel_distance(1e6) == 1e6
    assert convert_distances(metric, 1e6) == [1e6]


@pytest.mark.parametrize("metric", [GEODESIC, choose_metric(DEGREES, 3), HaversineMetric()])
def test_embedding_modifies_only_requested_range(metric):
    coordinates = np.random.default_rng(0).uniform(size=(metric.embedded_axis_count, 6))
    original = coordinates.copy()
    metric.embed_coordinates(coordinates, 2, 4)
    assert (coordinates != original).any(axis=0).tolist() == [False, False, True, True, False, False]


@pytest.mark.parametrize(("distance", "max_error"), [(1e4, 1.3e-5), (1e5, 0.013), (1e6, 13)])
def test_geodesic_distance_error_bound(distance, max_error):
    origins = generate_degrees(200)
    azimuths = np.linspace(0, 360, 200)
    *destinations, _ = pyproj.Geod(ellps="WGS84").fwd(*origins, azimuths, np.full(200, distance))
    chords = np.linalg.norm(embed_points(GEODESIC, *origins) - embed_points(GEODESIC, *destinations), axis=0)
    np.testing.assert_allclose(convert_distances(GEODESIC, *chords), distance, rtol=0, atol=max_error)


def test_haversine_distance_equals_sklearn():
    metric = HaversineMetric()
    points = np.radians(generate_degrees(100)[::-1])
    embedded = embed_points(metric, *points)
    chords = np.linalg.norm(embedded - embedded[:, :1], axis=0)
    np.testing.assert_allclose(convert_distances(metric, *chords), haversine_distances(points.T)[0], rtol=1e-12)


@pytest.mark.parametrize(("metric", "radius"), [(GEODESIC, WGS_84.mean_radius), (HaversineMetric(), 1.0)])
@pytest.mark.parametrize("angle", [1e-12, 1e-5, 0.3, 3.0, math.pi, 4.0])
def test_kernel_distance_is_greatest_within_distance(metric, radius, angle):
    chord = metric.convert_to_kernel_distance(angle * radius)
    arc, next_arc = convert_distances(metric, chord, math.nextafter(chord, math.inf))
    assert arc <= angle * radius < next_arc


@pytest.mark.parametrize("metric", [GEODESIC, HaversineMetric()])
@pytest.mark.parametrize("distance", [0.0, math.inf])
def test_conversions_preserve_zero_and_infinity(metric, distance):
    assert metric.convert_to_kernel_distance(distance) == distance
    assert convert_distances(metric, distance) == [distance]


def test_conversion_of_strided_field_equals_contiguous():
    chords = [0.0, 1e3, 1e7, 1.3e7, math.inf]
    rows = np.ones(len(chords), ROW_DTYPE)
    rows["core_distance"] = chords
    expected = rows.copy()
    expected["core_distance"] = convert_distances(GEODESIC, *chords)
    GEODESIC.convert_from_kernel_distances(rows["core_distance"])
    np.testing.assert_array_equal(rows, expected)
