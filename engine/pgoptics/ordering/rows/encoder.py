"""The columns of `optics.ordering`, as COPY data. Importing this module loads numba."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.copy_encoder import LENGTH_BYTES, NULLABLE_INDEX, NUMBER, POINT, PREFIXED_BYTES, TEXT, encode_rows
from pgoptics.kernels.primitives.string_arrays import decode_string
from pgoptics.kernels.traversal.traverse import DISTANCE_FIELDS, ClusterOrdering, fill_border_positions
from pgoptics.ordering.graph_construction import GraphResult
from pgoptics.runtime.allocator import Array
from pgoptics.source.query import Source

_BLOCK_BYTES = 2**17  # about the size of a socket buffer, so the server has work while the next block is encoded
_BATCH_ROWS = 2**12

_TIMESTAMP_DTYPE = np.dtype("timedelta64[us]")  # since the year 2000
_JULIAN_DAY_OF_2000 = 2451545
_TEXT_ESCAPES = str.maketrans({"\\": r"\\", "\t": r"\t", "\n": r"\n", "\r": r"\r"})


class _Column(NamedTuple):
    """The values of one column for a range of positions."""

    name: str
    encoding: int
    """One of the encodings in `copy_encoder`."""
    values: Array
    """Integers, float64 or `_TIMESTAMP_DTYPE`, in cluster order: (rows,), or (2, rows) for points."""


@dataclass(frozen=True)
class RowEncoder:
    """Encodes any range of an ordering, on any thread."""

    source: Source
    graph_result: GraphResult
    ordering: ClusterOrdering

    @property
    def is_binary(self) -> bool:
        """Whether the data is in COPY's binary format, as opposed to its slower text format.

        A table can hold a line of one point or a ring of three, but PostGIS accepts them only as hexadecimal text.
        """
        return self.source.geometry is None or not self.source.geometry.has_non_points

    def list_column_names(self) -> list[str]:
        """Return the columns of the COPY data, in order. The other columns take their defaults."""
        return [column.name for column in self._gather_columns(0, 0)]

    def encode_blocks(self, positions: range, on_progress: Callable[[int], None]) -> Iterator[memoryview]:
        """Yield the rows at `positions`, in blocks of bounded size. Each block may be overwritten by the next."""
        encode_batch = self._encode_binary if self.is_binary else self._encode_text
        for start in positions[::_BATCH_ROWS]:
            stop = min(start + _BATCH_ROWS, positions.stop)
            for data in encode_batch(self._gather_columns(start, stop)):
                for offset in range(0, len(data), _BLOCK_BYTES):
                    yield data[offset : offset + _BLOCK_BYTES]
            on_progress(stop - start)

    def _gather_columns(self, start: int, stop: int) -> list[_Column]:
        source, row_graph = self.source, self.graph_result.row_graph
        attributes = row_graph.graph.attributes
        rows = self.ordering.rows[start:stop]
        nodes = rows["node"]
        border_positions = np.zeros(len(rows), np.int32)
        fill_border_positions(self.ordering, start, border_positions)
        columns = [
            _Column("position", NUMBER, np.arange(start, stop)),
            _Column("predecessor", NULLABLE_INDEX, rows["predecessor"]),
            _Column("border_position", NULLABLE_INDEX, border_positions),
        ]
        for field in DISTANCE_FIELDS:
            distances = rows[field].copy()
            self.graph_result.edge_metric.convert_from_kernel_distances(distances)
            columns.append(_Column(field, NUMBER, distances))
        if source.has_integer_key:
            columns.append(_Column("point_id", NUMBER, rows["key"]))
        else:
            columns.append(_Column("point_key", TEXT, attributes.key_offsets[nodes]))
        if source.weight_column is not None:
            columns.append(_Column("weight", NUMBER, attributes.weights[nodes]))

        stored_words = row_graph.stored_values.words.take(nodes, axis=0).T
        if source.time is not None:
            name, dtype = ("time_at", _TIMESTAMP_DTYPE) if source.time.is_timestamp else ("time_value", np.float64)
            columns.append(_Column(name, NUMBER, stored_words[-1].view(dtype)))
        if source.has_ewkb:
            columns.append(_Column("geom", PREFIXED_BYTES, stored_words[0]))
        else:
            columns.append(_Column("geom", POINT, stored_words[:2]))
        return columns

    def _encode_binary(self, columns: Sequence[_Column]) -> Iterator[memoryview]:
        row_graph, geometry = self.graph_result.row_graph, self.source.geometry
        buffers = row_graph.strings.keys, row_graph.stored_values.geometry_buffer
        srid = 0 if geometry is None else geometry.profile.srid
        encodings = np.array([column.encoding for column in columns])
        words = np.ascontiguousarray(np.vstack([_convert_to_words(column.values) for column in columns]))
        output = np.empty(_BLOCK_BYTES, np.uint8)
        row = 0
        while row < words.shape[1]:
            row, byte_count = encode_rows(encodings, words, row, *buffers, srid, output)
            if byte_count:
                yield output[:byte_count].data
            else:  # one row is longer than the output
                output = np.empty(2 * len(output), np.uint8)

    def _encode_text(self, columns: Sequence[_Column]) -> Iterator[memoryview]:
        output = bytearray()
        for fields in zip(*map(self._format_values, columns), strict=True):
            output += ("\t".join(fields) + "\n").encode()
            if len(output) >= _BLOCK_BYTES:
                yield memoryview(output)
                output = bytearray()
        yield memoryview(output)

    def _format_values(self, column: _Column) -> Iterator[str]:
        row_graph = self.graph_result.row_graph
        if column.values.dtype == _TIMESTAMP_DTYPE:
            return map(_format_timestamp, _convert_to_words(column.values).tolist())
        values = column.values.tolist()
        if column.encoding == NULLABLE_INDEX:
            return (r"\N" if index < 0 else str(index) for index in values)
        if column.encoding == TEXT:
            return (decode_string(row_graph.strings.keys, offset).translate(_TEXT_ESCAPES) for offset in values)
        if column.encoding == PREFIXED_BYTES:
            buffer = row_graph.stored_values.geometry_buffer.data
            return (_format_prefixed_bytes(buffer[offset:]) for offset in values)
        return map(repr, values)


def _convert_to_words(values: Array) -> Array:
    return values.view(np.int64) if values.itemsize == np.dtype(np.int64).itemsize else values.astype(np.int64)


def _format_timestamp(microseconds: int) -> str:
    """Write the date as a Julian day, because a `datetime` does not cover every year that PostgreSQL does."""
    seconds, microsecond = divmod(microseconds, 10**6)
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return f"J{_JULIAN_DAY_OF_2000 + days} {hour:02}:{minute:02}:{second:02}.{microsecond:06}+00"


def _format_prefixed_bytes(data: memoryview) -> str:
    return data[LENGTH_BYTES : LENGTH_BYTES + int.from_bytes(data[:LENGTH_BYTES])].hex()
