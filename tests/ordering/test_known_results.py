"""Small inputs with known results, including those that other clustering tools get wrong."""

import math

import numpy as np
import pytest
lazy from sklearn.cluster import DBSCAN

from support.reference_optics import assert_orderings_equal, compute_reference_ordering
from support.runs import compute_ordering_digest, fetch_dbscan_clusters, fetch_ordering
from support.tables import create_point_table

INF, ROOT2 = math.inf, math.sqrt(2)
TEXTBOOK_POINTS = {
    "a": (2, 3), "b": (2, 4), "c": (1, 4), "d": (1, 3), "e": (2, 2), "f": (3, 2), "g": (8, 7), "h": (8, 6), "i": (7, 7),
    "j": (7, 6), "k": (8, 5), "l": (100, 2), "m": (8, 20), "n": (8, 19), "o": (7, 18), "p": (7, 17), "q": (8, 21),
}  # fmt: skip


def format_point_names(keys):
    return "".join(list(TEXTBOOK_POINTS)[key] for key in keys)


@pytest.mark.parametrize("method", ["tiles", "sql"])
def test_ordering_of_textbook_example(db, connection, method):
    table = create_point_table(connection, list(TEXTBOOK_POINTS.values()))
    run = db.run(table, 2, 4, method=method)
    assert list(map(format_point_names, fetch_dbscan_clusters(connection, run, 2))) == ["abcdef", "ghijk", "mnoq"]
    assert list(map(format_point_names, fetch_dbscan_clusters(connection, run, 1.5))) == ["abcdef", "ghijk"]
    ordering = fetch_ordering(connection, db.run(table, 2, 4, start="core", method=method))
    assert format_point_names(ordering.order) == "abdecfghjkinmoqlp"
    expected = [INF, 1, 1, 1, ROOT2, ROOT2, INF, ROOT2, 1, 1, ROOT2, INF, 2, 2, 2, INF, INF]
    assert ordering.reachability.tolist() == expected


@pytest.mark.slow
def test_million_duplicates_form_one_site(db, connection):
    connection.execute("""
    CREATE TABLE duplicates AS
    SELECT n AS id, 'POINT(3 4)'::geometry AS geom
    FROM generate_series(1e6::int, 1, -1) AS n
    """)
    run = db.run("duplicates", 1, 5, key="id")
    query = t"""
    SELECT count(*), (SELECT array_agg(DISTINCT cluster_id) FROM optics.dbscan({run.id}, 1))
    FROM optics.ordering
    WHERE run_id = {run.id}
        AND point_id = position + 1
        AND reachability = CASE position WHEN 0 THEN 'Infinity' ELSE 0::float8 END
    """
    assert connection.execute(query).fetchone() == (1_000_000, [0])
    assert (run.record.stats["n_sites"], run.record.stats["n_edges"]) == (1, 0)
    assert run.record.notices[-1].endswith("try min_pts=1000001")


def test_cluster_spans_tile_boundary(db, connection):
    run = db.run(create_point_table(connection, [8, 9, 10, 11, 12]), 1, 3, tiles=2)
    assert (run.record.n_tiles, fetch_dbscan_clusters(connection, run, 1)) == (2, [[0, 1, 2, 3, 4]])


@pytest.mark.parametrize(
    ("plan_options", "method"), [({}, "tiles"), ({"tiles": 2}, "tiles"), ({"method": "sql"}, "sql")]
)
def test_stored_method_and_statistics_keys(db, connection, plan_options, method):
    record = db.run(create_point_table(connection, [8, 9, 10, 11, 12]), 1, 3, **plan_options).record
    assert record.method == method
    assert set(record.stats) == {"seconds", "peak_memory", "spool_bytes", "n_sites", "n_edges"}
    assert set(record.stats["seconds"]) >= {"plan", "read", "reduce", "walk", "write"}
    assert min(record.stats["seconds"].values()) >= 0


