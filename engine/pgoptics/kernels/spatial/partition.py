"""Permuting points to tree order: by group, then by splitting the widest axis until a range fits in a leaf.

Splits are by value, so coincident points stay together. They end up adjacent and sorted by key, as one site. Every pass
reads and writes sequentially, which suits spooled arrays.

`coordinates`, `attribute_matrix`, `keys` and `groups` are the arrays of `Points`; the last two are views of the matrix.
`boundaries` is int32 (points + 1,), in tree order, and describes the boundary before each point.
"""

import numpy as np

from pgoptics.kernels.compilation.decorators import compile_inline, compile_kernel, signed, unsigned
from pgoptics.kernels.primitives.intrinsics import count_bits, find_lowest_bit
from pgoptics.kernels.primitives.simd import (
    LANE_COUNT,
    broadcast_scalar,
    compare_equal,
    compare_less_equal,
    load_lanes,
    make_lane_mask,
    reduce_maximum,
    reduce_minimum,
    select_lanes,
    take_maximum,
    take_minimum,
)
from pgoptics.kernels.spatial.points import Points
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.runtime.thread_pool import ThreadPool

# The values of `boundaries`. A value above NEW_GROUP is a split, and increases with its depth in the group's tree.
NEW_SITE = -1
SAME_SITE = 0
NEW_GROUP = 1

_NO_SPLIT = 0  # in place of a split index, which is never 0
_MAX_TASK_POINTS = 1 << 17  # a longer range is split once, and its halves become separate tasks
_MAX_STACK_DEPTH = 64
_BLOCK_SIZE = 64  # the bits in a mask
_MAX_PIVOT_ITERATIONS = 7
_MAX_PIVOT_SEARCH_POINTS = 160


def partition_points(points: Points, allocator: ArrayAllocator, pool: ThreadPool) -> Array:
    """Permute `points` to tree order, and return their `boundaries`."""
    boundaries = allocator.allocate_zeros(points.size + 1, np.int32)
    boundaries[0] = boundaries[-1] = NEW_GROUP
    arrays = (points.coordinates, points.attribute_matrix, points.attributes.keys, points.attributes.groups, boundaries)
    scale_distance, scale_duration = points.time_scale
    last_axis_scale = scale_distance / scale_duration if scale_duration else 1.0

    def partition_range(bounds: tuple[int, int]) -> list[tuple[int, int]]:
        start, stop = bounds
        split_once = stop - start > _MAX_TASK_POINTS
        stack = np.zeros((_MAX_STACK_DEPTH, 2), np.int64)
        split = _partition_range(*arrays, last_axis_scale, start, stop, split_once, stack)
        return [] if split == _NO_SPLIT else [(start, split), (split, stop)]

    ranges = [(0, points.size)] if points.size else []
    while ranges:
        ranges = [half for halves in pool.compute_tasks(partition_range, ranges) for half in halves]
    return boundaries


@compile_kernel
def _partition_range(
    coordinates: Array,
    attribute_matrix: Array,
    keys: Array,
    groups: Array,
    boundaries: Array,
    last_axis_scale: float,
    start: int,
    stop: int,
    split_once: bool,
    stack: Array,
) -> int:
    """Split a range once and return the split index, or split it down to leaves and return `_NO_SPLIT`."""
    stack_size = 0
    while True:
        split = _split_by_group(coordinates, attribute_matrix, groups, boundaries, start, stop)
        if split == _NO_SPLIT:
            split = _split_by_axis(coordinates, attribute_matrix, keys, boundaries, last_axis_scale, start, stop)
        if split_once:
            return split
        if split == _NO_SPLIT:
            if stack_size == 0:
                return _NO_SPLIT
            stack_size -= 1
            start, stop = stack[stack_size, 0], stack[stack_size, 1]
        elif split - start < stop - split:  # taking the smaller half first bounds the stack depth by log2(points)
            stack[stack_size, 0], stack[stack_size, 1] = split, stop
            stack_size += 1
            stop = split
        else:
            stack[stack_size, 0], stack[stack_size, 1] = start, split
            stack_size += 1
            start = split


