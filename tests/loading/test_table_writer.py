"""The key, the column names and the geometry type of a loaded table."""

import pytest

from pgoptics import InputError
from pgoptics.loading.text import parser
from support.loader import TRIANGLE_WKT


@pytest.mark.parametrize(
    ("last_wkt", "expected_type", "expected_wkt"),
    [
        ("POINT (3 4)", "Point,4326", "POINT(3 4)"),
        ("POINT (300 400)", "Point", "POINT(300 400)"),
        ("SRID=27700;POINT(3 4)", "Point,27700", "POINT(3 4)"),
        ("POINT Z (3 4 5)", "PointZ,4326", "POINT Z (3 4 5)"),
        ("MULTIPOINT(3 4)", "MultiPoint,4326", "MULTIPOINT((3 4))"),
        (TRIANGLE_WKT, "Geometry,4326", TRIANGLE_WKT),
        ("POLYGON((0 0,1", "Point,4326", None),
        ("POINT EMPTY", "Point,4326", None),
    ],
)
def test_geometry_type_depends_on_last_batch(loader, monkeypatch, last_wkt, expected_type, expected_wkt):
    monkeypatch.setattr(parser, "BLOCK_CHARACTERS", 100)
    result = loader.load_content("n,location\n" + "1,POINT(1 2)\n" * 30 + f'2,"{last_wkt}"\n')
    assert (result.rows, result.rows_without_geometry) == (31, 1 if expected_wkt is None else 0)
    assert loader.fetch_column_types()["geom"] == f"geometry({expected_type})"
    assert loader.fetch_values("ST_AsText(geom)")[-1] == expected_wkt


def test_mixed_srids_are_rejected(loader):
    with pytest.raises(InputError, match=r"one SRID, got \[4326, 27700\]"):
        loader.load_content("n,wkt\n1,SRID=4326;POINT(1 2)\n2,SRID=27700;POINT(1 2)\n")


@pytest.mark.parametrize(
    ("ids", "expected_keys"),
    [
        *((ids, [30, 10, 20]) for ids in ("30 10 20", "30.0 10.0 20.0")),
        *((ids, [1, 2, 3]) for ids in ("7 7 8", "7 NA 8", "7 8.5 9", "7 nan 9", "a b c")),
    ],
)
def test_id_column_becomes_key_if_distinct_integers(loader, connection, ids, expected_keys):
    loader.load_content("n,ID\n" + "".join(f"{index},{key}\n" for index, key in enumerate(ids.split())))
    assert connection.execute("SELECT array_agg(id ORDER BY n) FROM t").fetchone() == (expected_keys,)
    assert ("ID_2" in loader.fetch_column_types()) == (expected_keys == [1, 2, 3])
    query = "SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 't'::regclass AND contype = 'p'"
    assert connection.execute(query).fetchall() == [("PRIMARY KEY (id)",)]


def test_column_names_are_quoted_truncated_and_deduplicated(loader):
    prefix = "é" * 40
    loader.load_content(f'lon,lat,"50% ""a"" {{b}}",xmin,geom,a,A,,{prefix}x,{prefix}y\n1,2,3,4,5,6,7,8,9,10\n')
    expected_names = ['50% "a" {b}', "xmin_2", "geom_2", "a", "A_2", "column_8", "é" * 31, "é" * 30 + "_2", "geom"]
    assert list(loader.fetch_column_types())[3:] == expected_names
