"""Runs on tables, compared with the reference OPTICS implementation and with PostGIS."""

import uuid

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgoptics import InputError
from support.point_generators import DISTRIBUTIONS, generate_tied_points
from support.reference_optics import assert_orderings_equal, compute_reference_ordering
from support.runs import compute_ordering_digest, fetch_dbscan_clusters, fetch_ordering
from support.servers import create_temporary_database
from support.tables import create_point_table

SEEDS = st.integers(0, 2**32)


def generate_sorted_keys(random, key_type, count):
    if key_type == "integer":
        return np.sort(random.choice(2**62, count, replace=False) - 2**61)
    if key_type == "uuid":
        return np.sort([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(count)])
    prefixes = ["a", "B", "é", "a long shared prefix/"]
    return np.array(sorted((f"{random.choice(prefixes)}{index}" for index in range(count)), key=str.encode))


def generate_global_points(random, count):
    """Return dense regions at both poles and across the antimeridian, and uniform points elsewhere."""
    quarter = count // 4
    polar = np.column_stack(
        [random.uniform(-180, 180, quarter), random.choice([-1, 1], quarter) * random.uniform(87, 90, quarter)]
    )
    antimeridian = np.column_stack(
        [(random.uniform(177, 183, quarter) + 180) % 360 - 180, random.uniform(62, 66, quarter)]
    )
    uniform = np.column_stack([random.uniform(-180, 180, 2 * quarter), random.uniform(-85, 85, 2 * quarter)])
    return np.vstack([polar, antimeridian, uniform, [(180, 64), (-180, 64), (10, 90), (-70, 90), (0, -90)]])


def sort_core_distances_by_key(ordering):
    return ordering.core_distance[np.argsort(ordering.order)]


@pytest.mark.slow
@settings(max_examples=60)
@given(
    seed=SEEDS,
    distribution=st.sampled_from(DISTRIBUTIONS),
    count=st.integers(1, 300),
    min_pts=st.sampled_from([1, 2, 3, 5, 12]),
    eps=st.sampled_from([1.0, 2**0.5, 2.0, 3.0, 6.0, np.inf]),
    start=st.sampled_from(["any", "core"]),
    key_type=st.sampled_from(["integer", "integer", "uuid", "text"]),
    tiles=st.sampled_from([None, 2, 5, 16]),
    workers=st.integers(1, 3),
    is_weighted=st.booleans(),
)
def test_kd_tree_methods_equal_reference(
    db, connection, seed, distribution, count, min_pts, eps, start, key_type, tiles, workers, is_weighted
):
    random = np.random.default_rng(seed)
    points, keys = generate_tied_points(random, distribution, count, 2), generate_sorted_keys(random, key_type, count)
    weights = random.integers(1, 4 if is_weighted else 2, count)
    table = create_point_table(connection, points, keys=keys, row_order=random.permutation(count), w=weights)
    run = db.run(table, eps, min_pts, start=start, tiles=tiles, workers=workers, weight="w" if is_weighted else None)
    expected = compute_reference_ordering(points, min_pts, eps, weights, start)
    assert_orderings_equal(fetch_ordering(connection, run, keys), expected)
    if tiles and eps < np.inf and len(np.unique(points, axis=0)) > 40:
        assert run.record.n_tiles > 1


@pytest.mark.slow
@settings(max_examples=20)
@given(
    seed=SEEDS,
    distribution=st.sampled_from(["grid", "sparse grid", "islands"]),
    min_pts=st.integers(1, 6),
    eps=st.sampled_from([1.0, 2.0, 3.5]),
    start=st.sampled_from(["any", "core"]),
    key_type=st.sampled_from(["integer", "text"]),
)
def test_sql_method_equals_reference(db, connection, seed, distribution, min_pts, eps, start, key_type):
    random = np.random.default_rng(seed)
    points, keys = generate_tied_points(random, distribution, 150, 2), generate_sorted_keys(random, key_type, 150)
    weights = random.integers(1, 3, 150)
    table = create_point_table(connection, points, keys=keys, row_order=random.permutation(150), w=weights)
    run = db.run(table, eps, min_pts, start=start, method="sql", weight="w")
    expected = compute_reference_ordering(points, min_pts, eps, weights, start)
    assert_orderings_equal(fetch_ordering(connection, run, keys), expected)
    assert run.verify() == {"checked": 150, "n_points": 150}


