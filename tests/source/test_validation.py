"""An invalid request or table gives a one-line error, and stores no result."""

import json

import pytest

from pgoptics import InputError, PgopticsError
from support.queries import fetch_scalar
from support.runs import fetch_dbscan_clusters


@pytest.fixture(scope="module", autouse=True)
def create_tables(connection):
    connection.execute("""
    CREATE TABLE valid AS
    SELECT n AS id, n % 3 AS remainder, nullif(n, 2) AS nullable, n - 2 AS negative, n / 2.0 AS fraction,
        'row ' || n % 3 AS label, repeat('x', 5000) || n AS long_text, ST_Point(n, 0) AS geom
    FROM generate_series(1, 9) AS n;
    CREATE INDEX ON valid USING gist (geom);
    CREATE TABLE keyless AS TABLE valid;
    ALTER TABLE valid ADD PRIMARY KEY (id);
    CREATE VIEW two_geometries AS SELECT id, geom, geom AS other FROM valid;
    CREATE VIEW geocentric AS SELECT id, ST_SetSRID(ST_Force3D(geom), 4978) AS geom FROM valid;
    CREATE VIEW no_geometry AS SELECT id, fraction FROM valid;
    CREATE VIEW mixed_srids AS SELECT id, ST_SetSRID(geom, 4326 + id % 2 * 23374) AS geom FROM valid;
    CREATE VIEW polygons AS SELECT id, ST_Buffer(geom, 1) AS geom FROM valid
    """)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("absent", {}, "table or view 'absent' does not exist"),
        ("valid", {"key": "absent"}, "no column 'absent' for key: choose from 'id'"),
        ("valid", {"columns": ["fraction", "label"]}, "columns must be numbers, but column 'label' is text"),
        ("valid", {"columns": ["fraction"] * 1501}, "columns must name at most 1,500 columns, got 1,501"),
        ("valid", {"geom": "fraction"}, "geom must be a geometry"),
        ("keyless", {}, "no primary key.*with key"),
        ("valid", {"key": "remainder"}, "several rows have the key 0"),
        ("valid", {"key": "remainder", "eps": 1, "tiles": 3}, "several rows have the key 0"),
        ("valid", {"key": "label", "eps": 1, "tiles": 3}, "several rows have the key 'row 0'"),
        ("valid", {"key": "label", "eps": 1, "method": "sql"}, "several rows have the key 'row 0'"),
        ("valid", {"key": "nullable"}, r"key \(nullable\) must not be NULL"),
        ("valid", {"key": ["id", "nullable"], "eps": 1, "tiles": 2}, r"key \(id, nullable\) must not be NULL"),
        ("valid", {"key": "long_text"}, r"key \(long_text\) must be at most 4096 bytes"),
        ("valid", {"by": "long_text"}, "group column 'long_text' must be at most 4096 bytes"),
        ("two_geometries", {"key": "id"}, "several geometry columns.*with geom"),
        ("no_geometry", {"key": "id"}, "no geometry column.*with columns"),
        ("mixed_srids", {"key": "id"}, "mixes SRIDs 4326 and 27700"),
        ("polygons", {"key": "id"}, "lines and polygons require a finite eps"),
        ("polygons", {"key": "id", "eps": 1, "method": "tiles"}, "require method='sql'"),
        ("valid", {"method": "sql"}, "requires a finite eps"),
        ("valid", {"weight": "negative"}, "weight column 'negative' must hold integers from 0 to 1e15"),
        ("valid", {"weight": "fraction"}, "weight column 'fraction' must hold integers from 0 to 1e15"),
        ("valid", {"z": True}, "z requires points with a Z"),
        ("valid", {"eps": 0}, "eps must be above 0"),
        ("valid", {"eps": "5 parsecs"}, "eps must be a distance"),
        ("valid", {"eps": "5m"}, "has a unit but the data has none"),
        ("valid", {"min_pts": float("nan")}, "min_pts must be"),
        ("geocentric", {"key": "id"}, "geocentric and requires z=True"),
        ("valid", {"min_pts": 0}, "min_pts must be"),
        ("valid", {"time": "fraction", "time_scale": "10min"}, "like 10min=50m"),
        ("valid", {"where": "nothing > 1"}, 'where is not a valid condition: column "nothing"'),
        ("valid", {"where": "id = 1) OR (true"}, "where is not a valid condition"),
        ("valid", {"where": "true; DELETE FROM valid"}, "where is not a valid condition"),
        ("valid", {"memory": "20MB"}, r"memory is below the minimum for a run, got 20MB: give at least \d+MB"),
        ("valid", {"spool": "/no/such/directory"}, "spool directory '/no/such/directory' does not exist"),
    ],
)
def test_invalid_request_raises_input_error(db, connection, table, options, message):
    with pytest.raises(InputError, match=message) as error:
        db.run(table, name="rejected", **options)
    assert "\n" not in str(error.value)
    count_stored_results = """
    SELECT count(*)
    FROM optics.run
    WHERE name = 'rejected' AND (state <> 'failed' OR to_regclass('optics.ordering_' || id) IS NOT NULL)
    """
    assert fetch_scalar(connection, count_stored_results) == 0
    assert fetch_scalar(connection, "SELECT count(*) FROM valid") == 9


