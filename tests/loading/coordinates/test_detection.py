"""Choosing the coordinate columns."""

import pytest

from pgoptics import InputError


@pytest.mark.parametrize(
    ("header", "expected_srid"),
    [
        ("LAT,Lng", 4326),
        ("Latitude (°),Longitude (°)", 4326),
        ("decimalLatitude,decimalLongitude", 4326),
        ("BREITE,LAENGE", 4326),
        ("Y,X", 0),
        ("POINT_Y,POINT_X", 0),
        ("Northing,Easting", 0),
    ],
)
def test_coordinate_columns_are_found_by_name(loader, header, expected_srid):
    assert loader.load_content(f"{header}\n50,8\n").srid == expected_srid
    assert loader.fetch_values("ST_AsText(geom)") == ["POINT(8 50)"]


def test_axis_letter_with_unknown_affix_is_not_a_coordinate(loader):
    assert loader.load_content("x_bar,y_bar\n1,2\n").srid is None
    assert "geom" not in loader.fetch_column_types()


def test_several_pairs_require_x_and_y(loader):
    content = "from_lon,from_lat,to_lon,to_lat\n1,2,3,4\n"
    with pytest.raises(InputError, match="x='to_lon' y='to_lat'"):
        loader.load_content(content)
    loader.load_content(content, x="TO_LON", y="to_lat")
    assert loader.fetch_values("ST_AsEWKT(geom)") == ["SRID=4326;POINT(3 4)"]


def test_z_column_with_missing_value(loader):
    loader.load_content("x,y,z\n1,2,3\n4,5,\n", crs="EPSG:27700")
    assert loader.fetch_values("ST_AsEWKT(geom)") == ["SRID=27700;POINT(1 2 3)", "SRID=27700;POINT(4 5 NaN)"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "absent", "y": "b"}, "no column 'absent' for x: choose from 'a', 'b', 'flag'"),
        ({"x": "a", "y": "flag"}, "y must be a column of coordinates, but column 'flag' is boolean"),
        ({"wkt": "a"}, "wkt must be a column of coordinates, but column 'a' is bigint"),
        ({"z": "a"}, "z requires columns of x and y"),
        ({"crs": 4326}, "crs is given, but no coordinates were found"),
    ],
)
def test_invalid_coordinate_option_is_rejected(loader, options, message):
    with pytest.raises(InputError, match=message):
        loader.load_content("a,b,flag\n1,2,true\n", **options)
