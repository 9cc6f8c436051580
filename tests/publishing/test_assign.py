"""Assigning new geometries to published clusters."""

import json

import numpy as np
import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics import InputError
from support.queries import execute_query, fetch_scalar
from support.tables import create_point_table


@pytest.fixture(scope="module")
def publication(db, connection):
    db.run(create_point_table(connection, [0, 1, 2, 6, 7, 8]), eps=2, min_pts=3, into="pair", cut=2)
    return "pair"


def count_rows_read(connection, table):
    query = t"SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = {table}"
    return fetch_scalar(connection, query)


@pytest.mark.parametrize(
    ("geom", "expected"),
    [
        ("POINT(3 0)", 0),
        ("POINT(4 0)", 0),
        ("POINT(5 0)", 1),
        ("POINT(30 0)", None),
        ("POINT EMPTY", None),
        (None, None),
    ],
)
def test_assign_single_geometry(connection, publication, geom, expected):
    assert fetch_scalar(connection, t"SELECT cluster_id FROM optics.assign({publication}, {geom})") == expected


@pytest.mark.parametrize("choice", [{"cut": "p60"}, {"xi": 0.05}, {}])
@pytest.mark.parametrize(("srid", "group_count"), [(27700, 1), (4326, 1), (27700, 2), (4326, 9)])
def test_assign_equals_brute_force_search(db, connection, choice, srid, group_count):
    random = np.random.default_rng(3)

    def create_random_table(row_count, standard_deviation):
        points = random.normal(size=(row_count, 2)) * standard_deviation + random.integers(-1, 2, (row_count, 2)) * 8
        points = np.column_stack([(points[:, 0] + 360) % 360 - 180, points[:, 1] + 40])
        categories = [None, *random.integers(0, group_count, row_count - 1).tolist()]
        return create_point_table(connection, points, srid=srid, category=categories)

    source, new_table = create_random_table(1600, 1), create_random_table(60, 3)
    published = f"{source}_labels"
    db.run(source, min_pts=4, by="category" if group_count > 1 else None, into=published, **choice)
    db.assign(published, new_table)
    cast = "::geography" if srid == 4326 else ""
    distance = f"ST_Distance(labels.geom{cast}, new_rows.geom{cast})"
    brute_force_query = f"""
    SELECT (
        SELECT CASE WHEN {distance} <= clusters.level THEN clusters.cluster_id END
        FROM {published} AS labels
        JOIN {published}_clusters AS clusters USING (cluster_id)
        JOIN {source} AS source_rows USING (id)
        WHERE is_core AND ({group_count} = 1 OR source_rows.category IS NOT DISTINCT FROM new_rows.category)
        ORDER BY {distance}
        LIMIT 1
    )
    FROM {new_table} AS new_rows
    ORDER BY id
    """
    expected = execute_query(connection, brute_force_query)
    assert (None,) in expected
    assert len(set(expected)) > 2
    assert execute_query(connection, f"SELECT cluster_id FROM {new_table}_assigned ORDER BY id") == expected
    query = f"SELECT cluster_id FROM {new_table}, optics.assign('{published}', geom, category::text) ORDER BY id"
    assert execute_query(connection, query) == expected


@pytest.mark.parametrize("srid", [27700, 4326, 3857])
def test_assign_uses_spatial_index(db, connection, srid):
    source = create_point_table(connection, np.random.default_rng(0).uniform(0, 50, (3000, 2)), srid=srid)
    published = f"{source}_labels"
    db.run(source, min_pts=4, into=published, cut="p50")
    with connection.transaction():
        count_before = count_rows_read(connection, published)
        query = (
            t"SELECT distance FROM (SELECT geom FROM {source:i} LIMIT 5) AS sample, optics.assign({published}, geom)"
        )
        assert (0,) in execute_query(connection, query)
        assert 0 < count_rows_read(connection, published) - count_before < 500


def test_assign_outlier_does_not_scan_noise(db, connection):
    noise = np.random.default_rng(0).uniform(100, 100_000, (3000, 2))
    source = create_point_table(connection, np.vstack([np.zeros((4, 2)), noise]), srid=27700)
    published = f"{source}_labels"
    db.run(source, eps=1, min_pts=4, into=published, cut=1)
    with connection.transaction():
        count_before = count_rows_read(connection, published)
        query = t"SELECT cluster_id FROM optics.assign({published}, ST_Point(9e4, 9e4, 27700))"
        assert fetch_scalar(connection, query) is None
        assert count_rows_read(connection, published) - count_before < 50


