"""Detecting the delimiter and the header."""

import re

import pytest

from pgoptics import InputError
from support.loader import BASELINE_CSV, BASELINE_HEADER, BASELINE_ROWS, SEMICOLON_CSV

EQUIVALENT_FILES = {
    "semicolons": SEMICOLON_CSV,
    "tabs": BASELINE_CSV.replace(",", "\t"),
    "pipes": BASELINE_CSV.replace(",", "|"),
    "byte-order mark": "\ufeff" + BASELINE_CSV,
    "title": "Stations, 2024\n\n" + BASELINE_CSV,
    "padded title": "Stations,,,,,,\nExported,2024-05-05,,,,,\n,,,,,,\n" + BASELINE_CSV,
    "group labels": "place,place,place,more,more,more,more\n" + BASELINE_CSV,
    "sep line": "sep=;\n" + SEMICOLON_CSV,
    "quoted": re.sub("[^,\n]+", r'"\g<0>"', BASELINE_CSV),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_dialect_variant_gives_baseline_table(reader, baseline_table, variant):
    assert reader.read_content(EQUIVALENT_FILES[variant]) == baseline_table


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BASELINE_CSV.replace("open", '"open'), "unterminated quoted field at line 1"),
        ("".join(BASELINE_ROWS), "line 1 holds values"),
        ("\n \n", "no table"),
    ],
    ids=["quote", "no header", "blank"],
)
def test_invalid_header_is_rejected(reader, content, message):
    with pytest.raises(InputError, match=message):
        reader.read_content(content)


def test_unit_row_requires_skip_lines(reader, baseline_table):
    content = BASELINE_HEADER + ",[deg],[deg],kg,,,\n" + "".join(BASELINE_ROWS)
    with pytest.raises(InputError, match=r"line 2 holds units.*skip_lines=2"):
        reader.read_content(content)
    assert reader.read_content(content, skip_lines=[2]) == baseline_table


def test_unnamed_index_column_is_kept(reader):
    assert reader.read_content(",a\n0,1\n1,3\n").to_pydict() == {"column_1": [0, 1], "a": [1, 3]}