@pytest.mark.parametrize(("spatial_type", "srid"), [("geometry", 4326), ("geography", 4326), ("geometry", 3857)])
def test_geographic_distances_are_in_metres(db, connection, spatial_type, srid):
    table = create_point_table(connection, [(10, 60), (10.001, 60), (11, 60)], srid=4326, indexed=False)
    connection.execute(
        f"ALTER TABLE {table} ALTER geom TYPE {spatial_type}(Point, {srid}) USING ST_Transform(geom, {srid})"
    )
    run = db.run(table, 100, 2)
    assert fetch_dbscan_clusters(connection, run, 100) == [[0, 1]]
    assert fetch_ordering(connection, run).reachability[1] == pytest.approx(55.80, abs=0.005)


def test_eps_with_unit_is_converted_to_crs_unit(db, connection):
    run = db.run(create_point_table(connection, [0, 300, 700], srid=2263), "100m", 2)
    assert (run.record.unit, run.record.eps) == ("us-ft", pytest.approx(328.08333))
    assert fetch_dbscan_clusters(connection, run, 328) == [[0, 1]]


def test_distance_across_antimeridian(db, connection):
    run = db.run(create_point_table(connection, [(179.9996, 0), (-179.9996, 0)], srid=4326), "100m", 2, tiles=2)
    assert fetch_dbscan_clusters(connection, run, 100) == [[0, 1]]
    assert fetch_ordering(connection, run).reachability[1] == pytest.approx(89.06, abs=0.005)


def test_distance_between_antipodes(db, connection):
    run = db.run(create_point_table(connection, [(0, 0), (180, 0)], srid=4326), min_pts=2)
    assert fetch_ordering(connection, run).reachability[1] == pytest.approx(20_000_000, rel=0.002)
    assert run.verify()["checked"] == 2


def test_ordering_is_independent_of_row_order(db, connection):
    points = [0, 1, 2, 3, 13, 23, 24, 25, 26]
    run, reversed_run = (
        db.run(create_point_table(connection, points, row_order=np.arange(9)[::step]), 10, 4) for step in (1, -1)
    )
    assert compute_ordering_digest(connection, run) == compute_ordering_digest(connection, reversed_run)


def test_ties_resolve_to_lowest_key(db, connection):
    ordering = fetch_ordering(connection, db.run(create_point_table(connection, [0, -1, 1]), min_pts=2))
    assert (ordering.order.tolist(), ordering.reachability.tolist()) == ([0, 1, 2], [INF, 1, 1])


@pytest.mark.parametrize("method", ["tiles", "sql"])
@pytest.mark.parametrize(
    ("points", "expected"), [([], []), ([0, 1], []), ([0, 1, 2], [[0, 1, 2]]), ([0, 10, 20, 30], [])]
)
def test_empty_and_tiny_tables(db, connection, points, expected, method):
    run = db.run(create_point_table(connection, points), 1, 3, method=method)
    assert (run.record.n_points, fetch_dbscan_clusters(connection, run, 1)) == (len(points), expected)
    assert [len(labels) for labels in (run.dbscan(1), run.xi(), run.hdbscan())] == [len(points)] * 3
    assert run.verify()["checked"] == len(points)


@pytest.mark.parametrize("plan_options", [{}, {"tiles": 2}, {"method": "sql"}])
@pytest.mark.parametrize("key", ["id", "label"])
def test_invalid_geometries_are_skipped_and_listed(db, connection, plan_options, key):
    table = create_point_table(connection, [9, 9, 9, 0, 1], label=list("abcde"))
    for row_id, geometry in enumerate(["NULL", "'POINT EMPTY'", "ST_Point('NaN', 1)"]):
        connection.execute(f"UPDATE {table} SET geom = {geometry} WHERE id = {row_id}")
    run = db.run(table, 1, 2, key=key, **plan_options)
    keys = list(range(5)) if key == "id" else list("abcde")
    assert (run.record.n_points, run.record.n_skipped) == (2, 3)
    assert run.dbscan(1)["cluster_id"].to_dict() == {keys[3]: 0, keys[4]: 0}
    assert sorted(skipped_key for skipped_key, _ in run.skipped()) == keys[:3]
    assert f"pgoptics skipped {run.id}" in run.record.notices[0]


