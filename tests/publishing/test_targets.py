"""Which tables publishing may write, and for which roles."""

import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics import DatabaseError, InputError
from pgoptics.progress import Reporter
from support.queries import execute_query, fetch_scalar
from support.reporters import StageCallbackReporter
from support.tables import create_point_table


def test_unrelated_table_is_never_replaced(db, connection, two_clusters):
    source = create_point_table(connection, two_clusters)
    run = db.run(source, min_pts=3)
    run.publish("recreated")
    connection.execute("""
        DROP TABLE recreated;
        CREATE TABLE recreated AS SELECT 1 AS id;
        CREATE TABLE unrelated_clusters AS SELECT 1
    """)
    for target in (source, "recreated", "unrelated"):
        with pytest.raises(InputError, match="was not created by publishing"):
            run.extract(into=target, replace=True)
    assert execute_query(connection, "SELECT * FROM recreated, unrelated_clusters") == [(1, 1)]
    connection.execute("DROP TABLE recreated, recreated_clusters")
    assert run.publish("recreated")["n_clusters"] == 2


@pytest.mark.parametrize(
    ("statement", "state"),
    [("DROP TABLE {}", "missing"), ("ALTER TABLE {0} RENAME TO {0}_old", "missing"), ("TRUNCATE {}", "empty")],
)
def test_clusters_without_labels_are_not_replaced(db, connection, dsn, two_clusters, statement, state):
    source = create_point_table(connection, two_clusters)
    target = f"labels_{uuid.uuid4().hex}"
    run = db.run(source, min_pts=3, into=target)
    expected_clusters = execute_query(connection, f"TABLE {target}_clusters")
    connection.execute(statement.format(target))

    message = f"is {state}, so the clusters.*restore the label table, or drop both"
    with pytest.raises(InputError, match=message):
        run.publish(target)
    reporter = StageCallbackReporter("read", lambda: pytest.fail("the rows were read"))
    with pytest.raises(InputError, match=message):
        pgoptics.connect(dsn, reporter=reporter).run(source, min_pts=3, into=target)
    assert execute_query(connection, f"TABLE {target}_clusters") == expected_clusters

    connection.execute(f"DROP TABLE IF EXISTS {target}, {target}_clusters")
    assert run.publish(target)["n_clusters"] == 2


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("x" * 55, "1 to 54 bytes"),
        ("", "1 to 54 bytes"),
        ("absent.labels", "schema 'absent' of table 'labels' does not exist"),
        ("optics.labels", "schema optics"),
    ],
)
def test_invalid_target_name(db, connection, two_clusters, target, message):
    with pytest.raises(InputError, match=message):
        db.run(create_point_table(connection, two_clusters), min_pts=3).publish(target)


def test_unqualified_target_with_empty_search_path(db, connection, two_clusters):
    run = db.run(create_point_table(connection, two_clusters), min_pts=3)
    with pytest.raises(psycopg.errors.InvalidSchemaName, match="search_path has no schema"), connection.transaction():
        connection.execute("SET LOCAL search_path = ''")
        connection.execute(t"SELECT optics.publish({run.id}, 'unqualified')")


@pytest.mark.parametrize(("source", "options"), [("first_pass", {}), ("first_pass_clusters", {"geom": "centre"})])
def test_source_table_is_never_replaced(db, connection, dsn, two_clusters, source, options):
    db.run(create_point_table(connection, two_clusters), min_pts=3, into="first_pass")
    rows_before = execute_query(connection, "SELECT * FROM first_pass, first_pass_clusters")

    reporter, stages = Reporter(), []
    reporter.stage = lambda name, total=None: stages.append(name)
    with pytest.raises(InputError, match="overwrite the source"):
        pgoptics.connect(dsn, reporter=reporter).run(source, where="cluster_id = 0", into="first_pass", **options)
    assert stages == []  # rejected before the ordering starts

    run = db.run(source, where="cluster_id = 0", **options)
    with pytest.raises(InputError, match="overwrite the source"):
        run.publish("first_pass")
    assert execute_query(connection, "SELECT * FROM first_pass, first_pass_clusters") == rows_before


