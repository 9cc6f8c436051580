"""DataFrames and GeoDataFrames."""

import math
import subprocess
import sys
from datetime import UTC, date, datetime, time

import geopandas
import pandas
import pytest

from pgoptics import InputError
from pgoptics.loading.formats import dataframe
from support.loader import TRIANGLE_WKT, create_geodataframe


def test_dataframe_column_types_and_index(loader, connection, monkeypatch):
    monkeypatch.setattr(dataframe, "BATCH_ROWS", 1)
    frame = pandas.DataFrame(
        {
            "lon": [1.5, math.nan],
            "lat": pandas.array([2, None], "Int64"),
            "mixed": [1, "a"],
            "category": pandas.Categorical(["b", None]),
            "at": pandas.to_datetime(["2024-01-02 03:00:00.000000001", None]).tz_localize("Europe/Berlin"),
            "month": pandas.period_range("2024-01", periods=2, freq="M"),
            7: [date(2024, 1, 2), None],
            "clock": [time(1, 2), None],
        },
        index=pandas.Index([5, 9], name="id"),
    )
    assert loader.load_source(frame).rows_without_geometry == 1
    assert [row[:-1] for row in loader.fetch_rows()] == [
        (5, 1.5, 2, "1", "b", datetime(2024, 1, 2, 2, tzinfo=UTC), "2024-01", date(2024, 1, 2), time(1, 2)),
        (9, None, None, "a", None, None, "2024-02", None, None),
    ]
    loader.load_source(frame.reset_index(drop=True)[1:])
    assert loader.fetch_values("index") == [1]
    connection.execute("DELETE FROM t")
    assert loader.load_source(frame[:0]).rows == 0
    with pytest.raises(InputError, match="table is required"):
        loader.database.load(frame)


def test_unsupported_source_type_is_rejected(loader):
    with pytest.raises(InputError, match="got list"):
        loader.load_source([1, 2])


@pytest.mark.parametrize("extra_columns", [{}, {"id": list("abcdef")}, {"id": [1, 1, 2, 2, 3, 3]}])
@pytest.mark.parametrize("index", [None, [9, -3, 0, 4, 70, 2], pandas.Index(range(6, 0, -1), name="trip")])
def test_labels_join_to_frame_by_index(loader, monkeypatch, index, extra_columns):
    monkeypatch.setattr(dataframe, "BATCH_ROWS", 4)
    frame = pandas.DataFrame({"x": [0, 50, 1, 51, 99, 2], "y": 0, **extra_columns}, index=index)
    loader.load_source(frame)
    labelled_frame = frame.join(loader.database.run("t", min_pts=2).dbscan(5))
    assert {tuple(group["x"]) for _, group in labelled_frame.groupby("cluster_id")} == {(0, 1, 2), (50, 51)}


@pytest.mark.parametrize("index", [[4, 4], ["a", "b"], [(1, 2), (1, 3)], [2**63, 1], pandas.array([1, None], "Int64")])
def test_key_is_position_without_integer_index(loader, index):
    loader.load_source(pandas.DataFrame({"x": [5, 6], "y": 0}, index=pandas.Index(index)))
    assert (loader.fetch_values("id"), loader.fetch_values("x")) == ([0, 1], [5, 6])
    assert "each row's position" in loader.output


def test_geodataframe_with_second_geometry_and_polygon_in_last_batch(loader, monkeypatch):
    monkeypatch.setattr(dataframe, "BATCH_ROWS", 1)
    frame = create_geodataframe("POINT(1 2)", TRIANGLE_WKT, crs="EPSG:27700+5701")
    frame.insert(0, "corner", geopandas.points_from_xy([0.1, 2], [3, 4]))
    loader.load_source(frame)
    assert loader.fetch_values("ST_AsEWKT(geom)") == ["SRID=27700;POINT(1 2)", f"SRID=27700;{TRIANGLE_WKT}"]
    assert loader.fetch_values("corner") == ["POINT (0.1 3)", "POINT (2 4)"]


def test_geodataframe_with_missing_or_custom_crs(loader):
    assert loader.load_source(create_geodataframe("POINT(1 2)", crs=None)).srid == 0
    with pytest.raises(InputError, match="crs="):
        loader.load_source(create_geodataframe("POINT(1 2)", crs="+proj=laea +lat_0=11 +lon_0=12"))


@pytest.mark.slow
def test_dataframe_with_crs_code_needs_only_frames_extra(dsn):
    script = """
import sys
sys.modules.update(pyproj=None, pyogrio=None, openpyxl=None, geopandas=None)
import pandas, pgoptics
print(pgoptics.connect(sys.argv[1]).load(pandas.DataFrame({"x": [1], "y": [2]}), "from_frame", crs="EPSG:27700").srid)
"""
    assert subprocess.check_output([sys.executable, "-c", script, dsn], text=True) == "27700\n"
