"""CSV, which the server formats with COPY."""

import csv
import io
import re
from pathlib import Path
from string.templatelib import Template

from pgoptics.exporting.described_query import DescribedQuery, QueryColumn, build_wkt_sql
from pgoptics.messages import Option
from pgoptics.model.templates import join_templates
from pgoptics.model.units import format_count
from pgoptics.progress import Reporter

# Matches each position at which a spreadsheet could start a cell that it evaluates as a formula: the start of a value,
# and after a character that some locale treats as a separator. An apostrophe is inserted there. The lookahead skips
# apostrophes, so a value that already has one gets another, and removing one at each match restores every value. A
# negative number is left unchanged. The pattern has the same meaning in Python and in PostgreSQL.
_FORMULA_PATTERN = r"""(?:^(?!-[0-9]+(?:[.][0-9]+)?$)|(?<=[;\t\r\n]))(?=['" \t\r\n\f\v]*[-=+@])|^(?='*[\t\r])"""
_NON_TEXT_TYPES = frozenset(
    {"int2", "int4", "int8", "float4", "float8", "numeric", "date", "timestamp", "timestamptz", "uuid", "bool"}
)
_SCAN_BYTES = 2**20


def write_csv(query: DescribedQuery, path: Path, *, escape_formulas: bool, reporter: Reporter) -> int:
    """Write the rows with geometries as WKT and text in quotes, and return their count."""
    names = [column.name for column in query.columns]
    header = [re.sub(_FORMULA_PATTERN, "'", name) for name in names] if escape_formulas else names
    text_columns = [column for column in query.columns if _is_text(column)]
    select = query.build_select(
        t"{_build_field_sql(column, escape_formulas=escape_formulas):q} AS {column.alias:i}" for column in query.columns
    )
    text_aliases = join_templates(", ", (t"{column.alias:i}" for column in text_columns))
    force_quote = t", FORCE_QUOTE ({text_aliases:q})" if text_columns else t""
    with path.open("wb") as file, query.connection.cursor() as cursor:
        file.write(_format_header(header).encode())
        with cursor.copy(t"COPY ({select:q}) TO STDOUT (FORMAT csv {force_quote:q})") as copy:
            file.writelines(copy)
        row_count = cursor.rowcount

    if escape_formulas and _contains_apostrophe(path):  # most files have none, which saves a second pass
        escaped_count = len(set(header) - set(names)) + _count_formulas(query, text_columns)
        if escaped_count:
            reporter.notice(
                reporter.format_message(
                    t"inserted an apostrophe in {format_count(escaped_count, 'value')} of {path.name} that a "
                    t"spreadsheet would run as a formula: pass {Option.ESCAPE_FORMULAS.with_value(False)} to write "
                    t"text unchanged"
                )
            )
    return row_count


def _is_text(column: QueryColumn) -> bool:
    return column.is_array or not (column.is_geometry or column.type_name in _NON_TEXT_TYPES)


def _format_header(names: list[str]) -> str:
    header = io.StringIO()
    csv.writer(header).writerow(names)
    return header.getvalue().removesuffix("\r\n") + "\n"  # the line terminator of COPY


def _build_field_sql(column: QueryColumn, *, escape_formulas: bool) -> Template:
    value = t"{column.alias:i}"
    if column.is_geometry:
        return build_wkt_sql(value)
    if escape_formulas and _is_text(column):
        return t"""regexp_replace({value:q}::text COLLATE "C", {_FORMULA_PATTERN:l}, '''', 'g')"""
    return t"{value:q}::text" if column.type_name == "bool" else value  # COPY alone would write t and f


def _contains_apostrophe(path: Path) -> bool:
    with path.open("rb") as file:
        return any(b"'" in block for block in iter(lambda: file.read(_SCAN_BYTES), b""))


def _count_formulas(query: DescribedQuery, text_columns: list[QueryColumn]) -> int:
    if not text_columns:
        return 0
    counts = (
        t'count(*) FILTER (WHERE {column.alias:i}::text COLLATE "C" ~ {_FORMULA_PATTERN:l})' for column in text_columns
    )
    [column_counts] = query.connection.execute(query.build_select(counts))
    return sum(column_counts)
