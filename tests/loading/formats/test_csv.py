"""Delimited text files."""

from datetime import date

import pytest

from pgoptics import InputError
from support.loader import BASELINE_CSV, DECIMAL_COMMA_CSV


@pytest.mark.parametrize("content", [BASELINE_CSV, DECIMAL_COMMA_CSV], ids=["commas", "semicolons"])
def test_csv_column_types_and_values(loader, content):
    loader.load_content(content)
    assert loader.fetch_column_types() == {
        "id": "bigint",
        "name": "text",
        "lon": "double precision",
        "lat": "double precision",
        "value": "double precision",
        "day": "date",
        "zip": "text",
        "open": "boolean",
        "geom": "geometry(Point,4326)",
    }
    assert loader.fetch_rows()[0][:-1] == (1, "Zürich", 8.5417, 47.3769, 1234.5, date(2024, 1, 2), "01234", True)
    expected_points = ["POINT(8.5417 47.3769)", "POINT(7.4474 46.948)", "POINT(-8.611 41.1496)"]
    assert loader.fetch_values("ST_AsText(geom)") == expected_points
    assert "'lon', 'lat'" in loader.output


def test_totals_row_requires_skip_lines(reader, baseline_table):
    content = BASELINE_CSV + "Total,7.3781,135.4745,21234.25,,,\n"
    with pytest.raises(InputError, match=r"line 5 holds totals.*skip_lines=-1"):
        reader.read_content(content)
    assert reader.read_content(content, skip_lines=[-1]) == baseline_table


def test_record_named_total_is_kept(reader):
    assert len(reader.read_content("name,lon,lat\nShell,1,2\nAral,3,4\nTotal,5,7\n")) == 3


def test_column_count_limit(reader):
    with pytest.raises(InputError, match="limit of 1,500"):
        reader.read_content(",".join(f"c{index}" for index in range(1501)) + "\n")