@pytest.mark.slow
@settings(max_examples=15)
@given(
    seed=SEEDS,
    group_count=st.sampled_from([1, 3, 60]),
    start=st.sampled_from(["any", "core"]),
    plan_options=st.sampled_from([{}, {"tiles": 4}, {"method": "sql"}]),
)
def test_groups_equal_separate_runs(db, connection, seed, group_count, start, plan_options):
    random = np.random.default_rng(seed)
    points, groups = generate_tied_points(random, "islands", 300, 2), random.integers(0, group_count, 300)
    table = create_point_table(connection, points, category=groups)
    connection.execute(f"UPDATE {table} SET category = NULL WHERE category = 0")
    run = db.run(table, 4.0, 3, by="category", start=start, **plan_options)
    ordering = fetch_ordering(connection, run)
    query = "SELECT coalesce(value::int, 0), first_position, last_position + 1 FROM optics.run_group WHERE run_id = %s"
    ranges = connection.execute(query, [run.id]).fetchall()
    assert sorted(group for group, _, _ in ranges) == sorted(set(groups))
    for group, range_start, range_stop in ranges:
        keys = np.flatnonzero(groups == group)
        expected = compute_reference_ordering(points[keys], 3, 4.0, start=start)
        shifted_positions = {
            name: np.where(getattr(expected, name) < 0, -1, getattr(expected, name) + range_start)
            for name in ("predecessor", "border_position")
        }
        assert_orderings_equal(
            ordering._make(column[range_start:range_stop] for column in ordering),
            expected._replace(order=keys[expected.order], **shifted_positions),
        )


@pytest.mark.slow
@settings(max_examples=10)
@given(seed=SEEDS, min_pts=st.integers(2, 9), cut=st.sampled_from([1, 2, 3]))
def test_weights_equal_repeated_rows(db, connection, seed, min_pts, cut):
    random = np.random.default_rng(seed)
    points, weights = generate_tied_points(random, "sparse grid", 80, 2), random.integers(1, 5, 80)
    original_keys = np.repeat(np.arange(80), weights)
    weighted_run = db.run(create_point_table(connection, points, w=weights), 3, min_pts, weight="w")
    repeated_run = db.run(create_point_table(connection, points[original_keys]), 3, min_pts)
    np.testing.assert_array_equal(
        sort_core_distances_by_key(fetch_ordering(connection, weighted_run))[original_keys],
        sort_core_distances_by_key(fetch_ordering(connection, repeated_run)),
    )
    expected = [sorted(set(original_keys[keys])) for keys in fetch_dbscan_clusters(connection, repeated_run, cut)]
    assert fetch_dbscan_clusters(connection, weighted_run, cut) == expected


@pytest.mark.parametrize("eps", ["60km", "900km", "7000km"])
@pytest.mark.parametrize("storage", ["geometry", "geography", "mercator"])
def test_tiles_across_poles_and_antimeridian_equal_full_scan(db, connection, storage, eps):
    points = generate_global_points(np.random.default_rng(len(storage)), 600)
    spatial_type = "geography" if storage == "geography" else "geometry"
    table = create_point_table(connection, points, srid=4326, spatial_type=spatial_type)
    if storage == "mercator":
        connection.execute(f"DELETE FROM {table} WHERE abs(y) > 89.9")
        connection.execute(f"ALTER TABLE {table} ALTER geom TYPE geometry(Point, 3857) USING ST_Transform(geom, 3857)")
    scanned_run, tiled_run = db.run(table, eps, 4), db.run(table, eps, 4, tiles=13)
    assert (scanned_run.record.n_tiles, scanned_run.record.n_skipped, scanned_run.record.unit) == (1, 0, "m")
    assert tiled_run.record.n_tiles >= 10
    assert compute_ordering_digest(connection, tiled_run) == compute_ordering_digest(connection, scanned_run)
    assert tiled_run.verify(100)["checked"] == 100


@pytest.mark.parametrize("spatial_type", ["geometry", "geography"])
def test_geodesic_core_distances_agree_between_methods(db, connection, spatial_type):
    points = generate_global_points(np.random.default_rng(0), 400)
    table = create_point_table(connection, points, srid=4326, spatial_type=spatial_type)
    actual, expected = (
        sort_core_distances_by_key(fetch_ordering(connection, db.run(table, "100km", 4, method=method)))
        for method in ("tiles", "sql")
    )
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_geodesic_distances_are_converted_once_in_any_block_and_part(db, connection, monkeypatch):
    table = create_point_table(connection, generate_global_points(np.random.default_rng(1), 9000), srid=4326)
    run = db.run(table, min_pts=4, workers=1)
    assert run.verify(100)["checked"] == 100
    monkeypatch.setattr("pgoptics.ordering.output.MIN_PART_ROWS", 1000)
    monkeypatch.setattr("pgoptics.ordering.rows.encoder._BLOCK_BYTES", 1000)
    split_run = db.run(table, min_pts=4, workers=2)
    assert compute_ordering_digest(connection, split_run) == compute_ordering_digest(connection, run)


