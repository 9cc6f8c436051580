"""Rejecting points whose squared distance underflows, which would give distinct points a distance of 0."""

import numpy as np

from pgoptics.errors import InputError
from pgoptics.runtime.allocator import Array, ArrayAllocator

RESOLUTION = 2.0**-500
"""About 3e-151. The square of a distance that is 2,000 times smaller is subnormal."""

_MAX_AFFECTED_MAGNITUDE = RESOLUTION * 2.0**53  # from here on, adjacent floats are further apart than the resolution
_CHUNK_VALUES = 2**16
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def validate_resolution(coordinates: Array, allocator: ArrayAllocator, last_axis_scale: float = 1.0) -> None:
    """Raise `InputError` if distinct points share a cell of a grid whose spacing is `RESOLUTION`.

    `coordinates` is float64 with shape (axes, points). Distances multiply its last axis by `last_axis_scale`.
    """
    axis_count, point_count = coordinates.shape
    chunk_length = max(1, _CHUNK_VALUES // axis_count)
    chunks = [slice(start, start + chunk_length) for start in range(0, point_count, chunk_length)]
    cell_widths = np.full((axis_count, 1), RESOLUTION)
    cell_widths[-1] /= np.clip(last_axis_scale, 1e-300, 1e150)
    limits = cell_widths * (_MAX_AFFECTED_MAGNITUDE / RESOLUTION)

    def find_affected_values(values: Array) -> Array:
        return (-limits < values) & (values < limits) & (values != 0)

    if not any(find_affected_values(coordinates[:, chunk]).any() for chunk in chunks):
        return
    point_hashes = allocator.allocate_zeros(point_count, np.uint64)
    cell_hashes = allocator.allocate_zeros(point_count, np.uint64)
    for chunk in chunks:
        values = coordinates[:, chunk]
        is_affected = find_affected_values(values)
        cell_centers = np.rint(np.where(is_affected, values, 0) / cell_widths) * cell_widths
        point_hashes[chunk] = _hash_points(values)
        cell_hashes[chunk] = _hash_points(np.where(is_affected, cell_centers, values))
    if _count_distinct_values(cell_hashes) < _count_distinct_values(point_hashes):
        raise InputError(
            "distinct points must be at least 1e-150 apart, or their squared distance underflows, but some are closer",
            hint="scale the coordinates up, or round the smallest to 0",
        )


def _hash_points(coordinates: Array) -> Array:
    hashes = np.zeros(coordinates.shape[1], np.uint64)
    for axis_values in coordinates:
        hashes ^= (axis_values + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
        for _ in range(2):
            hashes ^= hashes >> 32
            hashes *= _HASH_MULTIPLIER
    return hashes


def _count_distinct_values(values: Array) -> int:
    """Sort the non-empty `values` in place, and count the distinct ones."""
    values.sort()
    starts = range(0, len(values), _CHUNK_VALUES)
    return 1 + sum(int(np.count_nonzero(np.diff(values[start : start + _CHUNK_VALUES + 1]))) for start in starts)
