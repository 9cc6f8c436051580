"""The radix sort and the string arrays."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pgoptics.kernels.primitives.radix_sort import sort_by_key
from pgoptics.kernels.primitives.string_arrays import decode_string, find_string_offsets, rank_strings
from pgoptics.runtime.allocator import ArrayAllocator


def pack_strings(strings):
    buffer = np.frombuffer(bytearray(b"".join(string + b"\0" for string in strings)), np.uint8)
    offsets = np.zeros(len(strings), np.int64)
    find_string_offsets(buffer, offsets)
    return buffer, offsets


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), max_size=150), st.sampled_from([1, 40]))
def test_sort_by_key_is_stable(values, repeat_count):
    keys = np.array(values * repeat_count, np.int64)
    order = np.arange(len(keys), dtype=np.int32)
    sort_by_key(keys.copy(), order, ArrayAllocator())
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))


@given(st.lists(st.tuples(st.sampled_from(["", "8 bytes.", "https://example.org/"]), st.text("aé€b", max_size=9))))
def test_rank_strings_uses_byte_order(parts):
    strings = [(prefix + suffix).encode() for prefix, suffix in parts * 3]
    buffer, offsets = pack_strings(strings)
    ranks = np.zeros(len(strings), np.int64)
    rank_strings(buffer, offsets, ranks, ArrayAllocator())
    assert ranks.tolist() == [sorted(set(strings)).index(string) for string in strings]


def test_decode_string_of_any_length():
    strings = ["", "é€", "x" * 64, "y" * 5000]
    buffer, offsets = pack_strings([string.encode() for string in strings])
    assert [decode_string(buffer, offset) for offset in offsets] == strings