def test_z_and_time_are_additional_axes(db, connection):
    points = np.random.default_rng(3).integers(0, 9, (300, 4)).astype(float)
    table = create_point_table(connection, points[:, :2], z=points[:, 2], minute=points[:, 3])
    connection.execute(f"""
    ALTER TABLE {table} ALTER geom TYPE geometry(PointZ) USING ST_PointZ(x, y, z),
    ALTER minute TYPE timestamptz USING '2026-03-29 00:55Z'::timestamptz + minute * interval '10 min'
    """)
    for plan_options in ({"tiles": 4}, {"method": "sql"}):
        run = db.run(table, 2.5, 4, z=True, time="minute", time_scale="10min=1", **plan_options)
        np.testing.assert_allclose(
            sort_core_distances_by_key(fetch_ordering(connection, run)),
            sort_core_distances_by_key(compute_reference_ordering(points, 4, 2.5)),
        )
        assert run.verify()["checked"] == 300
    assert_orderings_equal(
        fetch_ordering(connection, db.run(table, 2.5, 4, time="minute", time_scale="10min=1")),
        compute_reference_ordering(points[:, [0, 1, 3]], 4, 2.5),
    )


def test_standardized_columns_ignore_units_and_row_order(db, connection):
    random = np.random.default_rng(5)
    points = random.normal(size=(200, 2)) * (1, 1e6)
    tables = [
        create_point_table(connection, points, row_order=random.permutation(200), constant=np.full(200, 1 / 3))
        for _ in range(2)
    ]
    run, shuffled_run = (db.run(table, columns=["x", "y", "constant"], standardize=True) for table in tables)
    assert compute_ordering_digest(connection, run) == compute_ordering_digest(connection, shuffled_run)
    np.testing.assert_allclose(run.record.feature_scales, [*points.std(axis=0), 1])
    expected = compute_reference_ordering(points / points.std(axis=0), 5)
    np.testing.assert_allclose(fetch_ordering(connection, run).reachability, expected.reachability)
    assert run.verify()["checked"] == 200


def test_composite_keys_sort_by_text_in_any_time_zone(db, connection, monkeypatch):
    connection.execute("""
    CREATE TABLE readings AS
    SELECT 'sensor, "' || n % 7 AS sensor, '2026-01-01Z'::timestamptz + n * interval '5 h' AS at,
        ST_Point(n % 5, n % 11) AS geom
    FROM generate_series(1, 90) AS n;
    INSERT INTO readings VALUES ('a', 'infinity', 'POINT(0 0)'), ('a', '0044-03-15 BC', 'POINT(1 0)');
    ALTER TABLE readings ADD PRIMARY KEY (sensor, at)
    """)
    rows = connection.execute(
        'SELECT optics.key_text(ROW(sensor, at)) COLLATE "C", ST_X(geom), ST_Y(geom) FROM readings ORDER BY 1'
    ).fetchall()
    monkeypatch.setenv("PGTZ", "Asia/Kathmandu")
    monkeypatch.setenv("PGDATESTYLE", "German")
    run = db.run("readings", 2, 3)
    assert_orderings_equal(
        fetch_ordering(connection, run, [row[0] for row in rows]),
        compute_reference_ordering([row[1:] for row in rows], 3, 2),
    )


def test_lines_and_polygons_use_postgis_distance(db, connection):
    connection.execute("""
    SELECT setseed(0.1);
    CREATE TABLE shapes AS
    SELECT n AS id,
        CASE n % 2 WHEN 0 THEN ST_Buffer(origin, 3) ELSE ST_MakeLine(origin, ST_Translate(origin, 9, 2)) END AS geom
    FROM (SELECT n, ST_Point(150 * random(), 150 * random()) AS origin FROM generate_series(0, 119) AS n) AS origins;
    ALTER TABLE shapes ADD PRIMARY KEY (id);
    CREATE INDEX ON shapes USING gist (geom)
    """)
    distances = connection.execute("""
    SELECT ST_Distance(center.geom, neighbour.geom)
    FROM shapes AS center, shapes AS neighbour
    ORDER BY center.id, neighbour.id
    """).fetchall()
    run = db.run("shapes", 12, 4)
    assert run.record.method == "sql"
    expected = compute_reference_ordering(None, 4, 12, distance_matrix=np.reshape(distances, (120, 120)))
    assert_orderings_equal(fetch_ordering(connection, run), expected)


