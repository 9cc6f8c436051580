"""Loading from end to end: every format, the command, cancellation and published files."""

import json
import shutil
import subprocess
import sys

import pytest
import shapely

from pgoptics import InputError, PgopticsError
from pgoptics.loading.load import load_table
from pgoptics.loading.text import parser
from pgoptics.model.load_options import LoadOptions
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from support.loader import BASELINE_CSV, TRIANGLE_WKT, create_geodataframe
from support.tables import create_point_table

LOADED_TABLES_QUERY = "SELECT relname FROM pg_class WHERE relname = 't' OR relname ~ '^pgoptics_load'"


def write_frame(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    else:
        frame.to_file(path)


def write_with_unusual_path(frame, suffix, directory):
    """Write `frame` with an upper-case name, in a directory whose name has punctuation."""
    output_directory = directory / "odd! 'directory: é"
    output_directory.mkdir()
    path = directory / ("in.shp" if suffix == "zip" else f"in.{suffix}")
    write_frame(frame, path)
    for part_path in directory.glob("in.*"):
        part_path.rename(output_directory / part_path.name.upper())
    if suffix == "zip":
        return shutil.make_archive(directory / "in", "zip", output_directory)
    return output_directory / path.name.upper()


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "zip", "fgb", "geojson", "parquet", None])
@pytest.mark.parametrize(
    ("wkt_values", "geometry_type"),
    [
        (["POINT(0.1 2)", "POINT(3 4)"], "Point"),
        (["POINT Z (1 2 3)"] * 2, "PointZ"),
        ([TRIANGLE_WKT] * 2, "Polygon"),
    ],
)
def test_load_preserves_geometries_attributes_and_crs(loader, connection, tmp_path, suffix, wkt_values, geometry_type):
    frame = create_geodataframe(*wkt_values, name=["Zürich", None], zip=["007", "008"], n=[1, 2])
    loader.load_source(write_with_unusual_path(frame, suffix, tmp_path) if suffix else frame)
    attribute_types = {"id": "bigint", "name": "text", "zip": "text", "n": "bigint"}
    assert loader.fetch_column_types() == attribute_types | {"geom": f"geometry({geometry_type},27700)"}
    rows = connection.execute("SELECT name, zip, ST_AsBinary(geom) FROM t ORDER BY n").fetchall()
    assert [row[:2] for row in rows] == [("Zürich", "007"), (None, "008")]
    assert [shapely.from_wkb(row[2]).normalize() for row in rows] == list(frame.normalize())
    assert loader.fetch_values("id") == ([0, 1] if suffix is None else [1, 2])


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "dbf", "shx", "fgb", "geojson", "parquet"])
def test_load_rejects_truncated_file(loader, tmp_path, suffix):
    frame = create_geodataframe(*(f"POINT({x} 1)" for x in range(3000)), n=range(3000))
    path = tmp_path / f"in.{'shp' if suffix in ('dbf', 'shx') else suffix}"
    write_frame(frame, path)
    truncated_path = path.with_suffix(f".{suffix}")
    data = truncated_path.read_bytes()
    truncated_path.write_bytes(data[: len(data) * 3 // 4])
    with pytest.raises(InputError, match="it again"):
        loader.load_source(path)


@pytest.mark.parametrize("content", [BASELINE_CSV + "a,1\n", "lon,lat\n1000,2000\n"], ids=["parsing", "copying"])
def test_failed_load_leaves_no_table(loader, connection, content):
    with pytest.raises(InputError):
        loader.load_content(content)
    assert not connection.execute(LOADED_TABLES_QUERY).fetchall()


@pytest.mark.parametrize("stage_name", ["reading", "loading", "indexing"])
def test_cancelled_load_stops_and_leaves_no_table(loader, connection, monkeypatch, stage_name):
    monkeypatch.setattr(parser, "BLOCK_CHARACTERS", 100)
    cancellation = CancellationToken()

    class CancellingReporter(Reporter):
        def stage(self, name, total=None):
            if name == stage_name:
                cancellation.cancel(PgopticsError("cancelled by the test"))

        def advance(self, steps=1):
            assert cancellation.reason is None

    with pytest.raises(PgopticsError, match="cancelled by the test"):
        load_table(
            loader.database.server,
            loader.write_file("lon,lat\n" + "1,2\n" * 200, "in.csv"),
            "t",
            options=LoadOptions(),
            replace=False,
            reporter=CancellingReporter(),
            cancellation=cancellation,
        )
    assert not connection.execute(LOADED_TABLES_QUERY).fetchall()


def test_load_command_derives_table_name_and_prints_json(run_cli, tmp_path):
    path = tmp_path / "My Stations (2).csv"
    path.write_bytes("name;x;y\nKöln;1,5;2\nBonn;;\n".encode("cp1252"))
    error_line = run_cli("load", path, status=2).stderr.splitlines()[-1]
    assert error_line.startswith("error: the text is not UTF-8")
    assert "--encoding" in error_line
    process = run_cli("load", path, "--encoding", "cp1252", "--crs", "EPSG:25832", "--json")
    expected = {"table": "my_stations_2", "rows": 2, "rows_without_geometry": 1, "srid": 25832}
    assert json.loads(process.stdout) == expected | {"geometry_type": "Point"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "expected_flags"),
    [
        ("a,b\nx,1\ny\nz,2\n", "--skip-line 3"),
        ('a,b\nx,"1\ny,2\n', "--no-quotes"),
        ("day,n\n01/02/2024,1\n", "--dates dmy or --dates mdy, or --text day"),
        ("a_lon,a_lat,b_lon,b_lat\n1,2,3,4\n", "--x b_lon --y b_lat"),
    ],
)
def test_load_command_names_flags_in_errors(run_cli, tmp_path, content, expected_flags):
    (tmp_path / "in.csv").write_text(content)
    assert expected_flags in run_cli("load", tmp_path / "in.csv", status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".parquet", ".gpkg", ".geojson", ".csv"])
