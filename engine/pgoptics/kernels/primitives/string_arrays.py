"""Text keys and group values, as NUL-terminated UTF-8 strings in one uint8 buffer.

`offsets` and `ranks` are int64 (strings,). A string is identified by the offset of its first byte.
"""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.primitives.radix_sort import allocate_histogram, sort_with_scratch
from pgoptics.runtime.allocator import Array, ArrayAllocator

_CHUNK_BYTES = 8
_FULLY_COMPARED = -1  # in place of a prefix length: the strings of the run have ended, so they are equal


@compile_kernel
def find_string_offsets(buffer: Array, offsets: Array) -> None:
    """Fill `offsets` with the offsets of the first `len(offsets)` strings."""
    offset = 0
    for index in range(len(offsets)):
        offsets[index] = offset
        offset += measure_string_length(buffer, offset) + 1


@compile_inline
def measure_string_length(buffer: Array, offset: int) -> int:
    """Return the length in bytes of the string at `offset`, without its terminator."""
    stop = unsigned(offset)
    while buffer[stop]:
        stop += unsigned(1)
    return signed(stop) - offset


def decode_string(buffer: Array, offset: int) -> str:
    """Return the string at `offset`."""
    search_length = 64
    while (length := buffer[offset : offset + search_length].tobytes().find(0)) < 0:
        search_length *= 8
    return buffer[offset : offset + length].tobytes().decode()


def rank_strings(buffer: Array, offsets: Array, ranks: Array, allocator: ArrayAllocator) -> None:
    """Fill `ranks` with the dense rank of each string in byte order, which is the C collation."""
    chunks, scratch_chunks = (allocator.allocate_zeros(len(offsets), np.int64) for _ in range(2))
    order, scratch_order, run_stops, prefix_lengths = (
        allocator.allocate_zeros(len(offsets), np.int32) for _ in range(4)
    )
    histogram = allocate_histogram()
    _compute_ranks(
        buffer, offsets, ranks, chunks, scratch_chunks, order, scratch_order, run_stops, prefix_lengths, histogram
    )


@compile_kernel
def _compute_ranks(
    buffer: Array,
    offsets: Array,
    ranks: Array,
    chunks: Array,
    scratch_chunks: Array,
    order: Array,
    scratch_order: Array,
    run_stops: Array,
    prefix_lengths: Array,
    histogram: Array,
) -> None:
    """Sort the permutation `order` by one chunk of each string at a time, most significant first.

    A run is a range of `order` whose strings have a common prefix. `run_stops` and `prefix_lengths` describe each run
    at the index where it starts.
    """
    for index in range(len(offsets)):
        order[index] = index
    start = rank = 0
    while start < len(offsets):
        stop = run_stops[start] or len(offsets)
        prefix_length = prefix_lengths[start]
        if prefix_length == _FULLY_COMPARED or stop - start == 1:
            for index in range(start, stop):
                ranks[order[index]] = rank
            start = stop
            rank += 1
            continue
        for index in range(start, stop):
            chunks[index] = _read_chunk(buffer, offsets[order[index]] + prefix_length)
        sort_with_scratch(chunks[start:stop], order[start:stop], scratch_chunks, scratch_order, histogram)
        run_start = start
        for index in range(start + 1, stop + 1):
            if index == stop or chunks[index] != chunks[run_start]:
                has_more_bytes = chunks[run_start] & 0xFF
                run_stops[run_start] = index
                prefix_lengths[run_start] = prefix_length + _CHUNK_BYTES if has_more_bytes else _FULLY_COMPARED
                run_start = index


@compile_inline
def _read_chunk(buffer: Array, offset: int) -> int:
    """Return eight bytes, zero-padded past the terminator, as an int64 that sorts in their byte order."""
    chunk = 0
    for _ in range(_CHUNK_BYTES):
        byte = buffer[offset]
        chunk = chunk << 8 | byte
        offset = offset + (byte != 0)
    return chunk ^ (-1 << 63)
