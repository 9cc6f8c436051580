import numpy as np
import pytest
from pyproj import Geod
from sklearn.decomposition import PCA

from pgoptics.visualization.style import PALETTE
from support.plots import count_map_points, draw_run
from support.tables import create_point_table


@pytest.mark.parametrize("srid", [4326, 3857])
@pytest.mark.parametrize(
    "coordinates",
    [
        pytest.param([(10, 60), (10.02, 60), (10, 60.01)], id="high_latitude"),
        pytest.param([(179.99, -40), (-179.99, -40), (180, -40.01)], id="antimeridian"),
        pytest.param([(0, 84), (120, 84), (-120, 84.5)], id="pole"),
    ],
)
def test_geographic_map_has_true_aspect(db, connection, coordinates, srid):
    table = create_point_table(connection, coordinates, srid=4326)
    connection.execute(f"ALTER TABLE {table} ALTER geom TYPE geometry(Point, {srid}) USING ST_Transform(geom, {srid})")
    _, map_axes = draw_run(db.run(table, min_pts=5), cut=1)
    map_axes.figure.draw_without_rendering()
    pixels = map_axes.transData.transform([point[:2] for point in count_map_points(map_axes)])
    assert all(map_axes.bbox.contains(*pixel) for pixel in pixels)
    pixel_lengths = np.sort(np.linalg.norm(pixels - np.roll(pixels, 1, axis=0), axis=1))
    *_, geodesic_lengths = Geod(ellps="WGS84").inv(*np.transpose(coordinates), *np.roll(coordinates, 1, axis=0).T)
    geodesic_lengths = np.sort(geodesic_lengths)
    assert pixel_lengths / pixel_lengths[-1] == pytest.approx(geodesic_lengths / geodesic_lengths[-1], rel=0.01)


def test_features_are_drawn_on_principal_components_or_own_axes(db, connection):
    values = np.random.default_rng(1).normal(size=(60, 3)) @ [[5, 1, 0], [0, 2, 1], [1, 0, 1]] + 1000
    keys = [f"k%{index}" for index in range(60)]
    table = create_point_table(connection, values[:, :2], keys=keys, z=values[:, 2].tolist())

    _, map_axes = draw_run(db.run(table, columns=["x", "y", "z"]), cut=0)
    drawn_points = np.array([point[:2] for point in count_map_points(map_axes)])
    expected_points = PCA(2).fit_transform(values)
    np.testing.assert_allclose(np.sort(abs(drawn_points), 0), np.sort(abs(expected_points), 0), atol=1e-9)

    _, map_axes = draw_run(db.run(table, columns=["z", "x"]), cut=0)
    assert {point[:2] for point in count_map_points(map_axes)} == {(z, x) for x, _, z in values}
    assert (map_axes.get_xlabel(), map_axes.get_ylabel()) == ("z", "x")


def test_axis_labels_name_standardization_and_time(db, connection):
    table = create_point_table(connection, [0, 1, 5], seconds=[0.0, 10.0, 20.0])
    _, map_axes = draw_run(db.run(table, columns=["x"], standardize=True, time="seconds", time_scale="10s=1"), cut=1)
    assert (map_axes.get_xlabel(), map_axes.get_ylabel()) == ("x (standardised)", "seconds (as a distance)")


def test_polygons_are_drawn_at_centroids(db, connection):
    table = create_point_table(connection, [0, 10, 20])
    connection.execute(f"ALTER TABLE {table} ALTER geom TYPE geometry USING ST_Expand(geom, 2)")
    _, map_axes = draw_run(db.run(table, eps=7, min_pts=2), cut=7)
    assert sorted(count_map_points(map_axes)) == [(x, 0, PALETTE[0]) for x in (0, 10, 20)]