@pytest.mark.parametrize("value", ["1.50::numeric(4, 2)", "'-0'::float8", "date '2024-02-01'", "true", "'a'::char(3)"])
def test_group_text_is_independent_of_session_settings(db, connection, dsn, value):
    source = create_point_table(connection, [0, 1, 2])
    connection.execute(f"CREATE VIEW {source}_view AS SELECT id, geom, {value} AS category FROM {source}")
    db.run(f"{source}_view", key="id", min_pts=2, by="category", into=f"{source}_labels", cut=1)
    other_session = pgoptics.connect(make_conninfo(dsn, options="-c DateStyle=German"))
    assert other_session.assign(f"{source}_labels", f"{source}_view")["n_assigned"] == 3


def test_assign_transforms_other_crs(db, connection):
    source = create_point_table(connection, [(530000 + offset, 180000) for offset in range(3)], srid=27700)
    db.run(source, min_pts=2, into="london", cut=2)
    query = "SELECT cluster_id FROM optics.assign('london', ST_Transform(ST_Point(530003, 180000, 27700), 4326))"
    assert fetch_scalar(connection, query) == 0
    assert fetch_scalar(connection, "SELECT cluster_id FROM optics.assign('london', ST_Point(0, 95, 4326))") is None
    with pytest.raises(psycopg.DataError, match="SRID 0"):
        connection.execute("SELECT optics.assign('london', 'POINT(530003 180000)')")


def test_assign_uses_z(db, connection):
    connection.execute(
        "CREATE TABLE heights AS SELECT z AS id, ST_PointZ(0, 0, z) AS geom FROM unnest('{0,1,9,10}'::int[]) AS z"
    )
    db.run("heights", min_pts=2, key="id", z=True, into="layers", cut=2)
    query = "SELECT array_agg(cluster_id) FROM unnest(ARRAY[2, 5, 8]) AS z, optics.assign('layers', ST_PointZ(0, 0, z))"
    assert fetch_scalar(connection, query) == [0, None, 1]


@pytest.mark.slow
def test_assign_command(run_cli, connection, publication):
    new_table = create_point_table(connection, [3, 30, np.nan], indexed=False)
    output = run_cli("assign", publication, new_table, "--json").stdout
    assert json.loads(output) == {"table": f"{new_table}_assigned", "n_assigned": 1, "n_noise": 1, "n_skipped": 1}
    assert "--replace" in run_cli("assign", publication, new_table, status=2).stderr
    connection.execute(f"CREATE VIEW dependent AS SELECT id, stable_id, distance FROM {new_table}_assigned")
    connection.execute(f"ALTER TABLE {new_table} ADD other_geom geometry")
    run_cli("assign", publication, new_table, "--replace", "--geom", "geom")
    assert execute_query(connection, "SELECT * FROM dependent ORDER BY id") == [(0, 0, 1), (1, None, None)]


def test_assign_without_primary_key_recreates_output_with_other_columns(db, connection, publication):
    connection.execute("""
        CREATE TABLE keyless AS SELECT 'a' AS search_geom, 7 AS distance, ST_Point(3, 0) AS location;
        CREATE TABLE keyless_assigned (other_column integer)
    """)
    assert db.assign(publication, "keyless", replace=True)["n_assigned"] == 1
    query = "SELECT search_geom, source_distance, cluster_id, distance, ST_X(geom) FROM keyless_assigned"
    assert execute_query(connection, query) == [("a", 7, 0, 1, 3)]


def test_assign_rejects_invalid_arguments(db, connection, publication):
    new_table = create_point_table(connection, [3], feature=[1.0])
    db.run(new_table, columns=["feature"], min_rows=1, into="without_geometry")
    db.run(new_table, by="feature", min_rows=1, into="grouped")
    connection.execute(f"CREATE VIEW two_geometries AS SELECT geom, geom AS other_geom FROM {new_table}")
    for arguments, options, message in [
        ((new_table, new_table), {}, f"publication '{new_table}' does not exist"),
        (("without_geometry", new_table), {}, "numeric columns"),
        (("grouped", create_point_table(connection, [3])), {}, "lacks"),
        ((publication, "two_geometries"), {}, "several geometry columns"),
        ((publication, new_table), {"geom": "feature"}, "no geometry column 'feature'"),
        ((publication, new_table), {"into": new_table, "replace": True}, "cannot be replaced"),
        ((publication, new_table), {"into": "pair_clusters", "replace": True}, "cannot be replaced"),
        ((publication, new_table), {"into": "optics.assigned"}, "schema optics"),
        ((publication, new_table), {"into": "absent.assigned"}, "schema 'absent'"),
        ((publication, new_table), {"into": "x" * 64}, "1 to 63 bytes"),
    ]:
        with pytest.raises(InputError, match=message):
            db.assign(*arguments, **options)
