"""Delimited text, in two passes: the first infers each column's type, and the second converts the values."""

import math
import re
from collections.abc import Generator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.db.identifiers import deduplicate_names
from pgoptics.errors import InputError
from pgoptics.loading.coordinates.column_names import are_angular_names, find_coordinate_pairs
from pgoptics.loading.dataset import Dataset, ReadContext
from pgoptics.loading.names import resolve_name
from pgoptics.loading.text.date_formats import list_date_formats
from pgoptics.loading.text.number_formats import BOOLEAN_FORMAT, NUMBER_FORMATS, parse_coordinates
from pgoptics.loading.text.parser import Block, CsvParser
from pgoptics.loading.text.type_inference import ColumnTypeInferrer, create_converter, infer_locale_settings
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.units import format_count

_TOTAL_LABEL = re.compile(r"(grand |sub)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt\w*)\b.{0,20}", re.I)


def read_csv(path: Path, context: ReadContext, *, min_field_count: int = 0) -> Dataset:
    """Scan a delimited file, and return its typed rows. Shorter records are padded to `min_field_count`."""
    options, reporter = context.options, context.reporter
    reporter.stage("reading")
    parser = CsvParser(path, options, context.cancellation, min_field_count=min_field_count)
    header = parser.header
    if header.line_number > 1 and not options.header_line:
        reporter.info(f"the header is on line {header.line_number}; the lines above it are skipped")

    inferrers = _create_inferrers(header.names, options)
    row_count = empty_row_count = 0
    last_block = None
    for block in parser.iterate_blocks():
        for inferrer, values in zip(inferrers, block.columns, strict=True):
            inferrer.add_values(values, block.line_numbers)
        row_count += len(block.line_numbers)
        empty_row_count += block.empty_row_count
        if len(block.line_numbers):
            last_block = block
    if empty_row_count:
        reporter.info(f"skipped {format_count(empty_row_count, 'empty row')}")

    locale = infer_locale_settings(inferrers, options, header.dialect.delimiter)
    decimal_separator = locale.decimal_separator or ("," if locale.delimiter == ";" else ".")
    if last_block is not None and row_count > 2:
        _raise_if_totals_row(parser, last_block, decimal_separator)
    converters = {
        index: create_converter(inferrer, locale, reporter)
        for index, inferrer in enumerate(inferrers)
        if header.names[index] or inferrer.non_empty_count  # trailing delimiters produce unnamed, empty columns
    }
    schema = pa.schema((inferrers[index].name, converter.arrow_type) for index, converter in converters.items())

    def iterate_batches() -> Generator[pa.RecordBatch]:
        for block in parser.iterate_blocks():
            if len(block.line_numbers):
                arrays = [converter.convert_values(block.columns[index]) for index, converter in converters.items()]
                yield pa.record_batch(arrays, schema=schema)

    return Dataset(schema, iterate_batches, row_count, decimal_separator=decimal_separator)


def _create_inferrers(header_names: list[str], options: LoadOptions) -> list[ColumnTypeInferrer]:
    names = deduplicate_names(name or f"column_{ordinal}" for ordinal, name in enumerate(header_names, 1))
    text_names = {resolve_name(name, names, Option.TEXT) for name in options.text}
    if options.x and options.y:
        pairs = [(resolve_name(options.x, names, Option.X), resolve_name(options.y, names, Option.Y))]
    else:
        pairs = find_coordinate_pairs(names)
    angular_names = {name for pair in pairs if are_angular_names(*pair) for name in pair}
    formats = [BOOLEAN_FORMAT, *NUMBER_FORMATS, *list_date_formats(options.dates)]
    return [
        ColumnTypeInferrer(name, [] if name in text_names else formats, is_angular=name in angular_names)
        for name in names
    ]


def _raise_if_totals_row(parser: CsvParser, last_block: Block, decimal_separator: str) -> None:
    """Reject a last row that is labelled as a total and holds a column's sum: it would become a spurious point."""
    fields = [column[-1].as_py() for column in last_block.columns]
    if not any(field and _TOTAL_LABEL.fullmatch(field) for field in fields):
        return
    numbers = parse_coordinates(pa.array(fields, pa.string()), decimal_separator, is_angular=False).to_pylist()
    totals = {index: number for index, number in enumerate(numbers) if number}
    sums = {index: -total for index, total in totals.items()}  # the scan below includes the last row
    for block in parser.iterate_blocks():
        for index in sums:
            values = parse_coordinates(block.columns[index], decimal_separator, is_angular=False)
            sums[index] += pc.sum(values, min_count=0).as_py()
    if any(math.isclose(sums[index], total, rel_tol=1e-4) for index, total in totals.items()):
        raise InputError(
            f"line {last_block.line_numbers[-1]} holds totals, not a record",
            hint=t"pass {Option.SKIP_LINES.with_value(-1)}",
        )
