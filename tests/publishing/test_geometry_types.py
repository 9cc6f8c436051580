"""Publishing, assigning and exporting curves and geometries with M values."""

import csv
import json
import sqlite3
from contextlib import closing

import pytest
lazy import pyarrow.parquet as pq

from support.queries import execute_query, fetch_scalar

CURVES = (
    "CIRCULARSTRING(0 0,10 10,20 0)",
    "CURVEPOLYGON(CIRCULARSTRING(20 0,40 0,20 0))",
    "COMPOUNDCURVE((40 0,50 0),CIRCULARSTRING(50 0,55 5,60 0))",
    "MULTICURVE((60 0,70 0))",
    "MULTISURFACE(((70 0,80 0,80 10,70 0)))",
    "GEOMETRYCOLLECTION(POINT(80 0),CIRCULARSTRING(80 0,85 5,90 0))",
)
# The source's geometries, and their types in GeoParquet.
GEOMETRIES = frozendict(
    curves=(CURVES, ["GeometryCollection", "LineString", "MultiLineString", "MultiPolygon", "Polygon"]),
    points_m=(("POINTM(0 0 7)", "POINTM(1 0 8)", "POINTM(1 1 9)"), ["Point"]),
    points_zm=(("POINT(0 0 1 7)", "POINT(1 0 2 8)", "POINT(1 1 3 9)"), ["Point Z"]),
    curves_m=(("CIRCULARSTRINGM(0 0 1,10 10 2,20 0 3)", "LINESTRINGM(20 0 1,30 0 2)"), ["LineString"]),
)
WKB_SIMPLE_FEATURE_CODES = frozenset([*range(1, 8), *range(1001, 1008)])
GEOPACKAGE_HEADER_BYTES = frozendict({0: 8, 1: 40, 2: 56, 3: 56, 4: 72})
"""By the envelope code in the header's flags."""


def read_geopackage_wkb(path):
    with closing(sqlite3.connect(path)) as database:
        blobs = [blob for (blob,) in database.execute(f"SELECT geom FROM {path.stem} ORDER BY id")]
    return [blob[GEOPACKAGE_HEADER_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]


@pytest.mark.parametrize(("srid", "scale"), [(4326, 1e-5), (3857, 1.0), (27700, 1.0)])
@pytest.mark.parametrize("name", GEOMETRIES)
def test_publish_assign_and_export(db, connection, tmp_path, name, srid, scale):
    wkt_values, geoparquet_types = GEOMETRIES[name]
    source, labels = f"{name}_{srid}", f"{name}_{srid}_labels"
    connection.execute(t"""
        CREATE TABLE {source:i} AS
        SELECT id, ST_Scale(ST_GeomFromText(wkt, {srid:l}), {scale:l}, {scale:l}) AS geom
        FROM unnest({list(wkt_values):l}::text[]) WITH ORDINALITY AS geometries (wkt, id)
    """)
    run = db.run(source, key="id", eps=5, min_pts=2, into=labels, cut=5)
    wkb_query = "SELECT ST_AsBinary(geom) FROM {} ORDER BY id"
    source_wkb = [wkb for (wkb,) in execute_query(connection, wkb_query.format(source))]
    assert [wkb for (wkb,) in execute_query(connection, wkb_query.format(labels))] == source_wkb
    assert fetch_scalar(
        connection,
        f"""
        SELECT bool_and(ST_IsValid(clusters.geom) AND ST_Covers(clusters.geom, ST_CurveToLine(labels.geom, 512)))
        FROM {labels} AS labels
        JOIN {labels}_clusters AS clusters USING (cluster_id)
        """,
    )
    assert db.assign(labels, source)["n_assigned"] == len(wkt_values)

    for suffix in (".csv", ".geojson", ".parquet", ".gpkg"):
        run.extract(cut=5, labels=tmp_path / f"labels{suffix}", clusters=tmp_path / f"clusters{suffix}")
    assert read_geopackage_wkb(tmp_path / "labels.gpkg") == source_wkb
    with (tmp_path / "labels.csv").open(newline="") as file:
        exported_wkt = {row["geom"] for row in csv.DictReader(file)}
    assert exported_wkt == {wkt for (wkt,) in execute_query(connection, f"SELECT ST_AsText(geom, 25) FROM {source}")}
    features = json.loads((tmp_path / "labels.geojson").read_text())["features"]
    assert {feature["geometry"]["type"] for feature in features} == {name.split()[0] for name in geoparquet_types}
    table = pq.read_table(tmp_path / "labels.parquet")
    assert json.loads(table.schema.metadata[b"geo"])["columns"]["geom"]["geometry_types"] == geoparquet_types
    assert {int.from_bytes(wkb[1:5], "little") for wkb in table["geom"].to_pylist()} <= WKB_SIMPLE_FEATURE_CODES
