"""Runs that the release wrote take their geometries from the source, and only if it has not changed."""

import csv
import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.plans import MISESTIMATED_VIEW, assert_linear_publishing_and_export
from support.plots import count_map_points, draw_run, read_bars
from support.queries import execute_query, fetch_scalar
from support.released import require_release
from support.reporters import RecordingReporter
from support.servers import start_temporary_server
from upgrade.database_state import run_module
from upgrade.geometry_scenario import CUT, RUNS

pytestmark = [pytest.mark.database, pytest.mark.slow]

MOVED = "has rows that have moved"
MODIFIED = "has been modified"
RESTORED = "has been restored"
MOVE_ROW = "UPDATE sources.{} SET geom = ST_Translate(geom::geometry, {}, 0) WHERE id = 1"
MOVE_ALL_ROWS = "UPDATE sources.{} SET geom = ST_Translate(geom, 90000, 0)"
MOVE_ISOLATED_ROW = """
UPDATE sources.{} SET geom = ST_Translate(geom, 50000, 0)
WHERE id = (SELECT min(point_id) FROM optics.ordering WHERE run_id = optics.latest('{}') AND border_position IS NULL)
"""
FILTER_VIEW = "CREATE OR REPLACE VIEW sources.inner_view AS SELECT id, geom FROM sources.points WHERE {}"
# The run, a change to its source, and the error.
SOURCE_CHANGES = frozendict(
    one_row=("planar", MOVE_ROW.format("points", 50_000), MOVED),
    one_millimetre=("planar", MOVE_ROW.format("points", 0.001), f"{MOVED}|{MODIFIED}"),
    all_to_one_location=("planar", "UPDATE sources.points SET geom = ST_Point(0, 0, 27700)", MOVED),
    translation=("planar", MOVE_ALL_ROWS.format("points"), MODIFIED),
    isolated_row=("planar", MOVE_ISOLATED_ROW.format("points", "planar"), MODIFIED),
    three_rows_remain=("planar", "DELETE FROM sources.points WHERE id > 3", "lacks 896 of the run's 899 rows"),
    null_geometry=("planar", "UPDATE sources.points SET geom = NULL WHERE id = 1", "lacks 1 of"),
    empty_geometry=("planar", "UPDATE sources.points SET geom = 'SRID=27700;POINT EMPTY' WHERE id = 1", "lacks 1 of"),
    dropped_table=("planar", "DROP TABLE sources.points CASCADE", "does not exist"),
    dropped_column=("time", "ALTER TABLE sources.points DROP seen_at", "has no column seen_at"),
    srid=("polygons", "UPDATE sources.polygons SET geom = ST_SetSRID(geom, 3857) WHERE id = 1", "SRID 27700 to 3857"),
    repeated_key=("filtered_key", "INSERT INTO sources.days SELECT * FROM sources.days WHERE id = 1", "several rows"),
    geographic=("geographic", MOVE_ROW.format("geographic_points", 0.01), MOVED),
    polygon=("polygons", MOVE_ROW.format("polygons", 500), MOVED),
    line=("lines", MOVE_ROW.format("lines", 0.01), MOVED),
    time=("time", "UPDATE sources.points SET seen_at = seen_at + '1 day' WHERE id = 1", MOVED),
    null_time=("time", "UPDATE sources.points SET seen_at = NULL WHERE id = 1", "lacks 1 of"),
    z=("z", "UPDATE sources.points_3d SET geom = ST_Translate(geom, 0, 0, 5000) WHERE id = 1", MOVED),
    table_beneath_view=("view", MOVE_ALL_ROWS.format("points"), MODIFIED),
    view_definition=(
        "view",
        """
        CREATE OR REPLACE VIEW sources.inner_view AS
        SELECT id, ST_Translate(geom, 9, 0)::geometry(Point, 27700) AS geom FROM sources.points
        """,
        MODIFIED,
    ),
    no_row_versions=("function_view", "SELECT", "cannot be checked"),
    built_in_function=("view", FILTER_VIEW.format("random() < 2"), "cannot be checked"),
    built_in_operator=("view", FILTER_VIEW.format("date '2000-01-01' < timestamptz '2001-01-01'"), "cannot be checked"),
    sql_value_function=("view", FILTER_VIEW.format("CURRENT_DATE IS NOT NULL"), "cannot be checked"),
    published_translation=("published", MOVE_ALL_ROWS.format("published"), MODIFIED),
    published_isolated_row=("published", MOVE_ISOLATED_ROW.format("published", "published"), MODIFIED),
)


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("released_files")


@pytest.fixture(scope="module")
def instance(released_directory):
    release = require_release()
    with start_temporary_server(install_binaries(), autovacuum="off") as instance:
        run_module(release, "upgrade.geometry_scenario", instance.url, released_directory, MISESTIMATED_VIEW)
        pgoptics.connect(instance.url).migrate()
        yield instance


@pytest.fixture(scope="module")
def dsn(instance):
    return instance.url


def read_sorted_rows(path):
    """Round the centres, whose last digits depended on the release's query plan."""
    with path.open(newline="") as file:
        return sorted(
            [(name, f"{float(value):.10g}" if name.startswith("centre") else value) for name, value in row.items()]
            for row in csv.DictReader(file)
        )


def publish_run(connection, name, target="labels"):
    return fetch_scalar(connection, t"SELECT n_points FROM optics.publish(optics.latest({name}), {target}, {CUT})")


