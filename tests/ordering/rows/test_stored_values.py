"""A run stores each row's geometry and time exactly as its source had them."""

import uuid

import numpy as np
import pytest

import pgoptics
from pgoptics.db.columnar_fetch import FetchQuery, Field, FieldType, fetch_batches
from support.queries import execute_query, fetch_scalar
from support.runs import count_geometry_mismatches
from support.servers import create_temporary_database
from support.tables import create_point_table

# Rows 5 apart in `id` share x, and rows 35 apart coincide. The sign of zero, Z and M still tell those apart.
X = "(CASE WHEN mod(id, 2) = 0 THEN -1 ELSE 1 END * (mod(id, 5) / 3e3)::float8)"
Y = "(mod(id, 7) / 3e3)::float8"
POINT = f"ST_MakePoint({X}, {Y})"
BUILDERS = pytest.mark.parametrize("options", [{}, {"tiles": 4}, {"method": "sql"}], ids=["scan", "tiles", "join"])


def create_table(target, column_type, geometry, *, srid=27700, key="id", time="NULL::date"):
    """Create 140 rows, of which one has no geometry. `geometry`, `key` and `time` are SQL expressions of `id`."""
    name = f"source_{uuid.uuid4().hex[:12]}"
    statements = f"""
    CREATE TABLE {name} AS
    SELECT {key} AS id, {time} AS at, (CASE WHEN id <> 9 THEN ST_SetSRID({geometry}, {srid}) END)::{column_type} AS geom
    FROM generate_series(1, 140) AS id;
    ALTER TABLE {name} ADD PRIMARY KEY (id);
    CREATE INDEX ON {name} USING gist (geom);
    ANALYZE {name}
    """
    execute_query(target, statements)
    return name


@BUILDERS
@pytest.mark.parametrize(
    ("column_type", "geometry", "srid", "modifier"),
    [
        ("geometry(Point, 27700)", POINT, 27700, "Point,27700"),
        ("geometry(Point)", POINT, 0, "Point"),
        ("geography(Point, 4326)", POINT, 4326, "Point,4326"),
        ("geography", f"ST_MakePoint({X}, {Y}, id)", 4326, None),
        ("geometry(PointM, 27700)", f"ST_MakePointM({X}, {Y}, id)", 27700, "PointM,27700"),
        ("geometry", f"CASE WHEN id = 77 THEN ST_MakePoint({X}, {Y}, 1, 2) ELSE {POINT} END", 4326, None),
        (
            "geometry",
            f"CASE mod(id, 3) WHEN 0 THEN ST_Multi({POINT}) WHEN 1 THEN {POINT} ELSE 'POINT EMPTY' END",
            27700,
            None,
        ),
    ],
    ids=["xy", "no_srid", "geography", "geography_z", "m", "one_zm", "multipoint"],
)
def test_run_stores_exact_points(db, connection, options, column_type, geometry, srid, modifier):
    table = create_table(connection, column_type, geometry, srid=srid)
    record = db.run(table, 10 if srid == 4326 else 1e-4, 3, **options).record
    assert count_geometry_mismatches(connection, record.id, table) == 0
    assert (record.n_tiles > 1) == ("tiles" in options)
    assert (record.format_version, record.geom_modifier, record.display_axes) == (2, modifier, None)
    assert record.geom_is_geography == column_type.startswith("geography")


def test_run_stores_curves_degenerate_and_large_geometries(db, connection):
    geometry = """
    CASE mod(id, 5)
        WHEN 0 THEN ST_Translate('CIRCULARSTRINGM(0 0 1, 1 1 2, 2 0 3)', id, 0)
        WHEN 1 THEN ST_MakeLine(ARRAY[ST_Point(id, 0)])
        WHEN 2 THEN ST_Translate('MULTIPOINT Z(0 0 1, 1 1 2)', id, 0)
        WHEN 3 THEN ST_Buffer(ST_Point(id, 100 * id), 1, CASE id WHEN 3 THEN 5000 ELSE 2 END)
        ELSE ST_Point(id, 0)
    END
    """
    table = create_table(connection, "geometry", geometry, key=r"E'\\N\t\r\n\\.é' || id")
    run = db.run(table, 2, 3)
    assert run.record.n_points == 139
    assert count_geometry_mismatches(connection, run.id, table) == 0
    run.verify()


