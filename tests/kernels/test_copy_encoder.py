"""The binary COPY encoding of rows."""

import math
import struct

import numpy as np

from pgoptics.kernels.copy_encoder import (
    NULLABLE_INDEX,
    NUMBER,
    POINT,
    PREFIXED_BYTES,
    TEXT,
    count_degenerate_cores,
    encode_rows,
    find_field_offsets,
)
from pgoptics.kernels.traversal.traverse import ROW_DTYPE


def pack_field(value):
    match value:
        case None:
            return struct.pack(">i", -1)
        case str():
            return struct.pack(">i", len(value.encode())) + value.encode()
        case bytes():
            return struct.pack(">i", len(value)) + value
        case int():
            return struct.pack(">iq", 8, value)
        case _:
            return struct.pack(">id", 8, value)


def pack_row(*values):
    return struct.pack(">h", len(values)) + b"".join(map(pack_field, values))


def make_buffer(data):
    return np.frombuffer(bytearray(data), np.uint8)


def convert_to_bits(*numbers):
    return np.array(numbers).view(np.int64)


def encode_words(encodings, words, *, start=0, output_bytes=500, texts=b"", fields=b""):
    output = np.zeros(output_bytes, np.uint8)
    row, byte_count = encode_rows(
        np.array(encodings), np.array(words), start, make_buffer(texts), make_buffer(fields), 27700, output
    )
    return row, output[:byte_count].tobytes()


def test_encode_rows_resumes_after_full_output():
    arguments = [NUMBER, NUMBER, NULLABLE_INDEX], [[70, -9], convert_to_bits(math.inf, 2.5), [-1, 0]]
    assert encode_words(*arguments, output_bytes=100) == (1, pack_row(70, math.inf, None))
    assert encode_words(*arguments, output_bytes=100, start=1) == (2, pack_row(-9, 2.5, 0))


def test_encode_rows_writes_point_as_ewkb():
    ewkb = struct.pack(">BIIdd", 0, 0x20000001, 27700, -0.0, 1.5)
    assert encode_words([POINT, NUMBER], [convert_to_bits(-0.0), convert_to_bits(1.5), [4]]) == (1, pack_row(ewkb, 4))


def test_encode_rows_omits_row_whose_variable_fields_do_not_fit():
    long_value = bytes(range(256)) + b"\0"
    buffers = {"texts": "a\0é€\0".encode(), "fields": pack_field(long_value) + pack_field(b"xy")}
    offsets = np.zeros(2, np.int64)
    find_field_offsets(make_buffer(buffers["fields"]), offsets)
    arguments = [TEXT, PREFIXED_BYTES], [[2, 0], offsets[::-1]]
    rows = [pack_row("é€", b"xy"), pack_row("a", long_value)]
    assert encode_words(*arguments, **buffers) == (2, b"".join(rows))
    assert encode_words(*arguments, output_bytes=270, **buffers) == (1, rows[0])
    assert encode_words(*arguments, output_bytes=260, start=1, **buffers) == (1, b"")


def test_count_degenerate_cores():
    rows = np.zeros(3, ROW_DTYPE)
    rows["core_distance"][1:] = math.inf
    assert count_degenerate_cores(rows) == (1, 2)
