"""The columns and values of the label table and the cluster table."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo

import pgoptics
from support.point_generators import build_grid_strategy, build_per_point_strategy
from support.queries import execute_query, fetch_scalar
from support.tables import create_point_table


@pytest.mark.parametrize("choice", [{"cut": 2}, {"cut": "p50"}, {"xi": 0.1}, {}])
def test_publish_fills_label_and_cluster_tables(db, connection, two_clusters, count_uncovered_points, choice):
    x_values = [*two_clusters, 52, 900]
    result = db.run(create_point_table(connection, x_values, srid=27700), min_pts=3).publish("result", **choice)
    assert (result["n_points"], result["n_clusters"], result["n_noise"]) == (8, 2, 1)
    labels = execute_query(connection, "SELECT id, cluster_id, ST_X(geom) FROM result ORDER BY id")
    assert labels == list(zip(range(8), [0, 0, 0, 1, 1, 1, 1, None], x_values, strict=True))
    query = "SELECT n_points, size, n_places, ST_X(centre), area = ST_Area(geom), density * area FROM result_clusters"
    assert sorted(connection.execute(query)) == [
        (3, 3, 3, 1, True, pytest.approx(3)),
        (4, 4, 3, 51.25, True, pytest.approx(4)),
    ]
    query = "SELECT type, srid FROM geometry_columns WHERE f_table_name LIKE 'result%' AND f_geometry_column = 'geom'"
    assert sorted(connection.execute(query)) == [("MULTIPOLYGON", 27700), ("POINT", 27700)]
    assert count_uncovered_points("result") == 0


@pytest.mark.slow
@settings(max_examples=25)
@given(st.data(), build_grid_strategy(2), st.integers(1, 4), st.integers(1, 5), st.sampled_from([None, 3]))
def test_levels_and_core_flags_match_ordering(db, connection, data, points, min_pts, min_cluster_size, eps):
    weights = data.draw(build_per_point_strategy(points, st.sampled_from([1, 1, 3])))
    groups = data.draw(build_per_point_strategy(points, st.sampled_from([0, 0, 0, 1])))
    source = create_point_table(connection, points, point_weight=weights, category=groups)
    run = db.run(source, eps=eps, min_pts=min_pts, weight="point_weight", by="category")
    for xi in (None, 0.1):
        run.publish("levels", xi=xi, min_cluster_size=min_cluster_size)
        labels = run.xi(xi, min_cluster_size) if xi else run.hdbscan(min_cluster_size)
        rows = run.ordering().join(labels["cluster_id"]).dropna(subset="cluster_id")
        rows["link_distance"] = rows["reachability"] if xi else rows[["reachability", "core_distance"]].max(axis=1)
        expected_levels = {
            cluster_id: max([*members["link_distance"][1:], members["core_distance"].min()])
            for cluster_id, members in rows.groupby("cluster_id")
        }
        assert dict(connection.execute("SELECT cluster_id, level FROM levels_clusters")) == expected_levels
        expected_labels = {
            (row.Index, row.cluster_id, row.core_distance <= expected_levels[row.cluster_id])
            for row in rows.itertuples()
        }
        query = "SELECT id, cluster_id, is_core FROM levels WHERE cluster_id IS NOT NULL OR is_core IS NOT FALSE"
        assert set(connection.execute(query)) == expected_labels


def test_publish_with_special_identifiers_and_typed_composite_key(db, connection, dsn):
    connection.execute("""
        CREATE SCHEMA "Ünï %s";
        CREATE TYPE "Ünï %s".category AS ENUM ('a,b', 'c"d');
        CREATE TABLE "Ünï %s"."it's {0} $1" AS
        SELECT (ARRAY['a,b', 'c"d'])[n % 2 + 1]::"Ünï %s".category AS "the %I",
            n::char(4) COLLATE "POSIX" AS cluster_id,
            timestamptz '2020-02-01' + n * interval '1.5 s' AS position,
            ST_Point(n, 0)::geometry(Point) AS "Ge:om"
        FROM generate_series(10, 15) AS n
    """)
    run = db.run("Ünï %s.it's {0} $1", min_pts=2, key=["the %I", "cluster_id", "position"])
    other_settings = "-c DateStyle=DMY -c TimeZone=Asia/Tokyo -c search_path="
    other_session = pgoptics.connect(make_conninfo(dsn, options=other_settings))
    for _ in range(2):
        other_session.get_run(run.id).publish('Ünï %s."T. ""%s"" {}"', cut=1)
    published = connection.execute('SELECT "the %I", source_cluster_id, position, geom FROM "Ünï %s"."T. ""%s"" {}"')
    assert sorted(published) == sorted(connection.execute('''SELECT * FROM "Ünï %s"."it's {0} $1"'''))


def test_placeholders_in_identifiers_and_filter_are_not_expanded(db, connection, tmp_path):
    connection.execute(r"""
        CREATE TABLE "{{point_query}} \1" AS
        SELECT n AS "{{key_aliases}}", note AS "{{run_id}}", ST_Point(n, 0) AS "{{source_table}}"
        FROM generate_series(1, 3) AS n, unnest(ARRAY['{{run_id}} \&', 'other']) AS note
    """)
    where = r""" "{{run_id}}" = '{{run_id}} \&' """
    run = db.run(r"{{point_query}} \1", key="{{key_aliases}}", by="{{run_id}}", where=where, min_pts=2)
    for _ in range(2):
        assert run.publish("{{label_table}}", cut=1)["n_clusters"] == 1
    assert sorted(connection.execute('SELECT "{{key_aliases}}" FROM "{{label_table}}"')) == [(1,), (2,), (3,)]
    query = r"SELECT cluster_id FROM optics.assign('{{label_table}}', ST_Point(2, 0), '{{run_id}} \&')"
    assert fetch_scalar(connection, query) == 0
    assert run.export(tmp_path / "labels.csv", cut=1)["n_points"] == 3


@pytest.mark.parametrize("target", ["points", "changes", "labels", "clusters", "new_row"])
def test_target_named_like_internal_alias(db, connection, two_clusters, target):
    run = db.run(create_point_table(connection, two_clusters, category=["a"] * 6), min_pts=3, by="category")
    for cut, cluster_count in [(100, 1), (2, 2)]:
        assert run.publish(target, cut=cut)["n_clusters"] == cluster_count
    assert fetch_scalar(connection, t"SELECT cluster_id FROM optics.assign({target}, ST_Point(51, 0), 'a')") == 1


@pytest.mark.parametrize("srid", [4326, 3857, 27700])
def test_sql_functions_with_empty_search_path(db, connection, srid):
    run = db.run(create_point_table(connection, [0, 1e-4, 2e-4, 50, 50.0001, 50.0002], srid=srid), min_pts=2)
    target = f"public.empty_path_{srid}"
    with connection.transaction():
        connection.execute("SET LOCAL search_path = ''")
        for arguments in (t"cut => 30", t"xi => 0.5, min_cluster_size => 3", t"min_cluster_size => 3"):
            query = t"SELECT n_clusters FROM optics.publish({run.id}, {target}, {arguments:q})"
            assert fetch_scalar(connection, query) == 2
        query = t"SELECT cluster_id FROM optics.assign({target}, public.ST_Point(50, 0, {srid:l}))"
        assert fetch_scalar(connection, query) == 1


def test_cluster_table_with_weights_and_groups(db, connection):
    source = create_point_table(
        connection,
        [0, 1, 0, 1, 2, 0.5, 1.5, 10],
        point_weight=[3, 1, 1, 1, 1, 1, 1, 1],
        category=["a", "a", None, None, None, "b", "b", "a"],
    )
    db.run(source, eps=1, min_pts=3, weight="point_weight", by="category", into="weighted", cut=1)
    query = "SELECT group_value, n_points, size, ST_X(centre) FROM weighted_clusters ORDER BY group_value"
    assert execute_query(connection, query) == [("a", 2, 4, 0.25), (None, 3, 3, 1)]


def test_time_and_z_separate_clusters_with_equal_xy(db, connection, count_uncovered_points):
    connection.execute("""
        CREATE TABLE stacked AS
        SELECT n AS id, timestamptz '2024-01-01' + n * interval '1 min' AS at,
            ST_PointZ(n % 600, 0, n)::geometry(PointZ) AS geom
        FROM unnest('{0,1,2,600,601,602}'::int[]) AS n
    """)
    for options, cluster_count in [({}, 1), ({"z": True}, 2), ({"time": "at", "time_scale": "1min=1"}, 2)]:
        run = db.run("stacked", eps=3, min_pts=3, key="id", **options)
        assert run.publish("layers", cut=3)["n_clusters"] == cluster_count
        assert count_uncovered_points("layers") == 0
    assert fetch_scalar(connection, "SELECT max(ST_Z(geom)) FROM layers") == 602


def test_numeric_column_run_has_no_geometry_columns(db, connection, two_clusters):
    run = db.run(create_point_table(connection, [0] * 6, feature=two_clusters), min_pts=3, columns=["feature"])
    assert run.publish("features")["n_clusters"] == 2
    assert execute_query(connection, "SELECT * FROM features WHERE id = 5") == [(5, 1, 1, True)]
    assert execute_query(connection, "SELECT * FROM features_clusters WHERE cluster_id = 1") == [(1, 1, [], 3, 3, 2)]
