"""Parsing delimited text into blocks of string columns, with the line number of each row.

pyarrow parses a block in which every line is one complete record. Any other block goes through the csv module, which
is slower but tracks lines, so an error names its line and an unterminated quote cannot silently merge records.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pgoptics.errors import InputError
from pgoptics.loading.compression import make_encoding_error, open_text
from pgoptics.loading.text.dialect import detect_header, make_unterminated_quote_error
from pgoptics.loading.text.value_format import NULL_STRING
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.units import format_count
from pgoptics.runtime.cancellation import CancellationToken

MAX_ROW_CHARACTERS = 64 << 20
BLOCK_CHARACTERS = 2 << 20

_SAMPLE_CHARACTERS = 1 << 20
_SAMPLE_LINES = 100


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a file."""

    line_numbers: np.ndarray
    """The line on which each row starts."""
    columns: list[pa.Array]
    """Strings. In the blocks that `CsvParser` yields, they are trimmed, and null where empty."""
    empty_row_count: int = 0
    """The number of rows that were dropped because all of their fields are empty."""


class CsvParser:
    """Detects a file's header, and parses its rows any number of times.

    A record with fewer than `min_field_count` fields is padded with empty ones.
    """

    def __init__(
        self, path: Path, options: LoadOptions, cancellation: CancellationToken, *, min_field_count: int = 0
    ) -> None:
        self._path = path
        self._encoding = options.encoding
        self._cancellation = cancellation
        csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_CHARACTERS))
        first_line_number = options.header_line or 1
        self.header = detect_header(self._read_sample(first_line_number), first_line_number, options, min_field_count)
        self._dialect = self.header.dialect
        self._field_count = len(self.header.names)
        self._min_field_count = min_field_count
        # Trailing fields without a name may be absent from a record.
        self._required_field_count = max(ordinal for ordinal, name in enumerate(self.header.names, 1) if name)
        self._skipped_line_numbers = {number for number in options.skip_lines if number > 0}
        if negative_numbers := [number for number in options.skip_lines if number < 0]:
            end_line_number = self._find_last_line_number() + 1
            self._skipped_line_numbers.update(end_line_number + number for number in negative_numbers)

    def iterate_blocks(self) -> Iterator[Block]:
        """Yield the rows below the header. A block may have no rows."""
        line_number = self.header.first_data_line_number
        with open_text(self._path, self._encoding) as stream:
            _skip_lines(stream, line_number - 1)
            while text := _read_whole_lines(stream, BLOCK_CHARACTERS):
                self._cancellation.raise_if_cancelled()
                line_numbers = range(line_number, line_number + _count_lines(text))
                block = self._parse_with_pyarrow(text, line_numbers)
                if block is not None:
                    line_number = line_numbers.stop
                else:
                    # The last record may continue past `text`. The final line exposes a quote left open at the end.
                    lines = chain(io.StringIO(text, newline=""), _iterate_lines(stream), ["\n"])
                    block, line_number = self._parse_with_csv_module(lines, line_numbers)
                yield _clean_block(block)

    def _read_sample(self, first_line_number: int) -> list[str]:
        with open_text(self._path, self._encoding) as stream:
            _skip_lines(stream, first_line_number - 1)
            text = _read_whole_lines(stream, _SAMPLE_CHARACTERS)
        lines = list(islice(io.StringIO(text, newline=""), _SAMPLE_LINES))
        if lines and "\0" in lines[0]:  # UTF-16 without a byte-order mark can be valid UTF-8
            raise make_encoding_error(self._encoding, f"on line {first_line_number}")
        return lines

    def _find_last_line_number(self) -> int:
        """Return the number of the last line that has a non-empty field."""
        blank_characters = f" \t\r\n{self._dialect.delimiter}"
        with open_text(self._path, self._encoding) as stream:
            return max(number for number, line in enumerate(_iterate_lines(stream), 1) if line.strip(blank_characters))

    def _parse_with_pyarrow(self, text: str, line_numbers: range) -> Block | None:
        """Return None unless each line of `text` is one record that pyarrow parses as the csv module would."""
        delimiter = self._dialect.delimiter
        has_skipped_line = any(number in line_numbers for number in self._skipped_line_numbers)
        if delimiter == " " or has_skipped_line or _has_space_before_quote(text, delimiter):
            return None
        # A quote that is still open at the end of `text` absorbs this record, and the row count then differs.
        sentinel_record = "end" + delimiter * (self._field_count - 1) + "\n"
        data = (text + sentinel_record).encode()
        names = [str(index) for index in range(self._field_count)]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                read_options=pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                parse_options=pyarrow.csv.ParseOptions(
                    delimiter=delimiter,
                    quote_char='"' if self._dialect.has_quotes else False,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                ),
                convert_options=pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(line_numbers) + 1:
            return None
        columns = [column.combine_chunks()[: len(line_numbers)] for column in table.columns]
        return Block(np.arange(line_numbers.start, line_numbers.stop), columns)

    def _parse_with_csv_module(self, lines: Iterator[str], line_numbers: range) -> tuple[Block, int]:
        """Parse the records that start within `line_numbers`, and return them with the number of the next line."""
        line_number = line_numbers.start
        record_lines: list[str] = []

        def iterate_tracked_lines() -> Iterator[str]:
            record_size = 0
            for line in lines:
                record_size = record_size + len(line) if record_lines else len(line)
                if record_size > MAX_ROW_CHARACTERS:
                    raise make_unterminated_quote_error(line_number)
                record_lines.append(line)
                yield line

        row_line_numbers = []
        rows = []
        empty_row_count = 0
        for fields in self._dialect.parse_records(iterate_tracked_lines()):
            if len(record_lines) > 1:
                self._dialect.validate_quotes(record_lines, line_number)
            if line_number not in self._skipped_line_numbers:
                is_complete = len(fields) == self._field_count
                if is_complete or "".join(fields).strip():
                    row_line_numbers.append(line_number)
                    rows.append(fields if is_complete else self._resize_record(fields, line_number))
                else:
                    empty_row_count += 1
            line_number += len(record_lines)
            record_lines.clear()
            if line_number >= line_numbers.stop:
                break
        column_values = zip(*rows, strict=True) if rows else [()] * self._field_count
        columns = [pa.array(values, pa.string()) for values in column_values]
        return Block(np.array(row_line_numbers, np.int64), columns, empty_row_count), line_number

    def _resize_record(self, fields: list[str], line_number: int) -> list[str]:
        """Pad or truncate a record to the header's field count, if only empty trailing fields are affected."""
        is_too_short = max(len(fields), self._min_field_count) < self._required_field_count
        if is_too_short or "".join(fields[self._field_count :]).strip():
            raise InputError(
                f"line {line_number} has {format_count(len(fields), 'field')}, "
                f"but the header on line {self.header.line_number} has {self._field_count:,}",
                hint=t"correct it, or pass {Option.SKIP_LINES.with_value(line_number)}",
            )
        return (fields + [""] * self._field_count)[: self._field_count]


