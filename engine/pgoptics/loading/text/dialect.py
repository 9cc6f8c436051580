"""Detecting the delimiter and the header line of a text file."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pgoptics.errors import InputError
from pgoptics.loading.coordinates.column_names import find_coordinate_pairs
from pgoptics.loading.dataset import MAX_COLUMNS, validate_column_count
from pgoptics.loading.names import quote_value
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions

_DELIMITERS = (",", ";", "\t", "|")
_NUMBER = re.compile(r"[-+−]?\d[\d.,]*(?:[eE][-+]?\d+)?")
_FRACTIONAL_NUMBER = re.compile(r"[-+−]?\d+[.,]\d+")
_UNIT = re.compile(r"[(\[].*[)\]]|°.?|deg(?:rees?)?(?:[ _].*)?|dd|[kcm]?m|ft|feet|met(?:er|re)s|k?g|s|%|utc", re.I)


@dataclass(frozen=True)
class Dialect:
    """How lines are split into fields."""

    delimiter: str
    has_quotes: bool

    def parse_records(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        """Yield the fields of each record, reading no further in `lines` than that record's end."""
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            skipinitialspace=True,
            quoting=csv.QUOTE_MINIMAL if self.has_quotes else csv.QUOTE_NONE,
            strict=strict,
        )

    def validate_quotes(self, record_lines: list[str], line_number: int) -> None:
        """Raise if a record spans several lines only because a quoted field is unterminated."""
        try:
            list(self.parse_records(record_lines, strict=True))
        except csv.Error:
            raise make_unterminated_quote_error(line_number) from None


@dataclass(frozen=True)
class Header:
    """The record that names the columns. Line numbers start at 1."""

    names: list[str]
    line_number: int
    first_data_line_number: int
    dialect: Dialect


@dataclass(frozen=True)
class _Record:
    line_number: int
    next_line_number: int
    fields: list[str]

    @property
    def non_empty_fields(self) -> list[str]:
        return [field for field in self.fields if field]

    @property
    def has_number(self) -> bool:
        return any(map(_NUMBER.fullmatch, self.fields))

    @property
    def has_coordinate_names(self) -> bool:
        return bool(find_coordinate_pairs(self.fields[:MAX_COLUMNS]))


class _Candidate(NamedTuple):
    """The sample as one dialect parses it."""

    dialect: Dialect
    records: list[_Record]
    header_index: int


class _DialectScore(NamedTuple):
    """The criteria for choosing a dialect, in order of precedence. Greater is better."""

    is_table: bool
    has_coordinate_names: bool
    is_split_or_first: bool
    has_header: bool
    regular_fraction: float
    negated_header_index: int
    field_count: int


def make_unterminated_quote_error(line_number: int) -> InputError:
    """Return the error for a quote that opens in the record at `line_number` and never closes."""
    return InputError(
        f"unterminated quoted field at line {line_number}",
        hint=t"close it, or pass {Option.QUOTES.with_value(False)} if quotes are ordinary characters",
    )


def detect_header(lines: list[str], first_line_number: int, options: LoadOptions, min_field_count: int = 0) -> Header:
    """Find the dialect and the header in a sample of lines. Shorter records are padded to `min_field_count`."""
    candidates = []
    for delimiter in [options.delimiter] if options.delimiter else _DELIMITERS:
        dialect = Dialect(delimiter, has_quotes=options.quotes)
        records = _parse_sample(lines, first_line_number, dialect, min_field_count)
        records = [record for record in records if record.line_number not in options.skip_lines]
        if records:
            header_index = 0 if options.header_line else _find_header_index(records)
            candidates.append(_Candidate(dialect, records, header_index))
    if not candidates:
        location = f"from line {first_line_number} on" if options.header_line else "at its start"
        raise InputError(f"the file has no table {location}", hint=t"check the export, or {Option.HEADER_LINE}")

    dialect, records, header_index = max(candidates, key=_score_dialect)
    for record in records[: header_index + 1]:
        record_lines = lines[record.line_number - first_line_number : record.next_line_number - first_line_number]
        if len(record_lines) > 1:
            dialect.validate_quotes(record_lines, record.line_number)
    header, *data_records = records[header_index:]
    validate_column_count(len(header.fields))
    if not options.header_line and _is_data_record(header, header_index):
        raise InputError(
            f"line {header.line_number} holds values, not column names",
            hint=t"add a header, or pass {Option.HEADER_LINE} or {Option.DELIMITER}",
        )
    if len(data_records) > 1 and _is_unit_record(data_records[0]) and data_records[1].has_number:
        unit_record = data_records[0]
        example = quote_value(unit_record.non_empty_fields[0])
        raise InputError(
            f"line {unit_record.line_number} holds units such as {example}, not values",
            hint=t"pass {Option.SKIP_LINES.with_value(unit_record.line_number)}",
        )
    return Header(header.fields, header.line_number, header.next_line_number, dialect)


