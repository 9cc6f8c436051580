"""Excel worksheets."""

import openpyxl
import pytest

from pgoptics import InputError
from support.loader import build_zip


@pytest.fixture
def workbook(baseline_table):
    """A sheet of notes, and a sheet with a title above the baseline table."""
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    worksheet = workbook.create_sheet("stations")
    data_rows = [list(row.values()) for row in baseline_table.to_pylist()]
    for row in [["Stations"], [], baseline_table.column_names, *data_rows]:
        worksheet.append(row)
    worksheet["F4"] = 1234
    worksheet["F4"].number_format = "00000"
    return workbook


def read_workbook(reader, workbook, **options):
    workbook.save(reader.directory / "in.xlsx")
    return reader.read_file(reader.directory / "in.xlsx", **options)


def test_worksheet_gives_baseline_table(reader, workbook, baseline_table):
    assert read_workbook(reader, workbook) == baseline_table


def test_several_worksheets_require_layer(reader, workbook):
    workbook.copy_worksheet(workbook["stations"])
    with pytest.raises(InputError, match=r"layer.*'stations'"):
        read_workbook(reader, workbook)
    assert len(read_workbook(reader, workbook, layer="Stations")) == 3


def test_short_rows_are_padded_to_widest_row(reader):
    workbook = openpyxl.Workbook()
    for row in [["a", "b"], ["x"], *[["y", 1]] * 200, ["z", 2, None, "note"], ["w"]]:
        workbook.active.append(row)
    rows = read_workbook(reader, workbook).to_pylist()
    assert len(rows) == 203
    assert [rows[0], *rows[-2:]] == [
        {"a": "x", "b": None, "column_4": None},
        {"a": "z", "b": 2, "column_4": "note"},
        {"a": "w", "b": None, "column_4": None},
    ]


def test_corrupt_workbook_is_rejected(reader):
    with pytest.raises(InputError, match="corrupt"):
        reader.read_content(build_zip({"a": "b"}), "in.xlsx")
