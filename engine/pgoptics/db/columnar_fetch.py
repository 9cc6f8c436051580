"""Fetching query results as one byte string per column, in batches of bounded size."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from enum import Enum
from string.templatelib import Template
from typing import NamedTuple, cast

import numpy as np

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import override_settings
from pgoptics.model.templates import join_templates
from pgoptics.runtime.allocator import Array

MAX_TEXT_BYTES = 4096
"""The longest text value that the batch size of a cursor allows for."""

SERIAL_PLAN_SETTINGS = frozendict(max_parallel_workers_per_gather="0")
"""Fetches run on several connections at once, so the server's parallel workers would only compete with them."""

_PYTHON_BYTES_PER_VALUE = 50
_MIN_CURSOR_ROWS, _MAX_CURSOR_ROWS = 16, 20_000
_ARRAY_BATCH_BYTES = 2**27

type _Rows = list[tuple[bytes, ...]]


class FieldType(Enum):
    """How a field's values are encoded. The value is the numpy dtype of the bytes that arrive."""

    BYTE = "u1"
    INTEGER = ">i8"
    FLOAT = ">f8"
    TEXT = "B"
    """UTF-8, with a zero byte after each value."""
    TIMESTAMP = ">q"
    """A timestamptz, as microseconds since the year 2000."""
    BYTES = "uint8"
    """A bytea of any length. The values are concatenated, so each must state its own length."""


class Field(NamedTuple):
    """An output column. NULL arrives as 0 or as an empty string."""

    name: str
    field_type: FieldType
    expression: Template

    def build_encoding_sql(self) -> Template:
        """Return the expression as bytea."""
        match self.field_type:
            case FieldType.BYTE:
                return t'charsend(({self.expression:q})::"char")'
            case FieldType.INTEGER:
                return t"int8send(coalesce({self.expression:q}, 0))"
            case FieldType.FLOAT:
                return t"float8send(coalesce({self.expression:q}, 0))"
            case FieldType.TEXT:
                return t"textsend(coalesce({self.expression:q}, ''))"
            case FieldType.TIMESTAMP:
                return t"timestamptz_send(coalesce({self.expression:q}, '2000-01-01 00:00+00'))"
            case FieldType.BYTES:
                return t"coalesce({self.expression:q}, '')"


@dataclass(frozen=True)
class FetchQuery:
    """The fields to compute from each row of `query`."""

    fields: Sequence[Field]
    query: Template
    limited_query: Template | None = None
    """The same query limited to `row_limit` rows, if it is expected to return fewer."""
    row_limit: int = 0


def make_float_field(name: str, expression: Template) -> Field:
    """Return a float field in which NULL arrives as NaN."""
    return Field(name, FieldType.FLOAT, t"coalesce({expression:q}, 'NaN')")


def fetch_batches(connection: Connection, fetch_query: FetchQuery, batch_bytes: int) -> Generator[Sequence[bytes]]:
    """Yield batches of about `batch_bytes` at most, each with one byte string per field.

    Aggregating the result into one row is several times faster than a cursor, but cannot be split. It is tried under
    the row limit, and a result that exceeds the limit or `batch_bytes` is read again row by row. The caller applies
    `SERIAL_PLAN_SETTINGS`.
    """
    batch = _fetch_aggregated_batch(connection, fetch_query, batch_bytes)
    if batch is not None:
        yield batch
        return
    fields = fetch_query.fields
    values = join_templates(", ", (field.build_encoding_sql() for field in fields))
    query = t"SELECT {values:q} FROM ({fetch_query.query:q}) AS fetched_rows"
    is_unbounded = any(field.field_type is FieldType.BYTES for field in fields)
    fetch_row_batches = _stream_row_batches if is_unbounded else _fetch_cursor_batches
    with closing(fetch_row_batches(connection, query, fields, batch_bytes)) as row_batches:
        for rows in row_batches:
            yield [
                b"\0".join((*column, b"")) if field.field_type is FieldType.TEXT else b"".join(column)
                for column, field in zip(zip(*rows, strict=True), fields, strict=True)
            ]


def fetch_arrays(connection: Connection, query: Template, fields: Sequence[Field], max_rows: int) -> list[Array]:
    """Return one array per field for a query of at most `max_rows` rows. A text field becomes an array of str."""
    with override_settings(connection, SERIAL_PLAN_SETTINGS):
        batches = list(fetch_batches(connection, FetchQuery(fields, query, query, max_rows + 1), _ARRAY_BATCH_BYTES))
    return [
        _decode_column(b"".join(batch[index] for batch in batches), field.field_type)
        for index, field in enumerate(fields)
    ]


def _decode_column(data: bytes, field_type: FieldType) -> Array:
    if field_type is FieldType.TEXT:
        return np.array(data.decode().split("\0")[:-1], object)
    dtype = np.dtype(field_type.value)
    return np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))


def _fetch_aggregated_batch(
    connection: Connection, fetch_query: FetchQuery, batch_bytes: int
) -> Sequence[bytes] | None:
    if fetch_query.limited_query is None:
        return None
    aggregates = [
        t"string_agg({field.build_encoding_sql():q}, decode('00', 'hex')) || decode('00', 'hex')"
        if field.field_type is FieldType.TEXT
        else t"string_agg({field.build_encoding_sql():q}, NULL)"
        for field in fetch_query.fields
    ]
    byte_count = join_templates(" + ", (t"coalesce(length({aggregate:q})::int8, 0)" for aggregate in aggregates))
    query = t"""
    SELECT {join_templates(", ", aggregates):q}
    FROM ({fetch_query.limited_query:q}) AS fetched_rows
    HAVING count(*) < {fetch_query.row_limit:l} AND {byte_count:q} <= {batch_bytes:l}
    """
    row = connection.execute(query, binary=True).fetchone()
    return None if row is None else [column or b"" for column in row]


def _fetch_cursor_batches(
    connection: Connection, query: Template, fields: Sequence[Field], batch_bytes: int
) -> Generator[_Rows]:
    """Fetch as many rows at a time as fit `batch_bytes` if every text has the maximum length."""
    text_count = sum(field.field_type is FieldType.TEXT for field in fields)
    row_bytes = len(fields) * _PYTHON_BYTES_PER_VALUE + text_count * MAX_TEXT_BYTES
    batch_rows = min(max(_MIN_CURSOR_ROWS, batch_bytes // row_bytes), _MAX_CURSOR_ROWS)
    with connection.cursor("pgoptics", binary=True) as cursor:
        cursor.execute(query)
        while rows := cursor.fetchmany(batch_rows):
            yield rows


def _stream_row_batches(
    connection: Connection, query: Template, fields: Sequence[Field], batch_bytes: int
) -> Generator[_Rows]:
    """Receive one row at a time, and end a batch at `batch_bytes`. This is slower, but suits rows of any size."""
    rows: _Rows = []
    byte_count = 0
    stream = cast(Generator[tuple[bytes, ...]], connection.cursor(binary=True).stream(query))
    with closing(stream):
        for row in stream:
            rows.append(row)
            byte_count += sum(map(len, row), len(fields) * _PYTHON_BYTES_PER_VALUE)
            if byte_count >= batch_bytes:
                yield rows
                rows, byte_count = [], 0
    if rows:
        yield rows
