"""Longitude and latitude are measured on the ellipsoid of their own CRS."""

import geopandas
import numpy as np
import pyproj
import pytest

import pgoptics
from pgoptics.model.crs import parse_coordinate_system
from pgoptics.model.ellipsoid import WGS_84, parse_ellipsoid
from support.queries import execute_query, fetch_scalar
from support.runs import compute_ordering_digest, fetch_ordering
from support.tables import create_point_table

MARS = 104905
MARS_METRES = 592.747  # 0.01° on the equator
JUPITER = 104908
CLARKE_IN_GRADS = 4807


@pytest.mark.parametrize(
    ("wkt", "proj_string", "expected"),
    [
        (pyproj.CRS("ESRI:104905").to_wkt("WKT1_GDAL"), "", (3396190, 3376200)),
        ('GEOGCRS["",ELLIPSOID["",2,0,LENGTHUNIT["kilometre",1000]]]', "", (2000, 2000)),
        ("", "+proj=longlat +R=1737400", (1737400, 1737400)),
        ("", "+proj=longlat +a=100 +b=90", (100, 90)),
        ("", "+proj=longlat +a=100 +rf=10", (100, 90)),
        ("", "+proj=longlat +a=100 +es=0.19", (100, 90)),
    ],
)
def test_parse_ellipsoid(wkt, proj_string, expected):
    ellipsoid = parse_ellipsoid(wkt, proj_string)
    assert (ellipsoid.semi_major_axis, ellipsoid.semi_minor_axis) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("code", [4326, 4269, 4258])
def test_wgs_84_and_grs_80_use_same_constants(code):
    assert parse_ellipsoid(pyproj.CRS(code).to_wkt("WKT1_GDAL"), "") is WGS_84


def test_ellipsoid_without_axes_is_rejected():
    with pytest.raises(pgoptics.InputError, match="'bessel' without its axes"):
        parse_ellipsoid("", "+proj=longlat +ellps=bessel")


def test_every_crs_of_postgis_is_accepted(connection):
    query = "SELECT coalesce(srtext, ''), coalesce(proj4text, '') FROM spatial_ref_sys"
    assert len({parse_coordinate_system(*row).ellipsoid for row in connection.execute(query)}) > 50


@pytest.mark.parametrize("spatial_type", ["geometry", "geography"])
@pytest.mark.parametrize("method", ["tiles", "sql"])
def test_distance_on_mars(db, connection, spatial_type, method):
    table = create_point_table(connection, [0, 0.01, 0.02], srid=MARS, spatial_type=spatial_type)
    run = db.run(table, "600m", 2, method=method)
    assert fetch_ordering(connection, run).core_distance == pytest.approx([MARS_METRES] * 3, abs=1e-3)
    assert run.verify()["checked"] == 3


@pytest.mark.parametrize(
    ("srid", "spatial_type", "eps"),
    [
        (MARS, "geography", 900),
        (MARS, "geometry", 900),
        (JUPITER, "geography", 2e4),
        (CLARKE_IN_GRADS, "geometry", 1500),
    ],
)
def test_tiles_and_index_searches_find_every_neighbour(db, connection, monkeypatch, srid, spatial_type, eps):
    monkeypatch.setenv("PGOPTIONS", "-c enable_seqscan=off")
    points = np.random.default_rng(0).uniform((10, 20), (10.4, 20.4), (1000, 2))
    table = create_point_table(connection, points, srid=srid, spatial_type=spatial_type)
    run, tiled_run, sql_run = (db.run(table, eps, 4, **options) for options in ({}, {"tiles": 9}, {"method": "sql"}))
    assert tiled_run.record.n_tiles > 1
    assert compute_ordering_digest(connection, tiled_run) == compute_ordering_digest(connection, run)
    expected = np.sort(fetch_ordering(connection, run).core_distance)
    assert np.sort(fetch_ordering(connection, sql_run).core_distance) == pytest.approx(expected, rel=1e-7)
    assert run.verify(100)["checked"] == 100


@pytest.mark.parametrize("srid", [MARS, JUPITER])
def test_verify_accepts_distances_across_whole_body(db, connection, srid):
    points = [(0, 0), (180, 0), (0, 90), (0, -90), (90, 45), (-100, -30), (5, 1), (0, 20)]
    run = db.run(create_point_table(connection, points, srid=srid), min_pts=len(points))
    assert run.verify()["checked"] == len(points)


def test_estimator_measures_on_mars():
    points = geopandas.GeoSeries.from_xy([0, 0.01, 0.02], [0, 0, 0], crs="ESRI:104905")
    assert pgoptics.OPTICS(min_samples=2).fit(points).core_distances_ == pytest.approx([MARS_METRES] * 3, abs=1e-3)


@pytest.mark.parametrize(
    ("srid", "crs", "spatial_type", "units_per_degree"),
    [
        (MARS, "ESRI:104905", "geography", 1),
        (104903, "ESRI:104903", "geometry", 1),
        (4277, "EPSG:4277", "geometry", 1),
        (4807, "EPSG:4807", "geometry", 1 / 0.9),
    ],
)
def test_outlines_and_assign_use_ellipsoid(db, connection, srid, crs, spatial_type, units_per_degree):
    geod = pyproj.CRS(crs).get_geod()
    degrees = np.mgrid[0:0.1:11j, 50:50.1:11j].reshape(2, -1).T
    table = create_point_table(connection, degrees * units_per_degree, srid=srid, spatial_type=spatial_type)
    published = f"labels_{srid}"
    db.run(table, "2km", 3, into=published, cut="2km")
    [(area, outline)] = execute_query(connection, f"SELECT area, ST_AsText(geom) FROM {published}_clusters")
    outline = geopandas.GeoSeries.from_wkt([outline]).scale(1 / units_per_degree, 1 / units_per_degree, origin=(0, 0))
    assert area == pytest.approx(abs(geod.geometry_area_perimeter(outline[0])[0]), rel=1e-3)

    longitude, latitude, _ = geod.fwd(0, 50, 180, 1900)
    point = t"ST_Point({longitude * units_per_degree}, {latitude * units_per_degree}, {srid})"
    with connection.transaction():
        connection.execute("SET LOCAL enable_seqscan = off")
        distance = fetch_scalar(connection, t"SELECT distance FROM optics.assign({published}, {point:q})")
    assert distance == pytest.approx(1900, rel=1e-9)
    assert db.assign(published, table)["n_assigned"] == len(degrees)


@pytest.mark.parametrize(
    "wkt",
    [
        "MULTIPOLYGON(((-180 -90, 180 -90, 180 90, -180 90, -180 -90)))",
        "MULTIPOLYGON(((0 50, 9 50, 0 60, 0 50), (1 51, 2 51, 1 52, 1 51)), ((20 -5, 20 -4, 21 -5, 20 -5)))",
        "MULTIPOLYGON(((170 60, 170.00001 60, 170 60.00001, 170 60)))",
    ],
)
@pytest.mark.parametrize("semi_minor_axis", [3376200.0, 3396190.0])
def test_ellipsoid_area_equals_proj(connection, wkt, semi_minor_axis):
    axes = f"+a=3396190 +b={semi_minor_axis}"
    query = t"""
    SELECT optics._compute_ellipsoid_area(geom, 3396190, {semi_minor_axis}),
        ST_Area(ST_Transform(ST_Segmentize(geom, 0.25), {f"+proj=longlat {axes}"}::text, {f"+proj=cea {axes}"}::text))
    FROM ST_GeomFromText({wkt}::text, 4326) AS geom
    """
    [(area, expected)] = connection.execute(query)
    assert area == pytest.approx(expected, rel=1e-6)
