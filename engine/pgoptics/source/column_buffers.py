"""Fetching source rows into one array per column, under the memory budget."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from string.templatelib import Template

import numpy as np

from pgoptics.db.columnar_fetch import FetchQuery, Field, FieldType, fetch_batches
from pgoptics.db.connection import Connection
from pgoptics.runtime.allocator import Array, ArrayAllocator, ArrayBuilder
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.query import IS_USABLE, RowStatus, Source, StatusCounts

EXPECTED_TEXT_BYTES = 24
"""The capacity that a string buffer initially reserves per value."""

STATUS_FIELD = Field(SourceColumns.STATUS, FieldType.BYTE, t"{SourceColumns.STATUS:i}")

_VARIABLE_TYPES = (FieldType.TEXT, FieldType.BYTES)


def list_row_fields(source: Source) -> list[Field]:
    """Return the fields that an ordering reads of each row. Each is named by its alias."""

    def make_guarded_field(alias: str, field_type: FieldType, value: Template) -> Field:
        # An unusable row's text can be too long for a batch, and its weight can be out of range for the cast.
        return Field(alias, field_type, t"CASE WHEN {IS_USABLE:q} THEN {value:q} END")

    fields = [STATUS_FIELD]
    if source.has_integer_key:
        fields.append(Field(SourceColumns.KEY, FieldType.INTEGER, t"{SourceColumns.KEY:i}"))
    else:
        fields.append(make_guarded_field(SourceColumns.KEY, FieldType.TEXT, t"{SourceColumns.KEY:i}"))
    fields.extend(Field(alias, FieldType.FLOAT, t"{alias:i}") for alias in source.axis_aliases)
    if source.time is not None:  # unscaled: the kernels scale each difference, which keeps equal intervals tied
        fields[-1] = fields[-1]._replace(expression=t"{SourceColumns.TIME:i}")
        if source.time.is_timestamp:  # float64 does not hold the microseconds of every timestamp
            fields.append(Field(SourceColumns.TIMESTAMP, FieldType.TIMESTAMP, t"{SourceColumns.TIMESTAMP:i}"))
    if source.has_ewkb:
        # After its column count and type oid, a record holds a length and the EWKB, which is thus computed only once.
        prefixed_ewkb = t"substr(record_send(ROW({SourceColumns.GEOMETRY:i}::geometry)), 9)"
        fields.append(make_guarded_field(SourceColumns.GEOMETRY, FieldType.BYTES, prefixed_ewkb))
    if source.weight_column is not None:
        fields.append(make_guarded_field(SourceColumns.WEIGHT, FieldType.INTEGER, t"{SourceColumns.WEIGHT:i}::int8"))
    if source.group_column is not None:
        fields.append(make_guarded_field(SourceColumns.GROUP_TEXT, FieldType.TEXT, t"{SourceColumns.GROUP_TEXT:i}"))
    return fields


def build_row_fetch(source: Source, condition: Template, *, expected_row_count: float, row_limit: int) -> FetchQuery:
    """Return the fetch of the rows that satisfy `condition`, as one batch if fewer than `row_limit` are expected."""
    # No row limit bounds the size of lines and polygons, and the server fails if an aggregate exceeds 1 GB.
    has_non_points = source.geometry is not None and source.geometry.has_non_points
    is_one_batch = expected_row_count < row_limit and not has_non_points
    limited_query = source.build_validated_query(condition, row_limit) if is_one_batch else None
    return FetchQuery(list_row_fields(source), source.build_validated_query(condition), limited_query, row_limit)


class ColumnBuffers:
    """One growing array per field, which several threads can fetch into.

    If the fields include `STATUS_FIELD`, a row that is not usable is counted and dropped, or fails the fetch.
    `stored_reserved_fraction` is the allocator's `reserved_fraction` for the values that only the writer reads.
    """

    def __init__(
        self,
        source: Source,
        fields: Sequence[Field],
        allocator: ArrayAllocator,
        expected_row_count: float = 0,
        *,
        stored_reserved_fraction: float = 0.0,
    ) -> None:
        self.stored_reserved_fraction = stored_reserved_fraction
        self.status_counts: StatusCounts = Counter()
        self._source = source
        self._fields = fields
        self._field_types = {field.name: field.field_type for field in fields}
        self._builders = {
            field.name: self._make_array_builder(field.field_type, allocator, expected_row_count)
            for field in fields
            if field is not STATUS_FIELD
        }
        self._lock = threading.Lock()

    @property
    def row_count(self) -> int:
        """The number of rows in the buffers."""
        return self.status_counts[RowStatus.USABLE]

    def fetch_rows(
        self, connection: Connection, fetch_query: FetchQuery, batch_bytes: int, cancellation: CancellationToken
    ) -> None:
        """Append the rows of `fetch_query`, which must have the fields of these buffers."""
        # An unfinished stream holds the connection's lock, so it must not wait for the garbage collector.
        with closing(fetch_batches(connection, fetch_query, batch_bytes)) as batches:
            for batch in batches:
                cancellation.raise_if_cancelled()
                self._append_batch(batch)

    def pop_column(self, name: str) -> Array:
        """Remove a column and return it, so that its memory is freed as soon as the caller has copied it."""
        return self._builders.pop(name).build_array()

    def _append_batch(self, batch: Sequence[bytes]) -> None:
        columns = {
            field.name: np.frombuffer(data, field.field_type.value)
            for field, data in zip(self._fields, batch, strict=True)
        }
        statuses = columns.pop(STATUS_FIELD.name, None)
        if statuses is None or not statuses.any():
            status_counts = Counter({RowStatus.USABLE: self._count_rows(columns)})
        else:
            status_counts = Counter({status: int(np.count_nonzero(statuses == status.value)) for status in RowStatus})
            self._source.raise_if_fatal(status_counts)
            is_usable = statuses == RowStatus.USABLE.value
            for name, values in columns.items():
                columns[name] = _filter_values(values, self._field_types[name], is_usable)
        with self._lock:
            for name, values in columns.items():
                self._builders[name].append_values(values)
            self.status_counts += status_counts

    def _count_rows(self, columns: Mapping[str, Array]) -> int:
        return next(len(values) for name, values in columns.items() if self._field_types[name] not in _VARIABLE_TYPES)

    def _make_array_builder(
        self, field_type: FieldType, allocator: ArrayAllocator, expected_row_count: float
    ) -> ArrayBuilder:
        if field_type is FieldType.TEXT:
            return ArrayBuilder(allocator, np.uint8, EXPECTED_TEXT_BYTES * expected_row_count)
        if field_type is FieldType.BYTES:
            expected_bytes = self._source.ewkb_bytes * expected_row_count
            return ArrayBuilder(allocator, np.uint8, expected_bytes, reserved_fraction=self.stored_reserved_fraction)
        return ArrayBuilder(allocator, np.dtype(field_type.value).newbyteorder("="), expected_row_count)


def _filter_values(values: Array, field_type: FieldType, is_usable: Array) -> Array:
    """Remove the values of unusable rows. The query leaves their texts and bytes empty."""
    if field_type is FieldType.BYTES:
        return values
    if field_type is FieldType.TEXT:
        terminator_offsets = np.flatnonzero(values == 0)
        return np.delete(values, terminator_offsets[~is_usable])
    return values[is_usable]