def test_fatal_row_ends_stream_of_polygons(db, connection, monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.memory_budget._MAX_BATCH_BYTES", 1000)
    table = create_table(connection, "geometry", f"ST_Expand({POINT}, 1)")
    # LIMIT makes the source unrepeatable, so its rows are not validated before they are read.
    connection.execute(f"CREATE VIEW {table}_view AS SELECT nullif(id, 1) AS id, geom FROM {table} LIMIT 999")
    with pytest.raises(pgoptics.InputError, match="must not be NULL"):
        db.run(f"{table}_view", 1, key="id")


def test_run_stores_point_that_exceeds_copy_block(db, connection):
    empty_points = "array_fill('POINT EMPTY'::geometry, ARRAY[CASE id WHEN 3 THEN 10000 ELSE 1 END])"
    table = create_table(connection, "geometry", f"ST_Collect({empty_points} || {POINT})")
    run = db.run(table)
    assert run.record.n_points == 139
    assert count_geometry_mismatches(connection, run.id, table) == 0


@pytest.mark.parametrize(
    ("time", "column", "expected"),
    [
        ("timestamptz '2026-03-29 00:59:59.999999+00' + id * interval '1.000001 s'", "time_at", "at"),
        ("timestamp '9000-01-01' + id * interval '1 us'", "time_at", "at AT TIME ZONE 'UTC'"),
        ("timestamptz '4000-01-01 BC' + id * interval '1 us'", "time_at", "at"),
        ("nullif(date '1999-12-01' + id, '2000-01-01')", "time_at", "at::timestamp AT TIME ZONE 'UTC'"),
        ("id / 3::float8", "time_value", "at"),
        ("id * interval '1.5 s'", "time_value", "id * 1.5"),
    ],
    ids=["timestamptz", "far_timestamp", "before_christ", "date", "number", "interval"],
)
def test_run_stores_exact_time(dsn, connection, monkeypatch, time, column, expected):
    monkeypatch.setenv("PGTZ", "Asia/Kathmandu")
    db = pgoptics.connect(dsn)
    for geometry, options in [(POINT, {"tiles": 4}), (f"ST_Expand({POINT}, 1e-5)", {})]:
        table = create_table(connection, "geometry", geometry, srid=4326, time=time)
        record = db.run(table, 10, 3, time="at", time_scale="1s=1m", **options).record
        query = f"""
        SELECT count(*) FILTER (WHERE {column} = {expected} AND num_nulls(time_at, time_value) = 1),
            min(pg_typeof(at)::oid) = %s::regtype
        FROM optics.ordering
        JOIN {table} ON id = point_id
        WHERE run_id = {record.id}
        """
        assert execute_query(connection, query, [record.time_type]) == [(record.n_points, True)]
        assert count_geometry_mismatches(connection, record.id, table) == 0


def test_run_stores_geometry_of_source_in_another_database(db, connection, server_dsn):
    with create_temporary_database(server_dsn) as source_dsn:
        execute_query(source_dsn, "CREATE EXTENSION IF NOT EXISTS postgis")
        table = create_table(source_dsn, "geometry(Point, 27700)", POINT)
        run = db.run(table, source_dsn=source_dsn)
    assert not any("database" in notice for notice in run.record.notices)
    assert count_geometry_mismatches(connection, run.id, create_table(connection, "geometry", POINT)) == 0


def test_stored_geometry_follows_groups_weights_and_text_keys(db, connection):
    generator = np.random.default_rng(0)
    keys, groups, weights = [f"k{index}" for index in range(9000)], *generator.integers(0, 4, (2, 9000))
    table = create_point_table(connection, generator.integers(0, 60, (9000, 2)), keys=keys, kind=groups, w=weights)
    run = db.run(table, 2, by="kind", weight="w", tiles=3)
    assert count_geometry_mismatches(connection, run.id, table) == 0


def test_fetch_batches_bounds_batches_of_long_values(connection):
    query = t"SELECT convert_to(repeat('x', length), 'UTF8') AS value FROM unnest({[10] * 50 + [9000] * 6}) AS length"
    batches = fetch_batches(connection, FetchQuery([Field("value", FieldType.BYTES, t"value")], query), 10_000)
    assert [len(values) for (values,) in batches] == [9500, 18_000, 18_000, 9000]
    assert fetch_scalar(connection, "SELECT 1") == 1
