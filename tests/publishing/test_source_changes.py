"""A run publishes, exports and plots what it measured, whatever happens to its source."""

import itertools
import json
import re

import pytest

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.plans import MISESTIMATED_VIEW, assert_linear_publishing_and_export, list_plan_nodes
from support.plots import count_map_points, draw_run, save_run
from support.queries import execute_query, fetch_scalar
from support.reporters import RecordingReporter, StageCallbackReporter
from support.servers import create_temporary_database, start_replica, start_temporary_server
from support.tables import create_blob_table

SOURCE_CHANGES = frozendict(
    one_row_moves="UPDATE {} SET geom = ST_Translate(geom, 50000, 0) WHERE id = 1",
    all_rows_coincide="UPDATE {} SET geom = ST_Point(0, 0, 27700)",
    three_rows_remain="DELETE FROM {} WHERE id > 3",
    srid_changes="ALTER TABLE {} ALTER geom TYPE geometry(Point, 4326) USING ST_Transform(geom, 4326)",
    table_is_dropped="DROP TABLE {}",
)
CHOICES = ({"cut": 50}, {"xi": 0.1}, {})
TABLE_NUMBERS = itertools.count()


def read_publication(target, table):
    """Return the rows of both tables, and the type of the labels' geometry."""
    rows = [execute_query(target, f"SELECT * FROM {name} ORDER BY 1") for name in (table, f"{table}_clusters")]
    type_query = t"""
    SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = {table}::regclass AND attname = 'geom'
    """
    return rows, fetch_scalar(target, type_query)


def read_explorer(path):
    """Return the page without Bokeh's object ids, which count up within a process, or the digest on its last line."""
    return re.sub(r'"p\d+"', "", path.read_text()).splitlines()[:-1]


def collect_outputs(run, target, directory, choice):
    """Return a new publication, the exported files and the map."""
    table = f"published_{next(TABLE_NUMBERS)}"
    run.publish(table, **choice)
    paths = {name: directory / f"{table}_{name}.csv" for name in ("labels", "clusters")}
    run.extract(**paths, **choice)
    reporter = RecordingReporter()
    _, map_axes = draw_run(run, reporter=reporter, **choice)
    assert not any("map" in notice for notice in reporter.notices)
    files = [sorted(path.read_text().splitlines()) for path in paths.values()]
    return read_publication(target, table), files, count_map_points(map_axes)


@pytest.fixture(scope="module")
def expected_outputs(db, connection, tmp_path_factory):
    """The outputs for each of `CHOICES`, from an unchanged source."""
    create_blob_table(connection, "unchanged")
    run = db.run("unchanged", eps=100)
    outputs = [collect_outputs(run, connection, tmp_path_factory.mktemp("outputs"), choice) for choice in CHOICES]
    ((labels, clusters), geometry_type), _, map_points = outputs[0]
    assert [row[-1:] for row in labels] == execute_query(connection, "SELECT geom FROM unchanged ORDER BY id")
    assert (len(clusters), geometry_type, map_points.total()) == (3, "geometry(Point,27700)", 300)
    return outputs


@pytest.mark.parametrize("change", SOURCE_CHANGES)
def test_change_after_run_alters_no_output(db, connection, tmp_path, expected_outputs, change):
    create_blob_table(connection, change)
    run = db.run(change, eps=100)
    connection.execute(SOURCE_CHANGES[change].format(change))
    choice_count = len(CHOICES) if change == "table_is_dropped" else 1
    for choice, expected in zip(CHOICES[:choice_count], expected_outputs, strict=False):
        assert collect_outputs(run, connection, tmp_path, choice) == expected


@pytest.mark.parametrize("change", ["one_row_moves", "all_rows_coincide", "three_rows_remain"])
def test_change_during_run_is_not_published(dsn, connection, expected_outputs, change):
    source = f"{change}_during_run"
    create_blob_table(connection, source)
    reporter = StageCallbackReporter("write", lambda: connection.execute(SOURCE_CHANGES[change].format(source)))
    pgoptics.connect(dsn, reporter=reporter).run(source, eps=100, into=f"{source}_labels", cut=50)
    assert execute_query(connection, f"SELECT id, geom FROM unchanged EXCEPT SELECT id, geom FROM {source}")
    assert read_publication(connection, f"{source}_labels") == expected_outputs[0][0]


def test_source_in_another_database(db, server_dsn, connection, tmp_path, expected_outputs):
    with create_temporary_database(server_dsn) as source_dsn:
        execute_query(source_dsn, "CREATE EXTENSION IF NOT EXISTS postgis")
        create_blob_table(source_dsn, "remote")
        run = db.run("remote", eps=100, source_dsn=source_dsn, into="remote_points", cut=50)
    assert read_publication(connection, "remote_points") == expected_outputs[0][0]
    assert collect_outputs(run, connection, tmp_path, CHOICES[0]) == expected_outputs[0]


@pytest.mark.slow
def test_source_in_diverged_physical_clone(tmp_path, expected_outputs):
    with start_temporary_server(install_binaries()) as primary:
        create_blob_table(primary.url, "points")
        database = pgoptics.connect(primary.url)
        database.migrate()
        with start_replica(primary) as clone:
            execute_query(clone.url, "SELECT pg_promote()")
            execute_query(primary.url, "UPDATE points SET geom = ST_Translate(geom, 90000, 0)")
            run = database.run("points", eps=100, source_dsn=clone.url)
        assert collect_outputs(run, primary.url, tmp_path, CHOICES[0]) == expected_outputs[0]


def test_numeric_columns_are_plotted_without_source(db, connection, tmp_path):
    create_blob_table(connection, "features")
    connection.execute("CREATE VIEW feature_view AS SELECT id, ST_X(geom) AS x, ST_Y(geom) AS y, id AS z FROM features")
    run = db.run("feature_view", key="id", columns=["x", "y", "z"])
    expected = count_map_points(draw_run(run, cut=50)[1])
    save_run(run, tmp_path / "before.html", cut=50)
    connection.execute("DROP TABLE features CASCADE")
    save_run(run, tmp_path / "after.html", cut=50)
    assert read_explorer(tmp_path / "after.html") == read_explorer(tmp_path / "before.html")
    assert expected.total() == 300
    assert count_map_points(draw_run(run, cut=50)[1]) == expected


@pytest.mark.slow
def test_misestimated_view_is_published_and_exported_in_linear_time(db, dsn, connection):
    connection.execute(MISESTIMATED_VIEW)
    connection.execute("ANALYZE optics.ordering")  # statistics without the next run, which is then estimated at 1 row
    assert_linear_publishing_and_export(dsn, db.run("misestimated", key="ref", eps=50))


@pytest.mark.parametrize("arguments", ["50, NULL, NULL", "NULL, 0.1, NULL", "NULL, NULL, NULL"])
def test_point_query_scans_weighted_ordering_without_join(db, connection, arguments):
    source = f"weighted_{next(TABLE_NUMBERS)}"
    create_blob_table(connection, source)
    run = db.run(source, eps=100, weight="id")
    query = fetch_scalar(
        connection, f"SELECT optics._build_point_query(run, {arguments}) FROM optics.run WHERE id = {run.id}"
    )
    [explanation] = fetch_scalar(connection, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {query}")
    assert "_get_dbscan_label" not in json.dumps(explanation)  # it is inlined
    assert source not in json.dumps(explanation)
    assert max(node["Actual Loops"] for node in list_plan_nodes(explanation["Plan"])) == 1