@compile_inline
def _split_by_group(
    coordinates: Array, attribute_matrix: Array, groups: Array, boundaries: Array, start: int, stop: int
) -> int:
    """Split a range at the midpoint of its group ranks, unless it lies within one group."""
    if len(groups) == 0 or max(boundaries[start], boundaries[stop]) > NEW_GROUP:
        return _NO_SPLIT
    min_group = max_group = groups[start]
    for point in range(start, stop):
        min_group = min(min_group, groups[point])
        max_group = max(max_group, groups[point])
    if min_group == max_group:
        return _NO_SPLIT
    split = start
    for point in range(start, stop):
        if groups[point] <= (min_group + max_group) // 2:
            _swap_points(coordinates, attribute_matrix, point, split)
            split += 1
    boundaries[split] = NEW_GROUP
    return split


@compile_inline
def _split_by_axis(
    coordinates: Array,
    attribute_matrix: Array,
    keys: Array,
    boundaries: Array,
    last_axis_scale: float,
    start: int,
    stop: int,
) -> int:
    """Split a range along its widest axis. If it fits in a leaf or is one site, arrange its sites instead."""
    if stop - start <= LANE_COUNT:
        _gather_sites(coordinates, attribute_matrix, keys, boundaries, start, stop)
        return _NO_SPLIT
    widest_axis = 0
    max_width = -1.0
    lower = upper = 0.0
    for axis in range(len(coordinates)):
        axis_lower, axis_upper = compute_extent(coordinates[axis], start, stop)
        width = (axis_upper - axis_lower) * (last_axis_scale if axis == len(coordinates) - 1 else 1.0)
        if axis_upper > axis_lower and width > max_width:
            widest_axis = axis
            max_width = width
            lower, upper = axis_lower, axis_upper
    if lower == upper:
        _sort_site_by_key(attribute_matrix, keys, start, stop)
        return _NO_SPLIT
    pivot, split = _choose_pivot(coordinates[widest_axis], lower, upper, start, stop)
    _partition_by_pivot(coordinates, attribute_matrix, coordinates[widest_axis], pivot, start, split, stop)
    boundaries[split] = max(boundaries[start], boundaries[stop]) + 1
    return split


@compile_inline
def compute_extent(values: Array, start: int, stop: int) -> tuple[float, float]:
    """Return the minimum and the maximum of a non-empty range of padded float64 `values`."""
    minima = maxima = broadcast_scalar(values[start])
    while start + LANE_COUNT < stop:
        lanes = load_lanes(values, start)
        minima = take_minimum(minima, lanes)
        maxima = take_maximum(maxima, lanes)
        start += LANE_COUNT
    lanes = select_lanes(make_lane_mask(stop - start), load_lanes(values, start), values[start])
    return reduce_minimum(take_minimum(minima, lanes)), reduce_maximum(take_maximum(maxima, lanes))


@compile_inline
def _compare_block(values: Array, pivot: float, start: int, stop: int, xor_mask: int) -> int:
    """Return the mask of the values at most `pivot` in the block at `start`, or with `xor_mask` -1, those above it."""
    value_count = min(_BLOCK_SIZE, stop - start)
    mask = 0
    for offset in range(0, value_count, LANE_COUNT):
        mask |= compare_less_equal(load_lanes(values, start + offset), pivot) << offset
    return (mask ^ xor_mask) & ((2 << (value_count - 1)) - 1)  # `1 << 64` would be undefined