def test_command_reports_error_in_one_line(run_cli):
    assert run_cli("run", "keyless", status=2).stderr.splitlines()[-1].startswith("error: keyless has no primary key")
    assert "below --min-rows 10" in run_cli("run", "valid", "--min-rows", 10, status=1).stderr


@pytest.mark.parametrize("plan_options", [{}, {"tiles": 2}, {"method": "sql"}])
def test_min_rows_is_enforced_by_every_plan(db, plan_options):
    assert db.run("valid", 1, 2, min_rows=9, **plan_options).record.n_points == 9
    with pytest.raises(PgopticsError, match="9 usable rows, below min_rows=10"):
        db.run("valid", 1, 2, min_rows=10, **plan_options)


def test_table_name_matches_quoted_qualified_and_case_folded(db, connection):
    connection.execute('CREATE TABLE "Überlingen" AS TABLE valid')
    for name in ("Überlingen", '"Überlingen"', "public.Überlingen", "PUBLIC.Valid"):
        assert db.run(name, key="id").record.n_points == 9


def test_export_writes_no_file_if_one_format_is_rejected(db, tmp_path):
    with pytest.raises(InputError, match="GeoJSON"):
        db.run("valid", 1, 2).export(tmp_path / "labels.csv", clusters=tmp_path / "shapes.geojson", cut=1)
    assert list(tmp_path.iterdir()) == []


def test_filter_cannot_write(db, connection):
    connection.execute("CREATE SEQUENCE counter")
    with pytest.raises(PgopticsError, match="read-only"):
        db.run("valid", where="nextval('counter') > 0")


def test_missing_index_notice_contains_working_statement(db, connection):
    run = db.run("keyless", 1, 2, key="id", where="id < 99")
    assert fetch_dbscan_clusters(connection, run, 1) == [list(range(1, 10))]
    connection.execute(run.record.notices[0].split("This would help: ")[1])
    assert db.run("keyless", 1, 2, key="id").record.notices == []


@pytest.mark.parametrize("flags", [[], ["--method", "sql"]])
def test_identifiers_with_special_characters(run_cli, db, connection, flags):
    connection.execute("""
    CREATE SCHEMA "Ünï %s";
    CREATE TABLE "Ünï %s"."it's ""A"" {b}:c" AS
    SELECT id AS "K%(e)y", geom AS "the :geom", 1 AS "w'{0}", 'x''); --' AS "status", id AS key
    FROM valid
    """)
    arguments = ["--key", "K%(e)y", "--weight", "w'{0}", "--by", "status", "--where", "status LIKE 'x%' AND key > 0"]
    process = run_cli("run", 'Ünï %s.it\'s "A" {b}:c', "--eps", 1, "--min-pts", 2, *arguments, *flags, "--json")
    run = db.get_run(json.loads(process.stdout)["run_id"])
    assert fetch_dbscan_clusters(connection, run, 1) == [list(range(1, 10))]
    assert (run.verify()["checked"], list(run.skipped())) == (9, [])
    assert fetch_scalar(connection, t"SELECT value FROM optics.run_group WHERE run_id = {run.id}") == "x'); --"
    connection.execute('DROP SCHEMA "Ünï %s" CASCADE')