def _has_space_before_quote(text: str, delimiter: str) -> bool:
    """Return whether a quoted field has leading spaces, after which pyarrow treats the quote as text."""
    if '"' not in text or ' "' not in text:  # both searches are faster than the regex
        return False
    return re.search(f'(?:^|[{re.escape(delimiter)}\r\n]) +"', text) is not None


def _clean_block(block: Block) -> Block:
    """Trim the fields, replace empty ones with null, and drop the rows in which all are null."""
    columns = [_trim_values(column) for column in block.columns]
    if not all(column.null_count for column in columns):
        return Block(block.line_numbers, columns, block.empty_row_count)
    has_value = reduce(pc.or_, (column.is_valid() for column in columns))
    return Block(
        block.line_numbers[np.asarray(has_value)],
        [column.filter(has_value) for column in columns],
        block.empty_row_count + has_value.false_count,
    )


def _trim_values(values: pa.Array) -> pa.Array:
    values = pc.utf8_trim(values, " \t\r\n\xa0\0")
    is_empty = pc.equal(pc.binary_length(values), 0)
    return pc.if_else(is_empty, NULL_STRING, values) if is_empty.true_count else values


def _count_lines(text: str) -> int:
    """Count the line endings in `text`, each of which is LF, CRLF or CR."""
    line_count = text.count("\n")
    if "\r" in text:
        line_count += text.count("\r") - text.count("\r\n")
    return line_count


def _read_whole_lines(stream: IO[str], min_characters: int) -> str:
    """Read `min_characters` and the rest of that line. The result is empty, or ends with a line ending."""
    text = stream.read(min_characters) + next(_iterate_lines(stream), "")
    return text if not text or text.endswith(("\r", "\n")) else text + "\n"


def _iterate_lines(stream: IO[str]) -> Iterator[str]:
    while line := stream.readline(MAX_ROW_CHARACTERS):
        if len(line) == MAX_ROW_CHARACTERS:
            raise InputError(
                f"a line exceeds the limit of {MAX_ROW_CHARACTERS:,} characters", hint="check the file's format"
            )
        yield line


def _skip_lines(stream: IO[str], line_count: int) -> None:
    deque(islice(_iterate_lines(stream), line_count), maxlen=0)
