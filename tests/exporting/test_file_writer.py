"""Writing a query's rows in each file format."""

import csv
import json
import subprocess
import sys

import pytest
from psycopg import sql
lazy import geopandas
lazy import pyarrow.parquet as pq

from pgoptics import InputError, PgopticsError
from pgoptics.exporting.file_writer import FileOptions, validate_export_path, write_staged_file
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken

SUFFIXES = [".csv", ".geojson", ".parquet", ".gpkg"]
MIXED_TYPES_QUERY = """
SELECT n AS fid, 'a, "é"' || chr(10) || n AS "50% {name}", ARRAY[n, NULL] AS ids, n / 3.0::float8 AS third,
    12345678901234567890.5 AS exact, n = 1 AS first, date '2024-03-25' AS day, interval '1 day' AS span,
    ST_Point(400000, 300000, 27700) AS centre,
    CASE WHEN n > 1 THEN ST_Point(400000 + n / 3.0, 300000, 27700) END AS geom
FROM generate_series(3, 1, -1) AS n
ORDER BY n
"""


@pytest.fixture
def write_file(db):
    def write_query(query, path, *, replace=False, cancellation=None):
        path = validate_export_path(path, replace=replace)
        cancellation = cancellation or CancellationToken()
        with (
            db.server.open_transaction("test", read_only=True) as connection,
            write_staged_file(
                connection,
                t"{sql.SQL(query):q}",
                path,
                options=FileOptions(replace),
                reporter=Reporter(),
                cancellation=cancellation,
            ) as row_count,
        ):
            return row_count

    return write_query


def read_geoparquet_metadata(path):
    return json.loads(pq.read_schema(path).metadata[b"geo"])


@pytest.mark.parametrize("suffix", [".parquet", ".gpkg"])
def test_geometries_and_values_round_trip(write_file, tmp_path, suffix):
    path = tmp_path / "archive! syntax" / f"out{suffix}"
    path.parent.mkdir()
    assert write_file(MIXED_TYPES_QUERY, path) == 3
    path = path.rename(tmp_path / path.name)
    frame = geopandas.read_parquet(path) if suffix == ".parquet" else geopandas.read_file(path)
    assert frame.crs.to_epsg() == 27700
    assert frame.geometry[0] is None
    assert frame.geometry[1].x == 400000 + 2 / 3
    assert list(frame["fid"]) == [1, 2, 3]
    assert list(frame["third"]) == [1 / 3, 2 / 3, 1]
    assert list(frame["first"]) == [True, False, False]
    assert frame["50% {name}"][0] == 'a, "é"\n1'
    assert frame["exact"][0] == "12345678901234567890.5"
    assert str(frame["day"][0]).startswith("2024-03-25")
    if suffix == ".parquet":
        assert pq.read_table(path)["ids"][0].as_py() == [1, None]
        assert frame["centre"].crs.to_epsg() == 27700
        assert read_geoparquet_metadata(path)["columns"]["geom"]["crs"]["type"] == "ProjectedCRS"
    else:
        assert (frame["ids"][0], frame["centre"][0]) == ("[1,null]", "POINT(400000 300000)")


@pytest.mark.parametrize(("srid", "authority"), [(4326, "EPSG"), (2263, "EPSG"), (102003, "ESRI")])
def test_geoparquet_crs_has_authority_code(write_file, tmp_path, srid, authority):
    write_file(f"SELECT ST_Point(1, 2, {srid}) AS geom", tmp_path / "out.parquet")
    column = read_geoparquet_metadata(tmp_path / "out.parquet")["columns"]["geom"]
    assert column["geometry_types"] == ["Point"]
    assert column["crs"]["id"] == {"authority": authority, "code": srid}


def test_geoparquet_with_custom_crs(write_file, connection, tmp_path):
    connection.execute("""
        INSERT INTO spatial_ref_sys (srid, proj4text)
        VALUES (990001, '+proj=laea +lat_0=10 +lon_0=20 +datum=WGS84'), (990002, 'not a CRS')
    """)
    write_file("SELECT ST_Point(0, 0, 990001) AS geom", tmp_path / "out.parquet")
    [origin] = geopandas.read_parquet(tmp_path / "out.parquet").to_crs(4326).geometry
    assert (origin.x, origin.y) == pytest.approx((20, 10))
    with pytest.raises(InputError, match="does not recognize"):
        write_file("SELECT ST_Point(0, 0, 990002) AS geom", tmp_path / "invalid.parquet")


@pytest.mark.parametrize("suffix", [".parquet", ".gpkg"])
def test_mixed_srids_are_rejected(write_file, tmp_path, suffix):
    with pytest.raises(InputError, match=r"one SRID, got \[3857, 4326\]"):
        write_file("SELECT ST_Point(1, 2, unnest(ARRAY[4326, 3857])) AS geom", tmp_path / f"out{suffix}")


