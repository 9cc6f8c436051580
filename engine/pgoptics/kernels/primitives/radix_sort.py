"""A stable LSD radix sort. Its passes are sequential, so it also suits spooled arrays."""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_kernel, unsigned
from pgoptics.runtime.allocator import Array, ArrayAllocator

_DIGIT_BITS = 11
_SMALL_DIGIT_BITS = 7  # for fewer keys than a full-size histogram has buckets
_MIN_RADIX_SORT_SIZE = 48  # shorter arrays use insertion sort


def allocate_histogram() -> Array:
    """Allocate the `histogram` argument of `sort_with_scratch`."""
    return np.zeros(1 << _DIGIT_BITS, np.int64)


def sort_by_key(keys: Array, values: Array, allocator: ArrayAllocator) -> None:
    """Sort int64 `keys` in place, and apply the same permutation to int32 `values`."""
    scratch_keys = allocator.allocate_zeros(len(keys), np.int64)
    scratch_values = allocator.allocate_zeros(len(keys), np.int32)
    sort_with_scratch(keys, values, scratch_keys, scratch_values, allocate_histogram())


@compile_kernel
def sort_with_scratch(keys: Array, values: Array, scratch_keys: Array, scratch_values: Array, histogram: Array) -> None:
    """Sort as `sort_by_key` does. Each scratch array has the dtype of its counterpart, and at least its length."""
    size = len(keys)
    if size < _MIN_RADIX_SORT_SIZE:
        for index in range(1, size):
            key, value = keys[index], values[index]
            target = index
            while target and keys[target - 1] > key:
                keys[target], values[target] = keys[target - 1], values[target - 1]
                target -= 1
            keys[target], values[target] = key, value
        return

    min_key = keys[0]
    is_sorted = True
    for index in range(1, size):
        min_key = min(min_key, keys[index])
        is_sorted &= keys[index - 1] <= keys[index]
    if is_sorted:
        return

    # Digits are taken from `key - min_key`. A digit that is 0 in every key needs no pass.
    varying_bits = unsigned(0)
    for index in range(size):
        varying_bits |= unsigned(keys[index] - min_key)
    digit_bits = _DIGIT_BITS if size >> _DIGIT_BITS else _SMALL_DIGIT_BITS
    digit_mask = unsigned((1 << digit_bits) - 1)
    is_swapped = False
    for shift in range(unsigned(0), unsigned(64), unsigned(digit_bits)):
        if not (varying_bits >> shift) & digit_mask:
            continue
        for digit in range(1 << digit_bits):
            histogram[digit] = 0
        for index in range(size):
            histogram[(unsigned(keys[index] - min_key) >> shift) & digit_mask] += 1
        prefix_sum = 0
        for digit in range(1 << digit_bits):
            histogram[digit], prefix_sum = prefix_sum, prefix_sum + histogram[digit]
        for index in range(size):
            bucket = (unsigned(keys[index] - min_key) >> shift) & digit_mask
            destination = unsigned(histogram[bucket])
            scratch_keys[destination], scratch_values[destination] = keys[index], values[index]
            histogram[bucket] += 1
        keys, scratch_keys = scratch_keys, keys
        values, scratch_values = scratch_values, values
        is_swapped = not is_swapped
    if is_swapped:  # the scratch names refer to the caller's arrays
        for index in range(size):
            scratch_keys[index], scratch_values[index] = keys[index], values[index]
