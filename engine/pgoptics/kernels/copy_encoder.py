"""Encoding rows in the binary format of PostgreSQL's COPY.

A row is an int16 field count and then the fields. A field is an int32 length and that many bytes. The caller describes
each field by an encoding and one int64 word per row, or two for a point, so a new column needs no change here.
"""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, unsigned
from pgoptics.kernels.primitives.intrinsics import write_big_endian
from pgoptics.kernels.primitives.string_arrays import measure_string_length
from pgoptics.runtime.allocator import Array

# The encodings, by the meaning of their words.
NUMBER = 0  # the bits of an int8, a float8 or a timestamp
NULLABLE_INDEX = 1  # an int8, or NULL if it is negative
TEXT = 2  # the offset of a zero-terminated string in `text_buffer`
POINT = 3  # two words: the bits of x and y
PREFIXED_BYTES = 4  # the offset of a complete field in `field_buffer`

LENGTH_BYTES = 4
"""The size of the length that starts a field."""

_ROW_HEADER_BYTES = 2
_NUMBER_BYTES = 8
_NULL_LENGTH = -1
_EWKB_BIG_ENDIAN = 0
_EWKB_POINT_WITH_SRID = 0x20000001
_EWKB_HEADER_BYTES = 9  # the byte order, the type and the SRID
_EWKB_POINT_BYTES = _EWKB_HEADER_BYTES + 2 * _NUMBER_BYTES
_MAX_FIXED_FIELD_BYTES = LENGTH_BYTES + _EWKB_POINT_BYTES


@compile_kernel
def encode_rows(
    encodings: Array, words: Array, start: int, text_buffer: Array, field_buffer: Array, srid: int, output: Array
) -> tuple[int, int]:
    """Encode the rows from `start` on, until uint8 `output` is full. Return the next row and the byte count.

    `encodings` is int64 (fields,), `words` is int64 (words per row, rows), and both buffers are uint8.
    """
    max_offset = len(output) - _ROW_HEADER_BYTES - len(encodings) * _MAX_FIXED_FIELD_BYTES
    offset = 0
    for row in range(start, words.shape[1]):
        row_offset = offset
        if offset > max_offset:
            return row, row_offset
        output[offset] = len(encodings) >> 8
        output[offset + 1] = len(encodings) & 0xFF
        offset += _ROW_HEADER_BYTES
        word_index = variable_bytes = 0
        for encoding in encodings:
            word = words[unsigned(word_index), unsigned(row)]
            word_index += 1
            if encoding == NUMBER or (encoding == NULLABLE_INDEX and word >= 0):
                offset = _write_length(output, offset, _NUMBER_BYTES)
                write_big_endian(output, offset, word)
                offset += _NUMBER_BYTES
            elif encoding == NULLABLE_INDEX:
                offset = _write_length(output, offset, _NULL_LENGTH)
            elif encoding == POINT:
                offset = _write_point(output, offset, srid, word, words[unsigned(word_index), unsigned(row)])
                word_index += 1
            else:
                is_text = encoding == TEXT
                length = measure_string_length(text_buffer, word) if is_text else _read_length(field_buffer, word)
                variable_bytes += length
                if row_offset + variable_bytes > max_offset:
                    return row, row_offset
                offset = _write_length(output, offset, length)
                if is_text:
                    _copy_bytes(text_buffer, word, length, output, offset)
                else:
                    _copy_bytes(field_buffer, word + LENGTH_BYTES, length, output, offset)
                offset += length
    return words.shape[1], offset


@compile_kernel
def find_field_offsets(field_buffer: Array, offsets: Array) -> None:
    """Fill int64 `offsets` with those of the consecutive fields in uint8 `field_buffer`, of which none is NULL."""
    offset = 0
    for index in range(len(offsets)):
        offsets[index] = offset
        offset += LENGTH_BYTES + _read_length(field_buffer, offset)


@compile_kernel
def count_degenerate_cores(rows: Array) -> tuple[int, int]:
    """Return how many of the ROW_DTYPE `rows` have a core distance of zero, and how many an undefined one."""
    zero_count = undefined_count = 0
    for row in rows:
        zero_count += row.core_distance == 0
        undefined_count += row.core_distance == np.inf
    return zero_count, undefined_count


@compile_inline
def _read_length(field_buffer: Array, offset: int) -> int:
    length = 0
    for index in range(LENGTH_BYTES):
        length = length << 8 | field_buffer[offset + index]
    return length


@compile_inline
def _write_length(output: Array, offset: int, length: int) -> int:
    """Write the length that starts a field, and return the next offset."""
    write_big_endian(output, offset, np.int32(length))
    return offset + LENGTH_BYTES


@compile_inline
def _write_point(output: Array, offset: int, srid: int, x_bits: int, y_bits: int) -> int:
    """Write a field that holds a two-dimensional point as EWKB, and return the next offset."""
    offset = _write_length(output, offset, _EWKB_POINT_BYTES)
    output[offset] = _EWKB_BIG_ENDIAN
    write_big_endian(output, offset + 1, np.int32(_EWKB_POINT_WITH_SRID))
    write_big_endian(output, offset + 5, np.int32(srid))
    write_big_endian(output, offset + _EWKB_HEADER_BYTES, x_bits)
    write_big_endian(output, offset + _EWKB_HEADER_BYTES + _NUMBER_BYTES, y_bits)
    return offset + _EWKB_POINT_BYTES


@compile_inline
def _copy_bytes(buffer: Array, start: int, length: int, output: Array, offset: int) -> None:
    for index in range(length):
        output[unsigned(offset + index)] = buffer[unsigned(start + index)]