def test_geojson_is_transformed_to_wgs84(write_file, connection, tmp_path):
    write_file(MIXED_TYPES_QUERY, tmp_path / "out.geojson")
    first, _, last = json.loads((tmp_path / "out.geojson").read_text())["features"]
    [expected] = connection.execute(
        "SELECT ST_X(geom), ST_Y(geom) FROM ST_Transform(ST_Point(400001, 300000, 27700), 4326) AS geom"
    )
    assert last["geometry"]["coordinates"] == pytest.approx(expected, abs=1e-12)
    assert first["geometry"] is None
    assert (first["properties"]["ids"], first["properties"]["50% {name}"]) == ([1, None], 'a, "é"\n1')


def test_geojson_omits_nan_z(write_file, tmp_path):
    query = "SELECT ST_PointZ(1, 2, z, 4326) AS geom FROM unnest('{3, NaN}'::float8[]) AS z"
    write_file(query, tmp_path / "out.geojson")
    features = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert [feature["geometry"]["coordinates"] for feature in features] == [[1, 2, 3], [1, 2]]


def test_srid_zero_is_never_declared_as_wgs84(write_file, tmp_path):
    query = "SELECT 1 AS n, ST_Point(2, 3) AS geom"
    with pytest.raises(InputError, match="no CRS"):
        write_file(query, tmp_path / "out.geojson")
    assert not list(tmp_path.iterdir())
    write_file(query, tmp_path / "out.parquet")
    write_file(query, tmp_path / "out.gpkg")
    assert geopandas.read_parquet(tmp_path / "out.parquet").crs is None
    assert geopandas.read_file(tmp_path / "out.gpkg").crs is None


def test_csv_escapes_spreadsheet_formulas(write_file, tmp_path):
    values = "ARRAY['=1+1', '+A1', '-A1', '@SUM(1)', ' =1', E'\\t1', '-5', 'a=b']"
    query = f"""SELECT -1.5 AS n, unnest({values}) AS "=name", ST_Point(0.1, 1/3.0) AS geom"""
    write_file(query, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["n", "'=name", "geom"]
    assert [row[1] for row in rows] == ["'=1+1", "'+A1", "'-A1", "'@SUM(1)", "' =1", "'\t1", "-5", "a=b"]
    assert (rows[0][0], rows[0][2]) == ("-1.5", f"POINT(0.1 {1 / 3})")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("row_count", [0, 20_000])
@pytest.mark.parametrize("geometry_column", ["", ", ST_Point(1, 2, 4326) AS geom"])
def test_every_row_is_written(write_file, tmp_path, suffix, row_count, geometry_column):
    path = tmp_path / f"out{suffix}"
    assert write_file(f"SELECT n {geometry_column} FROM generate_series(1, {row_count}) AS n", path) == row_count
    frame = pq.read_table(path).to_pandas() if suffix == ".parquet" else geopandas.read_file(path)
    assert [int(n) for n in frame.get("n", [])] == list(range(1, row_count + 1))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_failure_preserves_existing_file(write_file, tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    path.write_text("old")
    with pytest.raises(InputError, match="replace=True"):
        write_file("SELECT 1 AS n", path)
    with pytest.raises(InputError, match="division by zero"):
        write_file("SELECT 1 / (20000 - n) AS n FROM generate_series(1, 20000) AS n", path, replace=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert write_file("SELECT 1 AS n", path, replace=True) == 1
    assert path.read_bytes() != b"old"


def test_cancellation_is_polled_between_batches(write_file, tmp_path):
    cancellation = CancellationToken()
    cancellation.cancel(PgopticsError("cancelled"))
    with pytest.raises(PgopticsError, match="cancelled"):
        write_file("SELECT 1 AS n", tmp_path / "out.geojson", cancellation=cancellation)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("out.xyz", "file format"), ("absent/out.csv", "does not exist")])
def test_invalid_path_is_rejected(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        validate_export_path(tmp_path / name, replace=True)


def test_base_install_writes_csv_and_names_extra_for_parquet(dsn, tmp_path):
    script = """
import sys
from pathlib import Path

sys.modules.update(pyarrow=None, pyogrio=None, pyproj=None, pandas=None)
import pgoptics, pgoptics.loading.load
from pgoptics.db.connection import Server
from pgoptics.exporting.file_writer import FileOptions, validate_export_path, write_staged_file
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken

with (
    Server.parse_dsn(sys.argv[1]).open_transaction("test") as connection,
    write_staged_file(
        connection, t"SELECT 7 AS n", Path("out.csv"),
        options=FileOptions(), reporter=Reporter(), cancellation=CancellationToken(),
    ),
):
    pass
validate_export_path("out.parquet", replace=False)
"""
    process = subprocess.run([sys.executable, "-c", script, dsn], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "out.csv").read_text() == "n\n7\n"
    assert '"files" extra' in process.stderr
