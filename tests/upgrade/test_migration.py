"""A database written by the release, before and after the current code migrates it.

The release fills one template database. Each test reads a copy, and a test that writes gets a copy of its own.
"""

import itertools
import subprocess

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.queries import execute_query, fetch_scalar, fetch_status, list_orphaned_tables
from support.released import WORKING_TREE, require_release
from support.servers import start_temporary_server
from upgrade.database_state import collect_sql_state, hash_relation, read_state, run_module
from upgrade.digests import find_differences, omit_added_columns
from upgrade.scenario import OWNER_ROLE, PUBLICATIONS, READER_ROLE, RUNS, WRITER_ROLE

pytestmark = [pytest.mark.database, pytest.mark.slow]

DATABASE_SETUP = t"""
CREATE EXTENSION postgis;
CREATE SCHEMA optics AUTHORIZATION {OWNER_ROLE:i};
CREATE SCHEMA sources AUTHORIZATION {WRITER_ROLE:i};
CREATE SCHEMA actions AUTHORIZATION {WRITER_ROLE:i};
GRANT CREATE ON SCHEMA public TO {WRITER_ROLE:i};
GRANT USAGE ON SCHEMA sources TO {READER_ROLE:i}
"""
DATABASE_NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def release():
    return require_release()


@pytest.fixture(scope="module")
def instance(release):
    """A server of this module's own, because roles are server-wide."""
    with start_temporary_server(install_binaries(), autovacuum="off") as instance:
        execute_query(
            instance.url,
            t"""
            CREATE ROLE {OWNER_ROLE:i};
            CREATE ROLE {WRITER_ROLE:i} LOGIN IN ROLE {OWNER_ROLE:i};
            CREATE ROLE {READER_ROLE:i} LOGIN
            """,
        )
        yield instance


def create_database(instance, template="template0"):
    """Return the writer role's DSN for a new copy of the database `template`."""
    name = f"upgrade_{next(DATABASE_NUMBERS)}"
    execute_query(instance.url, t"CREATE DATABASE {name:i} TEMPLATE {template:i} STRATEGY file_copy")
    return make_conninfo(instance.url, dbname=name, user=WRITER_ROLE)


def create_empty_database(instance):
    dsn = create_database(instance)
    execute_query(make_conninfo(dsn, user="postgres"), DATABASE_SETUP)
    return dsn


def copy_database(instance, dsn):
    return create_database(instance, psycopg.conninfo.conninfo_to_dict(dsn)["dbname"])


def dump_schema(instance, dsn):
    """Return the definitions, comments, owners and privileges in the optics schema, without the runs' partitions."""
    options = ["--schema-only", "--schema=optics", "--exclude-table=optics.ordering_[0-9]*", "--restrict-key=constant"]
    return instance.run_program("pg_dump", *options, "-d", make_conninfo(dsn, user="postgres")).stdout


def hash_publication(dsn, table):
    with psycopg.connect(dsn, autocommit=True) as connection:
        return {name: hash_relation(connection, "public", name) for name in (table, f"{table}_clusters")}


def assert_no_differences(expected, actual):
    assert list(find_differences(expected, actual)) == []


def assert_state_preserved(released_state, state):
    assert_no_differences(released_state, omit_added_columns(released_state, state))


@pytest.fixture(scope="module")
def released_dsn(instance, release):
    dsn = create_empty_database(instance)
    run_module(release, "upgrade.scenario", dsn)
    return dsn


@pytest.fixture(scope="module")
def released_state(release, released_dsn):
    return read_state(release, released_dsn)


@pytest.fixture(scope="module")
def migrated_dsn(instance, released_dsn):
    dsn = copy_database(instance, released_dsn)
    WORKING_TREE.run_cli("migrate", "--dsn", dsn)
    pgoptics.connect(dsn).share("failed", READER_ROLE)  # the upgrade step for a run that recorded no source
    return dsn


