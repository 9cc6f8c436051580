"""Coordinates that cannot be longitudes and latitudes."""

import pytest

from pgoptics import InputError


def test_out_of_range_angles_require_crs(loader):
    content = "lon,lat\n394251,806376\n"
    with pytest.raises(InputError, match=r"cannot be degrees.*crs='EPSG:27700'"):
        loader.load_content(content)
    assert loader.load_content(content, crs="none").srid == 0


def test_planar_names_give_no_crs(loader):
    content = "x,y\n394251,806376\n"
    assert loader.load_content(content).srid == 0
    assert "crs='EPSG:N'" in loader.output
    with pytest.raises(InputError, match="EPSG:999999"):
        loader.load_content(content, crs="EPSG:999999")


def test_swapped_axes_are_rejected(loader):
    content = "lon,lat\n49.2,-123.1\n49.3,-123.2\n"
    with pytest.raises(InputError, match=r"swapped.*x='lat' y='lon'"):
        loader.load_content(content)
    loader.load_content(content, x="lat", y="lon")
    assert loader.fetch_values("ST_AsEWKT(geom)")[0] == "SRID=4326;POINT(-123.1 49.2)"


def test_rows_at_origin_are_reported(loader):
    loader.load_content("lon,lat\n1,2\n" + "0,0\n" * 3)
    assert "3 rows are at (0, 0)" in loader.output