def _parse_sample(lines: list[str], first_line_number: int, dialect: Dialect, min_field_count: int) -> list[_Record]:
    """Return the records of `lines` that are not empty, with their fields trimmed."""
    records = []
    line_number = next_line_number = first_line_number

    def iterate_lines() -> Iterator[str]:
        nonlocal next_line_number
        for line in lines:
            next_line_number += 1
            yield line

    for raw_fields in dialect.parse_records(iterate_lines()):
        fields = [field.strip(" \t\r\n\xa0\ufeff") for field in raw_fields]
        if any(fields):
            padding = [""] * (min_field_count - len(fields))
            records.append(_Record(line_number, next_line_number, fields + padding))
        line_number = next_line_number
    return records


def _find_header_index(records: list[_Record]) -> int:
    """Skip titles and notes, which fill few fields. Prefer coordinate names to a row of group labels above them."""
    field_counts = Counter(len(record.fields) for record in records if len(record.non_empty_fields) > 1)
    modal_field_count = field_counts.most_common(1)[0][0] if field_counts else len(records[0].fields)
    max_non_empty_count = max(
        len(record.non_empty_fields) for record in records if len(record.fields) == modal_field_count
    )

    def is_header_candidate(record: _Record) -> bool:
        # pandas leaves its index column unnamed, so a header of two fields may have only one name.
        has_unnamed_index = modal_field_count == 2 and not record.fields[0]
        return has_unnamed_index or 2 * len(record.non_empty_fields) > max_non_empty_count

    candidate_indices = [index for index, record in enumerate(records) if is_header_candidate(record)]
    for index in candidate_indices:
        record = records[index]
        if record.has_number and len(record.non_empty_fields) == max_non_empty_count:
            break  # the data has started
        if record.has_coordinate_names:
            return index
    return candidate_indices[0]


def _score_dialect(candidate: _Candidate) -> _DialectScore:
    header_index = candidate.header_index
    table_records = candidate.records[header_index:]
    header = table_records[0]
    field_count = len(header.fields)
    regular_fraction = [len(record.fields) for record in table_records].count(field_count) / len(table_records)
    # A single record far down that happens to contain the delimiter is not a table.
    has_regular_data = len(table_records) > 1 and regular_fraction > 0.5
    has_coordinate_names = header.has_coordinate_names
    return _DialectScore(
        is_table=field_count > 1 and (header_index == 0 or has_regular_data or has_coordinate_names),
        has_coordinate_names=has_coordinate_names,
        is_split_or_first=field_count > 1 or header_index == 0,
        has_header=not _is_data_record(header, header_index),
        regular_fraction=regular_fraction,
        negated_header_index=-header_index,
        field_count=field_count,
    )


def _is_data_record(record: _Record, record_index: int) -> bool:
    """Return whether `record` holds values. Only the first record may have integers, such as years, as names."""
    if record.has_coordinate_names:
        return False
    has_only_numbers = all(map(_NUMBER.fullmatch, record.non_empty_fields))
    has_fraction = any(map(_FRACTIONAL_NUMBER.fullmatch, record.fields))
    return has_only_numbers or has_fraction or (record_index > 0 and record.has_number)


def _is_unit_record(record: _Record) -> bool:
    fields = record.non_empty_fields
    unit_count = len(list(filter(_UNIT.fullmatch, fields)))
    return not record.has_number and (unit_count > 1 or unit_count + fields.count("-") == len(fields))
