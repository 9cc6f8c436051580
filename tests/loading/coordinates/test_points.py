"""Converting coordinate columns to points."""

import pytest


def test_degrees_minutes_seconds_and_hemispheres(loader):
    expected_by_line = {
        """51°30'36"N\t0°7'30"W""": (-0.125, 51.51),
        "33° 52′ 12″ S\t151° 12′ 36″ E": (151.21, -33.87),
        "N 51 30.6\tw000 07,5": (-0.125, 51.51),
        "-0:30:00\t+10:15": (10.25, -0.5),
        "51.5° N\t0.25W": (-0.25, 51.5),
        "51.5\t-0.25": (-0.25, 51.5),
        "51°30'E\t7°30'N": None,
        "-51°30'S\t7": None,
        "51°75'N\t7": None,
        "51.5°30'N\t7": None,
        "51\t7°30'O": None,
        "51°30'N\t": None,
    }
    assert loader.load_content("lat\tlon\n" + "\n".join(expected_by_line)).rows_without_geometry == 6
    points = loader.fetch_values("CASE WHEN geom IS NOT NULL THEN ARRAY[ST_X(geom), ST_Y(geom)] END")
    assert points == [expected and pytest.approx(expected, abs=1e-12) for expected in expected_by_line.values()]


def test_invalid_coordinates_become_null_and_are_counted(loader, connection):
    content = "n,lon,lat\n1,8.5,47\n2,,\n3,word,1\n4,NaN,1\n5,inf,1\n6,354.47,1\n7,+008.5,-047\n8,1,2\n"
    result = loader.load_content(content)
    assert (result.rows, result.rows_without_geometry) == (8, 5)
    assert loader.fetch_values("ST_AsText(geom)") == ["POINT(8.5 47)", *[None] * 5, "POINT(8.5 -47)", "POINT(1 2)"]
    assert loader.fetch_values("lon")[2] == "word"
    suggested_query = loader.output.rpartition("list them with: ")[2]
    assert len(connection.execute(suggested_query).fetchall()) == 5


def test_angles_have_no_thousands_separator(loader):
    loader.load_content("lon;lat;height\n8,541;47,376;1.204\n")
    assert loader.fetch_values("ARRAY[lon, ST_Y(geom), height]") == [[8.541, 47.376, 1204]]


@pytest.mark.parametrize("content", ["lon,lat\n-008.50,05.25\n", "x;y\n-008,50;05,25\n"])
def test_zero_padded_coordinates(loader, content):
    loader.load_content(content)
    assert loader.fetch_values("ST_AsText(geom)") == ["POINT(-8.5 5.25)"]
