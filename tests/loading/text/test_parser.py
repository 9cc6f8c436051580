"""Splitting text into records and fields."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgoptics import InputError
from pgoptics.loading.text import parser
from pgoptics.model.load_options import LoadOptions
from pgoptics.runtime.cancellation import CancellationToken
from support.loader import BASELINE_CSV, BASELINE_HEADER, BASELINE_ROWS

HEAD = BASELINE_HEADER + BASELINE_ROWS[0]
TAIL = "".join(BASELINE_ROWS[1:])
EQUIVALENT_FILES = {
    "crlf": BASELINE_CSV.replace("\n", "\r\n"),
    "cr": BASELINE_CSV.replace("\n", "\r"),
    "no final line ending": BASELINE_CSV.rstrip(),
    "empty rows": HEAD + "\n  \n,,,,,,\n" + TAIL + "\n\n",
    "spaces": BASELINE_CSV.replace(",", ", ").replace("01234", '"01234"'),
    "trailing delimiters": BASELINE_CSV.replace("\n", ",\n"),
    "trailing delimiters below the header": BASELINE_HEADER + "".join(BASELINE_ROWS).replace("\n", ",\n"),
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_layout_variant_gives_baseline_table(reader, baseline_table, variant):
    assert reader.read_content(EQUIVALENT_FILES[variant]) == baseline_table


@pytest.mark.parametrize(
    ("content", "line_number", "field_count"),
    [(HEAD + "\noops,1\n" + TAIL, 4, 2), (BASELINE_CSV + "a,1,2,3,4,5,6,7\n", 5, 8)],
    ids=["short", "long"],
)
def test_wrong_field_count_requires_skip_lines(reader, baseline_table, content, line_number, field_count):
    with pytest.raises(InputError, match=f"line {line_number} has {field_count} fields.*skip_lines={line_number}"):
        reader.read_content(content)
    assert reader.read_content(content, skip_lines=[line_number]) == baseline_table


@pytest.mark.parametrize(
    ("content", "line_number"),
    [
        (BASELINE_CSV.replace("true", '"true', 1), 2),
        (BASELINE_CSV.replace("true", '"true'), 2),
        (BASELINE_CSV.removesuffix("true\n") + '"true', 4),
    ],
    ids=["first row", "two rows", "last row"],
)
def test_unterminated_quote_is_rejected(reader, content, line_number):
    with pytest.raises(InputError, match=f"unterminated quoted field at line {line_number}.*quotes=False"):
        reader.read_content(content)


def test_quotes_can_be_disabled(reader):
    table = reader.read_content('name\tn\n"Big\t1\n12" pipe\t2\n', quotes=False)
    assert table["name"].to_pylist() == ['"Big', '12" pipe']


def test_line_length_limit(reader, monkeypatch):
    monkeypatch.setattr(parser, "MAX_ROW_CHARACTERS", 10_000)
    with pytest.raises(InputError, match="limit of 10,000 characters"):
        reader.read_content("a,b\n1," + "x" * 3_000_000)


@settings(max_examples=150)
@given(
    rows=st.lists(st.lists(st.text('ab,;"\n\r é', max_size=4), min_size=3, max_size=3), max_size=12),
    delimiter=st.sampled_from(",;\t"),
    block_characters=st.integers(1, 60),
)
def test_rows_and_line_numbers_are_independent_of_block_size(tmp_path_factory, rows, delimiter, block_characters):
    path = tmp_path_factory.getbasetemp() / "blocks.csv"
    expected_rows = []
    with io.StringIO(newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter)
        writer.writerow(["a", "b", "c"])
        for row in rows:
            fields = [field.strip() or None for field in row]
            if any(fields):
                expected_rows.append((len(stream.getvalue().splitlines()) + 1, *fields))
            writer.writerow(row)
        path.write_bytes(stream.getvalue().encode())

    csv_parser = parser.CsvParser(path, LoadOptions(delimiter=delimiter, header_line=1), CancellationToken())
    parsed_rows = []
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(parser, "BLOCK_CHARACTERS", block_characters)
        for block in csv_parser.iterate_blocks():
            parsed_rows += zip(block.line_numbers, *(column.to_pylist() for column in block.columns), strict=True)
    assert parsed_rows == expected_rows