@pytest.mark.parametrize("name", RUNS)
def test_unchanged_source_gives_released_results(db, connection, released_directory, tmp_path, name):
    run = db.get_run(name)
    assert run.record.format_version == 1
    paths = {content: tmp_path / f"{name}_{content}.csv" for content in ("labels", "clusters")}
    run.extract(cut=CUT, **paths)
    for path in paths.values():
        assert read_sorted_rows(path) == read_sorted_rows(released_directory / path.name)
    if name == "empty":  # its stored min_rows=0 is the release's default
        with pytest.raises(psycopg.errors.NoDataFound, match="has no points"):
            publish_run(connection, name)
        return
    with connection.transaction(force_rollback=True):
        assert publish_run(connection, name) == run.record.n_points


@pytest.mark.parametrize(
    ("name", "axis_labels"),
    [
        ("geographic", ("longitude", "latitude")),
        ("numeric_columns", ("radius (standardised)", "angle (standardised)")),
        ("three_columns", ("radius", "angle")),
    ],
)
def test_unchanged_source_is_plotted(db, name, axis_labels):
    run = db.get_run(name)
    _, map_axes = draw_run(run, cut=CUT)
    assert count_map_points(map_axes).total() == run.record.n_points
    assert (map_axes.get_xlabel(), map_axes.get_ylabel()) == axis_labels


@pytest.mark.parametrize("change", SOURCE_CHANGES)
def test_changed_source_is_refused(connection, change):
    name, statement, message = SOURCE_CHANGES[change]
    with pytest.raises(psycopg.DataError, match=message) as error, connection.transaction(force_rollback=True):
        connection.execute(statement)
        publish_run(connection, name)
    assert error.value.diag.message_hint == "run again"


def test_assign_uses_released_geography_index(connection):
    query = "SELECT pg_stat_get_xact_numscans('geographic_labels_st_transform_idx'::regclass)"
    with connection.transaction():
        connection.execute("SET LOCAL enable_seqscan = off")
        connection.execute("SELECT optics.assign('geographic_labels', ST_Point(502000, 200000, 27700))")
        assert fetch_scalar(connection, query) > 0


def test_new_rows_are_ignored(connection):
    with connection.transaction(force_rollback=True):
        connection.execute("INSERT INTO sources.points (id, geom) VALUES (1000, ST_Point('NaN', 0, 27700))")
        assert publish_run(connection, "planar") == 899


@pytest.mark.parametrize("target", ["released_labels", "other_labels"])
def test_publication_confirms_rewritten_rows(connection, target):
    with connection.transaction(force_rollback=True):
        connection.execute("UPDATE sources.published SET weight = 0")
        assert publish_run(connection, "published", target) == 899


def test_publication_of_another_run_confirms_nothing(connection):
    with pytest.raises(psycopg.DataError, match=MODIFIED), connection.transaction(force_rollback=True):
        connection.execute(MOVE_ALL_ROWS.format("points"))
        connection.execute(MOVE_ALL_ROWS.format("published").replace("sources.published", "released_labels"))
        publish_run(connection, "planar", "released_labels")


def test_filter_is_applied_only_for_its_author(connection):
    other_role = f"other_{uuid.uuid4().hex}"
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="filter that"), connection.transaction():
        connection.execute(f"CREATE ROLE {other_role} SUPERUSER; SET LOCAL SESSION AUTHORIZATION {other_role}")
        publish_run(connection, "filtered_key")


def test_misestimated_view_is_published_and_exported_in_linear_time(db, dsn):
    assert_linear_publishing_and_export(dsn, db.get_run("misestimated"))


def test_restored_run_is_accepted_only_if_publication_confirms_it(instance, tmp_path):
    dump_path = instance.directory / "dump"
    restored_dsn = make_conninfo(instance.url, dbname="restored")
    execute_query(instance.url, "CREATE DATABASE restored")
    execute_query(restored_dsn, "CREATE EXTENSION postgis")
    instance.run_program("pg_dump", "--format=custom", "--compress=0", "--file", dump_path, "-d", instance.url)
    instance.run_program("pg_restore", "-d", restored_dsn, dump_path)
    database = pgoptics.connect(restored_dsn)
    assert database.get_run("published").extract(cut=CUT, labels=tmp_path / "labels.csv")["n_points"] == 899
    execute_query(restored_dsn, MOVE_ALL_ROWS.format("published"))
    with pytest.raises(pgoptics.InputError, match=MODIFIED):
        database.get_run("published").publish("moved_labels", cut=CUT)

    with pytest.raises(pgoptics.InputError, match=f"{RESTORED}.*run again"):
        database.get_run("planar").publish("restored_labels", cut=CUT)
    for choice in ({"cut": CUT}, {"xi": 0.1}, {}):
        with pytest.raises(pgoptics.InputError, match=RESTORED):
            database.get_run("planar").extract(clusters=tmp_path / "clusters.csv", **choice)
    for name in ("planar", "numeric_columns"):
        reporter = RecordingReporter()
        plot_axes, map_axes = draw_run(database.get_run(name), reporter=reporter, cut=CUT)
        assert read_bars(plot_axes)
        assert not count_map_points(map_axes)
        assert any("drawing no map" in notice and RESTORED in notice for notice in reporter.notices)
    assert database.get_run("numeric_columns").publish("feature_labels", cut=1)["n_points"] == 900
