"""Inferring column types from every value."""

from datetime import UTC, date, datetime

import pytest

from pgoptics import InputError
from pgoptics.loading.text import parser
from support.loader import BASELINE_CSV


@pytest.mark.parametrize(
    ("values", "option", "expected_by_setting"),
    [
        (["01/02/2024", "03/04/2024"], "dates", {"dmy": date(2024, 2, 1), "mdy": date(2024, 1, 2)}),
        (["1,234", "5"], "decimal", {",": 1.234, ".": 1234}),
        (["1.234", "5"], "decimal", {".": 1.234, ",": 1234}),
    ],
)
def test_ambiguous_values_require_option(reader, values, option, expected_by_setting):
    content = "v;n\n" + "".join(f"{value};1\n" for value in values)
    with pytest.raises(InputError, match=f"'{values[0]}' in column 'v', line 2.*{option}=.*text='v'"):
        reader.read_content(content)
    for setting, expected in expected_by_setting.items():
        assert reader.read_content(content, **{option: setting})["v"][0].as_py() == expected
    assert reader.read_content(content, text=["V"])["v"].to_pylist() == values


@pytest.mark.parametrize(
    ("first_value", "last_value", "expected"),
    [
        ("1", "1.6", [1.0, 1.6]),
        ("1", "unknown", ["1", "unknown"]),
        ("1", "007", ["1", "007"]),
        ("1", "+4412", ["1", "+4412"]),
        ("1", "12345678901234567890", ["1", "12345678901234567890"]),
        ("1", "1234567890123456789", [1, 1234567890123456789]),
        ("1", "NA", [1, None]),
        ("NA", "ZA", ["NA", "ZA"]),
        ("", "3", [None, 3]),
        ("250.00", "001.10", ["250.00", "001.10"]),
        ("192.168.100.200", "192.168.100.201", ["192.168.100.200", "192.168.100.201"]),
        ('"1,2"', '"3,4"', ["1,2", "3,4"]),
        ("2024-01-02", "2024-02-30", ["2024-01-02", "2024-02-30"]),
        ("2024-01-02", "2024-01-02T03:04:05.25", [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5, 250_000)]),
        ("1/2/2024 12:05 AM", "1/13/2024 1:05:09 PM", [datetime(2024, 1, 2, 0, 5), datetime(2024, 1, 13, 13, 5, 9)]),
        ("2024-01-02T03:00Z", "2024-01-01 21:30:00 -0530", [datetime(2024, 1, 2, 3, tzinfo=UTC)] * 2),
        ("2024-01-02T03:00Z", "2024-01-02T03:00", ["2024-01-02T03:00Z", "2024-01-02T03:00"]),
    ],
)
def test_column_type_depends_on_last_block(reader, monkeypatch, first_value, last_value, expected):
    monkeypatch.setattr(parser, "BLOCK_CHARACTERS", 500)
    values = reader.read_content("n,v\n" + f"1,{first_value}\n" * 300 + f"1,{last_value}\n")["v"].to_pylist()
    assert (len(values), [values[0], values[-1]]) == (301, expected)
    assert isinstance(values[-1], type(expected[-1]))
    if last_value == "unknown":
        assert "line 302 has 'unknown'" in reader.output


def test_text_is_normalized_to_nfc(reader, baseline_table):
    assert reader.read_content(BASELINE_CSV.replace("ü", "u\u0308")) == baseline_table


def test_two_digit_year_stays_text_with_notice(reader):
    assert reader.read_content("day,n\n01/02/24,1\n")["day"].to_pylist() == ["01/02/24"]
    assert "if '01/02/24' is a date, pass dates='dmy' or dates='mdy'" in reader.output