@pytest.fixture
def writable_dsn(instance, migrated_dsn):
    return copy_database(instance, migrated_dsn)


@pytest.fixture(scope="module")
def fresh_schema(instance):
    dsn = create_empty_database(instance)
    pgoptics.connect(dsn).migrate(grant_read=READER_ROLE)
    return dump_schema(instance, dsn)


def test_scenario_run_states(released_dsn):
    states = dict(execute_query(released_dsn, "SELECT name, state FROM optics.run"))
    assert states == dict.fromkeys(RUNS, "done") | {"queued": "queued", "failed": "failed"}
    assert fetch_scalar(released_dsn, "SELECT n_tiles FROM optics.run WHERE name = 'planar'") > 1
    assert len(list_orphaned_tables(released_dsn)) == 2  # the dropped run's partition, and its rows
    partition_tree = "pg_partition_tree('optics.ordering_' || optics.latest('partitioned'))"
    assert fetch_scalar(released_dsn, f"SELECT count(*) FROM {partition_tree} WHERE isleaf") == 2


def test_scenario_views_use_every_public_function(released_dsn):
    query = """
    SELECT proname
    FROM pg_proc
    WHERE pronamespace = 'optics'::regnamespace
        AND NOT starts_with(proname, '_')
        AND oid NOT IN (SELECT refobjid FROM pg_depend WHERE classid = 'pg_rewrite'::regclass)
    """
    assert execute_query(released_dsn, query) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ["runs"],
        ["run", "sources.points"],
        ["extract", "planar"],
        ["verify", "planar"],
        ["assign", "cut_labels", "sources.points"],
        ["check", "planar"],
        ["prune", "--keep", "1"],
        ["worker", "--once"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_command_before_migration_requests_migrate(released_dsn, arguments):
    process = WORKING_TREE.run_cli(*arguments, "--dsn", released_dsn, status=1)
    assert "pgoptics migrate" in process.stderr
    assert "Traceback" not in process.stderr


def test_release_rejects_migrated_schema(release, migrated_dsn):
    assert "upgrade pgoptics" in release.run_cli("runs", "--dsn", migrated_dsn, status=1).stderr


@pytest.mark.parametrize("role", [WRITER_ROLE, READER_ROLE])
def test_migration_preserves_readable_state(released_state, migrated_dsn, role):
    state = read_state(WORKING_TREE, make_conninfo(migrated_dsn, user=role))
    if role == READER_ROLE:  # it no longer sees the rows of the dropped run; the other runs are compared one by one
        state["SQL"]["optics.ordering"] = released_state["SQL"]["optics.ordering"]
    assert_state_preserved(released_state, state)


@pytest.mark.parametrize("name", [name for name, arguments in RUNS.items() if "where" in arguments])
def test_verify_filtered_run_only_as_its_author(migrated_dsn, name):
    run = pgoptics.connect(migrated_dsn).get_run(name)
    assert run.verify(20)["n_points"] == run.record.n_points
    with pytest.raises(pgoptics.InputError, match=WRITER_ROLE):
        pgoptics.connect(make_conninfo(migrated_dsn, user=READER_ROLE)).get_run(name).verify()


def test_migration_schema_equals_fresh_schema(instance, migrated_dsn, fresh_schema):
    assert "CREATE FUNCTION optics.dbscan" in fresh_schema
    assert f"TO {READER_ROLE};" in fresh_schema
    assert dump_schema(instance, migrated_dsn) == fresh_schema


def test_migration_is_idempotent(instance, writable_dsn, fresh_schema):
    pgoptics.connect(writable_dsn).migrate()
    assert dump_schema(instance, writable_dsn) == fresh_schema


def test_migration_script_equals_migration(instance, released_dsn, released_state, fresh_schema):
    dsn = copy_database(instance, released_dsn)
    script = WORKING_TREE.run_cli("migrate", "--sql", "--dsn", dsn).stdout
    assert dump_schema(instance, dsn) == dump_schema(instance, released_dsn)

    psql_command = [instance.bin_directory / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--dbname", dsn]
    process = subprocess.run(psql_command, input=script, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert dump_schema(instance, dsn) == fresh_schema
    with psycopg.connect(dsn, autocommit=True, prepare_threshold=None) as connection:
        assert_state_preserved(released_state["SQL"], collect_sql_state(connection))


def test_only_new_run_stores_geometry(writable_dsn):
    run = pgoptics.connect(writable_dsn).run("sources.points", name="format_2")
    query = t"""
    SELECT DISTINCT run_id = {run.id}, format_version, geom IS NOT NULL, geom_is_geography IS NOT NULL
    FROM optics.ordering
    JOIN optics.run ON id = run_id
    ORDER BY 1
    """
    assert execute_query(writable_dsn, query) == [(False, 1, False, False), (True, 2, True, True)]


def test_migration_preserves_user_objects(writable_dsn):
    execute_query(writable_dsn, "REFRESH MATERIALIZED VIEW hdbscan_tree_view")
    assert fetch_scalar(writable_dsn, "TABLE actions.cancel_view") is False
    assert fetch_scalar(writable_dsn, "SELECT labels::text FROM actions.publish_view") == "cut_labels"
    job_id = fetch_scalar(writable_dsn, "TABLE actions.submit_view")
    assert fetch_scalar(writable_dsn, t"SELECT state FROM optics.run WHERE id = {job_id}") == "queued"
    with pytest.raises(psycopg.errors.ForeignKeyViolation):
        execute_query(writable_dsn, "INSERT INTO annotations VALUES (-1)")


def test_released_runs_follow_their_source(instance, released_dsn):
    dsn = copy_database(instance, released_dsn)
    execute_query(
        dsn,
        t"""
        REVOKE SELECT ON sources.text_keys FROM {READER_ROLE:i};
        ALTER TABLE sources.points_3d ENABLE ROW LEVEL SECURITY;
        DROP TABLE sources.polygons;
        ALTER TABLE sources.geographic_points RENAME TO polygons
        """,
    )
    pgoptics.connect(dsn).migrate()
    reader_dsn = make_conninfo(dsn, user=READER_ROLE)
    hidden_names = {"text_key", "z", "polygons", "geographic"}
    assert {record.name for record in pgoptics.connect(reader_dsn).runs()} == {*RUNS, "queued"} - hidden_names
    readable_partitions = """
    SELECT relid FROM pg_partition_tree('optics.ordering') WHERE level > 0 AND has_table_privilege(relid, 'SELECT')
    """
    assert execute_query(reader_dsn, readable_partitions) == []


def test_reader_role_stays_read_only(migrated_dsn):
    reader_dsn = make_conninfo(migrated_dsn, user=READER_ROLE)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        execute_query(reader_dsn, "SELECT optics.submit('sources.points')")
    with pytest.raises(pgoptics.DatabaseError, match="permission denied"):
        pgoptics.connect(reader_dsn).drop("empty")


def test_republishing_keeps_stable_ids(writable_dsn):
    database = pgoptics.connect(writable_dsn)
    for table, (run_name, choice) in PUBLICATIONS.items():
        assert fetch_scalar(writable_dsn, t"SELECT bool_or(stable_id <> cluster_id) FROM {table:i}")
        expected = hash_publication(writable_dsn, table)[table]
        database.get_run(run_name).publish(table, **choice)
        assert_no_differences(expected, hash_publication(writable_dsn, table)[table])


def test_new_run_continues_publication_as_release_does(instance, release, released_dsn, writable_dsn):
    reference_dsn = copy_database(instance, released_dsn)
    arguments = ["run", "sources.points", "--where", "id < 600", "--into", "cut_labels", "--cut", "45m"]
    release.run_cli(*arguments, "--dsn", reference_dsn)
    WORKING_TREE.run_cli(*arguments, "--dsn", writable_dsn)
    for dsn in (reference_dsn, writable_dsn):  # the last digits of the release's centres depend on its query plan
        execute_query(dsn, "UPDATE cut_labels_clusters SET centre = ST_SnapToGrid(centre, 1e-4)")
    expected = hash_publication(reference_dsn, "cut_labels")
    assert expected["cut_labels"] != hash_publication(released_dsn, "cut_labels")["cut_labels"]
    assert_no_differences(expected, hash_publication(writable_dsn, "cut_labels"))


def test_merging_into_released_tables_keeps_user_objects(writable_dsn):
    execute_query(
        writable_dsn,
        """
        ALTER TABLE cut_labels_clusters ADD original_id bigint;
        UPDATE cut_labels_clusters SET original_id = stable_id;
        CREATE TABLE notes (stable_id bigint REFERENCES cut_labels_clusters (stable_id) ON DELETE CASCADE);
        INSERT INTO notes SELECT stable_id FROM cut_labels_clusters
        """,
    )
    cluster_ids = "SELECT stable_id, cluster_id FROM cut_labels_clusters"
    original_ids = dict(execute_query(writable_dsn, cluster_ids))
    execute_query(
        writable_dsn, "CREATE VIEW reordered AS SELECT id, ST_Scale(geom, -1, -1) AS geom FROM sources.points"
    )
    pgoptics.connect(writable_dsn).run("reordered", key="id", start="core", into="cut_labels", cut=20)
    new_ids = dict(execute_query(writable_dsn, cluster_ids))
    continuing_ids = sorted(original_ids.keys() & new_ids.keys())
    assert any(original_ids[stable_id] != new_ids[stable_id] for stable_id in continuing_ids)
    query = "SELECT array_agg(stable_id ORDER BY stable_id) FROM notes JOIN cut_labels_clusters USING (stable_id)"
    assert fetch_scalar(writable_dsn, f"{query} WHERE original_id = stable_id") == continuing_ids


def test_migration_needs_no_ownership_of_published_tables(instance, released_dsn):
    dsn = copy_database(instance, released_dsn)
    execute_query(
        make_conninfo(dsn, user="postgres"),
        t"""
        ALTER TABLE xi_labels OWNER TO postgres;
        GRANT SELECT, INSERT, UPDATE, DELETE ON xi_labels TO {WRITER_ROLE:i}
        """,
    )
    execute_query(dsn, "CREATE VIEW publication_view AS TABLE optics.publication")
    database = pgoptics.connect(dsn)
    database.migrate()
    for _ in range(2):
        database.get_run("geographic").publish("xi_labels", **PUBLICATIONS["xi_labels"][1])
    assert execute_query(dsn, "SELECT count(*), count(labels) FROM publication_view") == [(len(PUBLICATIONS), 0)]


def test_worker_runs_queued_job(writable_dsn):
    WORKING_TREE.run_cli("worker", "--once", "--dsn", writable_dsn)
    assert fetch_status(writable_dsn, "queued") == ("done", None)
    database = pgoptics.connect(writable_dsn)
    assert database.get_run("queued").ordering().equals(database.get_run("planar").ordering())
    actual_labels, expected_labels = (
        execute_query(writable_dsn, t"SELECT id, cluster_id, is_core, geom FROM {table:i} ORDER BY id")
        for table in ("queued_labels", "cut_labels")
    )
    assert actual_labels == expected_labels


def test_retention_frees_released_partitions(writable_dsn):
    database = pgoptics.connect(writable_dsn)
    assert database.prune(keep=1) == []
    assert list_orphaned_tables(writable_dsn) == []

    database.drop("partitioned")
    assert list_orphaned_tables(writable_dsn) == []
    with pytest.raises(pgoptics.InputError, match="published"):
        database.drop("planar")
