"""Dates and timestamps as text."""

import re
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgoptics.loading.text.date_formats import list_date_formats
from pgoptics.model.load_options import DateOrder
from support.loader import BASELINE_CSV


def parse_date(text):
    """Parse with the narrowest day-first format that matches, or return None."""
    values = pa.array([text])
    for date_format in list_date_formats(DateOrder.DAY_FIRST):
        if date_format.match_values(values).true_count:
            return date_format.parse_values(values)[0].as_py()
    return None


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", '"%B %d, %Y"'])
def test_date_format_gives_baseline_table(reader, baseline_table, date_format):
    content = re.sub(r"\d{4}-\d\d-\d\d", lambda match: date.fromisoformat(match[0]).strftime(date_format), BASELINE_CSV)
    assert reader.read_content(content) == baseline_table


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("29.2.2024", date(2024, 2, 29)),
        ("1.1.0001", date(1, 1, 1)),
        ("31.12.68", date(2068, 12, 31)),
        ("1.1.69", date(1969, 1, 1)),
        ("1.1.00", date(2000, 1, 1)),
        ("3 SEPT. 2024", date(2024, 9, 3)),
        ("1.2.2024 12:00 pm", datetime(2024, 2, 1, 12)),
        ("1.2.1900 23:59:59,1234567", datetime(1900, 2, 1, 23, 59, 59, 123_456)),
        ("1.1.2024 0:30 UTC+01", datetime(2023, 12, 31, 23, 30, tzinfo=UTC)),
    ],
)
def test_valid_date_is_parsed(text, expected):
    assert parse_date(text) == expected


@pytest.mark.parametrize(
    "text",
    ["29.2.2023", "29.2.1900", "31.4.2024", "0.1.2024", "1.13.2024", "1.1.0000", "1.1.2024 24:00", "1.1.2024 13:00 pm"],
)
def test_nonexistent_date_does_not_match(text):
    assert parse_date(text) is None


@given(st.datetimes())
def test_timestamp_round_trip(value):
    assert parse_date(f"{value.day}/{value.month}/{value.year:04} {value:%H:%M:%S.%f}") == value