def test_extract_and_load_commands_do_not_import_pandas(db, connection, dsn, tmp_path, suffix):
    run = db.run(create_point_table(connection, [[0, 0], [1, 0], [2, 0]], srid=4326), min_pts=2)
    path = tmp_path / f"exported{suffix}"
    for arguments in (["extract", str(run.id), "-o", path], ["load", path, "--replace"]):
        command = [sys.executable, "-X", "importtime", "-m", "pgoptics", *arguments, "--dsn", dsn]
        import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "psycopg.errors" in import_log
        assert "pandas.core" not in import_log
    rows = connection.execute("SELECT id, ST_X(geom) FROM exported ORDER BY id").fetchall()
    assert rows == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file_name", "options", "row_count", "null_geometry_count", "srid"),
    [
        ("D_Bahnhof_2017_09.csv", {"encoding": "cp850"}, 6605, 0, 4326),
        ("Meteorite_Landings.csv", {}, 45716, 7316, 4326),
        ("world_wkt.csv", {}, 177, 0, 4326),
        ("bubenec.gpkg", {"layer": "plots"}, 407, 0, 3857),
        ("natural-earth_cities_geo.parquet", {}, 243, 0, 4326),
        ("geodanet/crimes.shp", {}, 287, 0, 102649),
    ],
)
def test_published_file_loads_and_runs(
    loader, connection, real_data, file_name, options, row_count, null_geometry_count, srid
):
    result = loader.load_source(real_data / "files" / file_name, **options)
    assert (result.rows, result.rows_without_geometry, result.srid) == (row_count, null_geometry_count, srid)
    point_count = row_count - null_geometry_count
    assert connection.execute("SELECT count(*), count(geom) FROM t").fetchone() == (row_count, point_count)
    if options.get("encoding"):
        assert {"Büchen", "Cölbe", "Gießen"} <= set(loader.fetch_values('"NAME"'))
    loader.database.run("t", eps="100m")
    query = "SELECT count(*) FROM optics.ordering WHERE run_id = optics.latest('t')"
    assert connection.execute(query).fetchone() == (point_count,)
