"""Excel worksheets, which are converted to a temporary CSV file so that the rules for text apply."""

import csv
import re
import warnings
from contextlib import closing
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from typing import Any

from pgoptics.errors import InputError
from pgoptics.loading.compression import open_zip
from pgoptics.loading.dataset import Dataset, ReadContext, validate_column_count
from pgoptics.loading.formats.csv import read_csv
from pgoptics.loading.names import select_layer
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.optional_dependencies import import_optional_dependency

_ZERO_PADDED_FORMAT = re.compile("00+")
_MAX_WORKSHEET_ROWS = 1_048_576
_SAMPLE_ROWS = 100


def read_worksheet(path: Path, context: ReadContext) -> Dataset:
    """Read the requested worksheet or, by default, the only visible one that holds a table."""
    openpyxl = import_optional_dependency("openpyxl", "files")
    context.reporter.stage("opening the workbook")
    decimal_separator = context.options.decimal or "."
    csv_path = context.temporary_directory / "worksheet.csv"
    # open_zip enforces the size limit. openpyxl's warnings concern styles and other features that hold no values.
    with open_zip(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as workbook:
                worksheet = _select_worksheet(workbook, context)
                column_count = _write_csv(worksheet, csv_path, decimal_separator, context.cancellation)
        except InputError:
            raise
        except (KeyError, IndexError, ValueError, TypeError, SyntaxError) as error:
            raise InputError(f"the workbook is corrupt ({error})", hint="save it again as .xlsx") from error
    csv_options = replace(context.options, encoding=None, delimiter=",", quotes=True, decimal=decimal_separator)
    return read_csv(csv_path, replace(context, options=csv_options), min_field_count=column_count)


def _select_worksheet(workbook: Any, context: ReadContext) -> Any:
    worksheets = workbook.worksheets
    for worksheet in worksheets:
        worksheet.reset_dimensions()  # some programs declare wrong dimensions, which would truncate the rows
    preferred_titles = [sheet.title for sheet in worksheets if sheet.sheet_state == "visible" and _has_table(sheet)]
    title = select_layer(context.options.layer, [sheet.title for sheet in worksheets], preferred_titles, "sheet")
    if len(worksheets) > 1:
        context.reporter.info(f"sheet: {title}")
    return workbook[title]


def _has_table(worksheet: Any) -> bool:
    """Return whether several of the first rows have several values."""
    rows = worksheet.iter_rows(max_row=_SAMPLE_ROWS, values_only=True)
    multi_value_rows = [row for row in rows if len(row) - row.count(None) > 1]
    return len(multi_value_rows) > 1


def _write_csv(worksheet: Any, csv_path: Path, decimal_separator: str, cancellation: CancellationToken) -> int:
    """Write the cells as text, and return the column count of the widest row."""
    column_count = 0
    with csv_path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row_number, row in enumerate(worksheet.iter_rows(), 1):
            cancellation.raise_if_cancelled()
            fields = [_format_cell(cell, decimal_separator) for cell in row]
            while fields and not fields[-1]:
                fields.pop()
            column_count = max(column_count, len(fields))
            validate_column_count(column_count)
            if row_number > _MAX_WORKSHEET_ROWS:
                raise InputError(
                    f"the sheet exceeds the format's limit of {_MAX_WORKSHEET_ROWS:,} rows", hint="save it as CSV"
                )
            # Padding to the widest row so far keeps the rows after it on the parser's pyarrow path.
            writer.writerow(fields + [""] * (column_count - len(fields)))
    return column_count


def _format_cell(cell: Any, decimal_separator: str) -> str:
    """Return a cell's value as text, with the leading zeros and the absence of a time that its format shows."""
    value = cell.value
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float):
        return repr(value).replace(".", decimal_separator)
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return str(value.date())
    if type(value) is int and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return str(value)