@compile_inline
def _choose_pivot(values: Array, lower: float, upper: float, start: int, stop: int) -> tuple[float, int]:
    """Return a pivot and its split index. The pivot starts at the midpoint of `lower` and `upper`.

    A search costs the same for a full leaf as for a nearly empty one. So in a short range the pivot is bisected until
    the halves need no more leaves than the whole range does.
    """
    size = stop - start
    target_count = 0
    for _ in range(_MAX_PIVOT_ITERATIONS if size <= _MAX_PIVOT_SEARCH_POINTS else 1):
        pivot = lower + (upper - lower) / 2
        pivot = pivot if pivot < upper else lower
        left_count = 0
        for block_start in range(start, stop, _BLOCK_SIZE):
            left_count += count_bits(_compare_block(values, pivot, block_start, stop, signed(0)))
        if -left_count % LANE_COUNT <= -size % LANE_COUNT:  # the unused lanes of the left half and of the range
            break
        if not target_count:
            target_count = min(max(round(left_count / LANE_COUNT), 1), (size - 1) // LANE_COUNT) * LANE_COUNT
        lower, upper = (pivot, upper) if left_count < target_count else (lower, pivot)
    return pivot, start + left_count


@compile_inline
def _partition_by_pivot(
    coordinates: Array, attribute_matrix: Array, values: Array, pivot: float, start: int, split: int, stop: int
) -> None:
    """Swap each point before `split` that is above `pivot` with a point after it that is not."""
    right_block = split - _BLOCK_SIZE
    right_misplaced = 0
    for left_block in range(start, split, _BLOCK_SIZE):
        left_misplaced = _compare_block(values, pivot, left_block, split, signed(-1))
        while left_misplaced:
            while not right_misplaced:
                right_block += _BLOCK_SIZE
                right_misplaced = _compare_block(values, pivot, right_block, stop, signed(0))
            left_point = left_block + find_lowest_bit(left_misplaced)
            right_point = right_block + find_lowest_bit(right_misplaced)
            _swap_points(coordinates, attribute_matrix, left_point, right_point)
            left_misplaced &= left_misplaced - 1
            right_misplaced &= right_misplaced - 1


@compile_inline
def _gather_sites(
    coordinates: Array, attribute_matrix: Array, keys: Array, boundaries: Array, start: int, stop: int
) -> None:
    """Make the coincident points of one leaf adjacent, and mark where each site starts."""
    site_start = start
    while site_start < stop:
        duplicate_mask = make_lane_mask(stop - site_start - 1)
        for axis in range(len(coordinates)):
            later_values = load_lanes(coordinates[axis], site_start + 1)
            duplicate_mask &= compare_equal(later_values, coordinates[axis, site_start])
        site_stop = site_start + 1
        if duplicate_mask:
            while duplicate_mask:
                _swap_points(coordinates, attribute_matrix, site_stop, site_start + 1 + find_lowest_bit(duplicate_mask))
                duplicate_mask &= duplicate_mask - 1
                site_stop += 1
            _sort_site_by_key(attribute_matrix, keys, site_start, site_stop)
        if site_start > start:
            boundaries[site_start] = NEW_SITE
        site_start = site_stop


@compile_inline
def _sort_site_by_key(attribute_matrix: Array, keys: Array, start: int, stop: int) -> None:
    """Sort by comb sort, which needs no scratch array, and whose passes are sequential even on millions of points."""
    gap = stop - start
    has_swapped = True
    while gap > 1 or has_swapped:
        gap = max(1, gap * 10 // 13)
        gap = 11 if gap in (9, 10) else gap
        has_swapped = False
        for point in range(start, stop - gap):
            if keys[point] > keys[point + gap]:
                _swap_columns(attribute_matrix, point, point + gap)
                has_swapped = True


@compile_inline
def _swap_points(coordinates: Array, attribute_matrix: Array, point: int, other_point: int) -> None:
    _swap_columns(coordinates, point, other_point)
    _swap_columns(attribute_matrix, point, other_point)


@compile_inline
def _swap_columns(matrix: Array, column: int, other_column: int) -> None:
    left, right = unsigned(column), unsigned(other_column)
    for row in range(len(matrix)):
        matrix[row, left], matrix[row, right] = matrix[row, right], matrix[row, left]
