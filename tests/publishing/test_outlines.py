"""The outlines, centres and areas of published clusters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.queries import fetch_scalar
from support.tables import create_point_table


@pytest.mark.parametrize("column", ["geom", "geom::geography", "ST_Transform(geom, 3857)", "ST_Transform(geom, 4269)"])
def test_outline_is_split_at_antimeridian(db, connection, count_uncovered_points, column):
    source = create_point_table(connection, [(179.9996, 0), (-179.9996, 0)], srid=4326)
    connection.execute(f"CREATE VIEW {source}_view AS SELECT id, {column} AS geom FROM {source}")
    db.run(f"{source}_view", eps=100, min_pts=2, key="id", into=f"{source}_labels", cut=100)
    query = f"""
    SELECT abs(ST_X(ST_Transform(centre, 4326))), ST_NumGeometries(geom), area,
        ST_Area(ST_Transform(geom, 4326)::geography), ST_Area(ST_Transform(geom, 4326))
    FROM {source}_labels_clusters
    """
    [(longitude, part_count, area, geodesic_area, square_degrees)] = connection.execute(query)
    assert (longitude, part_count, area) == (pytest.approx(180), 2, pytest.approx(geodesic_area, rel=1e-4))
    assert 89 < area < 300
    assert square_degrees < 1e-6
    assert count_uncovered_points(f"{source}_labels") == 0


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.sampled_from([(0, 0), (180, 0), (-179, 65), (30, 90), (0, -90)]),
    st.sampled_from([0, 1e-9, 1e-3, 1, 40, 200]),
    st.sampled_from([0, 1e-9, 1e-3, 1, 40]),
    st.sampled_from([2, 9, 200]),
    st.sampled_from([4326, 0]),
)
def test_outlines_are_valid_and_cover_points(
    db, connection, count_uncovered_points, centre, width, height, point_count, srid
):
    points = centre + np.random.default_rng(point_count).normal(size=(point_count, 2)) * (width, height)
    points = np.column_stack([(points[:, 0] + 180) % 360 - 180, points[:, 1].clip(-90, 90)])
    run = db.run(create_point_table(connection, points, srid=srid), min_pts=2)
    assert run.publish(f"random_{srid}", cut="p90")["n_clusters"] > 0
    assert count_uncovered_points(f"random_{srid}") == 0
    if srid:
        query = "SELECT bool_and(ST_Covers(ST_MakeEnvelope(-180, -90, 180, 90, 4326), geom)) FROM random_4326_clusters"
        assert fetch_scalar(connection, query)
    db.prune(1)


def test_centre_does_not_depend_on_plan(db, connection):
    run = db.run(create_point_table(connection, np.random.default_rng(0).uniform(0, 100, (1000, 2))), min_pts=3)
    centres = []
    for enable_hashagg in ("on", "off"):
        with connection.transaction(force_rollback=True):
            connection.execute(t"SET LOCAL enable_hashagg = {enable_hashagg:l}")
            connection.execute(t"SELECT optics.publish({run.id}, 'centres', cut => 3.5)")
            centres.append(
                fetch_scalar(connection, "SELECT array_agg(centre ORDER BY cluster_id) FROM centres_clusters")
            )
    assert centres[0] == centres[1]


def test_outline_of_ring_excludes_interior(db, connection):
    angles = np.linspace(0, 2 * np.pi, 300)
    points = np.column_stack([np.cos(angles), np.sin(angles)]) * 100
    db.run(create_point_table(connection, points), min_pts=3, into="ring", cut=5)
    assert fetch_scalar(connection, "SELECT area FROM ring_clusters") < np.pi * 100**2 / 5


@pytest.mark.parametrize(("srid", "scale"), [(27700, 1), (4326, 1e-5)])
def test_outlines_cover_lines_and_polygons(db, connection, count_uncovered_points, srid, scale):
    shapes = [
        "POLYGON((0 0,900 0,900 900,0 0))",
        "LINESTRING(901 0,2000 0,2000 2000)",
        "MULTIPOINT(0 1,-500 700)",
        "POINT(0 2)",
    ]
    source = f"shapes_{srid}"
    connection.execute(t"CREATE TABLE {source:i} (id serial PRIMARY KEY, geom geometry(Geometry, {srid:l}))")
    connection.execute(t"""
        INSERT INTO {source:i} (geom)
        SELECT ST_Scale(ST_GeomFromText(unnest({shapes}::text[]), {srid:l}), {scale}, {scale})
    """)
    assert db.run(source, eps=5, min_pts=2).publish(f"hulls_{srid}", cut=5)["n_noise"] == 0
    assert count_uncovered_points(f"hulls_{srid}") == 0