def test_reader_role_can_extract_export_and_assign_but_not_publish(db, connection, dsn, tmp_path, two_clusters):
    source = create_point_table(connection, two_clusters)
    role = f"reader_{uuid.uuid4().hex}"
    run_id = db.run(source, min_pts=3, into="for_readers").id
    connection.execute(f"CREATE ROLE {role}; GRANT SELECT ON {source}, for_readers, for_readers_clusters TO {role}")
    try:
        db.migrate(grant_read=[role])
        reader_dsn = make_conninfo(dsn, options=f"-c role={role}")
        run = pgoptics.connect(reader_dsn).get_run(run_id)
        assert {suggestion["n_clusters"] for suggestion in run.suggest() if suggestion["method"] != "dbscan"} == {2}
        assert run.export(tmp_path / "labels.csv", clusters=tmp_path / "clusters.csv")["n_clusters"] == 2
        with psycopg.connect(reader_dsn) as reader:
            reader.read_only = True
            assert fetch_scalar(reader, "SELECT cluster_id FROM optics.assign('for_readers', 'POINT(51 1)')") == 1
        with pytest.raises(DatabaseError, match="may not write"):
            run.publish("for_readers")
    finally:
        connection.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


@pytest.fixture(scope="module")
def hot_table(db, connection, two_clusters):
    db.run(create_point_table(connection, two_clusters, srid=27700), min_pts=3, into="hot", cut=2)
    connection.execute("""
        CREATE VIEW inner_view AS SELECT id, geom FROM hot WHERE cluster_id = 0;
        CREATE VIEW outer_view AS TABLE inner_view;
        CREATE MATERIALIZED VIEW stored_view AS TABLE outer_view;
        CREATE VIEW centre_view AS SELECT stable_id AS id, centre AS geom FROM hot_clusters;
        CREATE TABLE hot_parent (id bigint, geom geometry(Point, 27700));
        ALTER TABLE hot INHERIT hot_parent;
        CREATE TABLE hot_child () INHERITS (hot)
    """)


@pytest.mark.usefixtures("hot_table")
@pytest.mark.parametrize("source", ["outer_view", "stored_view", "centre_view", "hot_parent", "hot_child"])
def test_source_that_reads_target_is_rejected_before_ordering(dsn, source):
    reporter = StageCallbackReporter("plan", lambda: pytest.fail("the ordering started"))
    with pytest.raises(InputError, match=f"overwrite the source: the run on {source} reads table hot"):
        pgoptics.connect(dsn, reporter=reporter).run(source, key="id", into="hot")


@pytest.mark.parametrize(
    ("srid", "options", "message"),
    [
        (27700, {"columns": ["x", "y"]}, "has geometries, while the run has none"),
        (0, {}, "has SRID 27700, while the run has SRID 0"),
        (27700, {"key": "x"}, "has no column"),
    ],
)
@pytest.mark.usefixtures("hot_table")
def test_incompatible_run_is_rejected(db, connection, dsn, srid, options, message):
    source = create_point_table(connection, [0, 1, 2], srid=srid)
    with pytest.raises(InputError, match=f"incompatible with table hot, which {message}"):
        db.run(source, min_pts=3, **options).publish("hot")
    reporter = StageCallbackReporter("read", lambda: pytest.fail("the rows were read"))
    with pytest.raises(InputError, match=message):
        pgoptics.connect(dsn, reporter=reporter).run(source, min_pts=3, into="hot", **options)


@pytest.mark.usefixtures("hot_table")
def test_filter_that_reads_target_is_rejected(db, connection, dsn, two_clusters):
    source = create_point_table(connection, two_clusters, srid=27700)
    reporter = StageCallbackReporter("read", lambda: pytest.fail("the rows were read"))
    with pytest.raises(InputError, match="reads table hot"):
        pgoptics.connect(dsn, reporter=reporter).run(source, where="id IN (SELECT id FROM stored_view)", into="hot")

    connection.execute("""
        CREATE FUNCTION is_clustered(point_id bigint) RETURNS boolean LANGUAGE plpgsql STABLE
        AS 'BEGIN RETURN point_id IN (SELECT id FROM hot WHERE cluster_id = 0); END'
    """)
    with pytest.raises(InputError, match="reads table hot"):
        db.run(source, where="is_clustered(id)").publish("hot")


def test_rows_decide_srid_of_unconstrained_table(db, connection):
    connection.execute("CREATE TABLE any_srid AS SELECT id, ST_Point(id, 0) AS geom FROM generate_series(1, 3) AS id")
    db.run("any_srid", key="id", min_pts=3, into="without_srid")
    connection.execute("UPDATE any_srid SET geom = ST_SetSRID(geom, 27700)")
    with pytest.raises(InputError, match="has SRID 0, while the run has SRID 27700"):
        db.run("any_srid", key="id", min_pts=3, into="without_srid")