def test_filtered_view_of_multipoints_equals_reference(db, connection):
    points = generate_tied_points(np.random.default_rng(2), "sparse grid", 400, 2)
    table = create_point_table(connection, points)
    connection.execute(f"CREATE VIEW multipoints AS SELECT id, ST_Multi(geom) AS geom, random() AS noise FROM {table}")
    run = db.run("multipoints", 5, 3, key="id", where="id % 2 = 0 AND noise < 2 -- even keys")
    expected = compute_reference_ordering(points[::2], 3, 5)
    assert_orderings_equal(fetch_ordering(connection, run, range(0, 400, 2)), expected)


def test_remote_source_ignores_local_table_of_same_name(db, connection, server_dsn):
    table = create_point_table(connection, [70, 80, 90])
    with (
        create_temporary_database(server_dsn) as remote_dsn,
        psycopg.connect(remote_dsn, autocommit=True) as remote_connection,
    ):
        remote_connection.execute("CREATE EXTENSION postgis")
        remote_connection.execute(f"ALTER TABLE {create_point_table(remote_connection, [0, 1, 2])} RENAME TO {table}")
        run = db.run(table, 1, 3, source_dsn=remote_dsn, into="remote_labels", cut=1)
    labels = connection.execute("SELECT id, cluster_id, ST_X(geom) FROM remote_labels")
    assert sorted(labels) == [(0, 0, 0), (1, 0, 1), (2, 0, 2)]
    with pytest.raises(InputError, match="in another database"):
        run.verify()


@pytest.mark.parametrize("srid", [4326, 3857])
def test_wide_geometries_have_neighbours_outside_their_bounding_boxes(db, connection, srid):
    connection.execute(f"""
    DROP TABLE IF EXISTS routes;
    SELECT setseed(0.2);
    CREATE TABLE routes AS
    SELECT row_number() OVER () - 1 AS id, ST_Transform(ST_SetSRID(shape, 4326), {srid}) AS geom
    FROM (
        SELECT ST_Expand(ST_Point(40 * random(), 58 + 5 * random()), 0.001) AS shape FROM generate_series(1, 80)
        UNION ALL VALUES ('LINESTRING(0 60, 40 60)'::geometry), ('LINESTRING(170 0, -170 0)'), ('POINT(179.9 0.1)')
    ) AS shapes;
    ALTER TABLE routes ADD PRIMARY KEY (id);
    CREATE INDEX ON routes USING gist (geom)
    """)
    distances = connection.execute("""
    WITH geographies AS (SELECT id, ST_Transform(geom, 4326)::geography AS geog FROM routes)
    SELECT ST_Distance(center.geog, neighbour.geog)
    FROM geographies AS center, geographies AS neighbour
    ORDER BY center.id, neighbour.id
    """).fetchall()
    actual = fetch_ordering(connection, db.run("routes", "40km", 2))
    expected = compute_reference_ordering(None, 2, 40_000, distance_matrix=np.reshape(distances, (83, 83)))
    np.testing.assert_array_equal(actual.order, expected.order)
    np.testing.assert_allclose(actual.core_distance, expected.core_distance)
    assert np.isfinite(actual.core_distance[actual.order >= 80]).all()


@pytest.mark.parametrize("method", ["tiles", "sql"])
@pytest.mark.parametrize(
    ("srid", "duration", "distance"), [(27700, "10min", "100ft"), (2263, "10min", "50m"), (4326, "100ms", "7ft")]
)
def test_times_exactly_eps_apart_are_neighbours(db, connection, srid, duration, distance, method):
    table = create_point_table(connection, np.ones((200, 2)), srid=srid)
    connection.execute(f"ALTER TABLE {table} ADD at timestamptz")
    connection.execute(f"UPDATE {table} SET at = '2024-01-01 00:03:07Z'::timestamptz + id * interval '{duration}'")
    run = db.run(table, distance, 3, time="at", time_scale=f"{duration}={distance}", method=method)
    assert fetch_ordering(connection, run).core_distance.tolist() == [np.inf, *[run.record.eps] * 198, np.inf]