def test_invalid_coordinates_times_and_weights_are_skipped(db, connection):
    points = [(190, 0), (0, 95), (np.inf, 0), (0, 0), (0, 0), (0, 0), (0, 0), (0, 0)]
    table = create_point_table(
        connection, points, srid=4326, t=[0, 0, 0, np.inf, 0, 0, 0, 0], w=[1, 1, 1, 1, 0, 9, 1, 1]
    )
    connection.execute(f"UPDATE {table} SET w = nullif(w, 9), t = CASE WHEN id <> 6 THEN t END")
    run = db.run(table, weight="w", time="t", time_scale="1=1m")
    assert fetch_ordering(connection, run).order.tolist() == [7]
    expected = ["coordinates", "coordinates", "coordinates", "time", "weight", "weight", "time"]
    assert [reason.split()[1] for _, reason in sorted(run.skipped())] == expected


@pytest.mark.parametrize("method", ["tiles", "sql"])
def test_small_eps_notice_recommends_larger_eps(db, connection, method):
    run = db.run(create_point_table(connection, [0, 1, 2, 3, 100, 110, 120, 130]), 5, 3, method=method)
    assert fetch_dbscan_clusters(connection, run, 5) == [[0, 1, 2, 3]]
    assert run.record.notices == ["50% of points have no core distance: try eps=20"]


def test_notice_uses_command_line_syntax(run_cli, connection):
    table = create_point_table(connection, [0, 1, 2, 3, 100, 110, 120, 130], srid=27700)
    assert "no core distance: try --eps 20m" in run_cli("run", table, "--eps", 5, "--min-pts", 3).stderr


def test_weights_count_towards_min_pts(db, connection):
    run = db.run(create_point_table(connection, [0, 1, 10], w=[3, 1, 1]), 2, 4, weight="w")
    assert fetch_ordering(connection, run).core_distance.tolist() == [1, 1, INF]


def test_time_axis_separates_clusters(db, connection):
    table = create_point_table(connection, [0, 1, 2, 0, 1, 2], minute=[0, 1, 2, 600, 601, 602])
    connection.execute(
        f"ALTER TABLE {table} ALTER minute TYPE timestamp USING '2026-05-01'::date + minute * interval '1 min'"
    )
    run = db.run(table, 3, 3, time="minute", time_scale="1min=1")
    assert fetch_dbscan_clusters(connection, run, 3) == [[0, 1, 2], [3, 4, 5]]


def test_groups_do_not_share_neighbours(db, connection):
    run = db.run(create_point_table(connection, [0, 1, 2, 0.5, 1.5], team=list("aaabb")), 1, 3, by="team")
    assert fetch_dbscan_clusters(connection, run, 1) == [[0, 1, 2]]


@pytest.mark.parametrize(("name", "eps", "min_pts"), [("iris_uci", 0.9, 6), ("glass", math.inf, 5)])
def test_uci_data_sets_equal_reference(db, connection, real_data, name, eps, min_pts):
    path = real_data / f"{name}.csv.gz"
    rows = np.genfromtxt(path, delimiter=",", names=True)
    columns = rows.dtype.names[:-1]
    points = np.column_stack([rows[column] for column in columns])
    db.load(path, name)
    run = db.run(name, eps, min_pts, columns=columns)
    ordering = fetch_ordering(connection, run, range(1, len(points) + 1))
    assert_orderings_equal(ordering, compute_reference_ordering(points, min_pts, eps))
    is_noise = run.dbscan(0.85)["cluster_id"].sort_index().isna()
    np.testing.assert_array_equal(is_noise, DBSCAN(0.85, min_samples=min_pts).fit_predict(points) < 0)
    if name == "iris_uci":
        assert fetch_dbscan_clusters(connection, run, 0.9) == [list(range(1, 51)), list(range(51, 151))]
