"""Two coordinates at which to draw each row of a run on numeric columns. Importing this module loads numba."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgoptics.kernels.primitives.radix_sort import sort_by_key
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.source.coordinates.numeric_columns import NumericCoordinates
from pgoptics.source.query import Source

_DISPLAY_AXIS_COUNT = 2
_MAX_SAMPLE_VALUES = 2**18  # the sample and its decomposition are outside the memory budget
_CHUNK_LENGTH = 2**14


class DisplayProjection(NamedTuple):
    """An affine map from a run's axes to the plane."""

    axis_names: tuple[str, str]
    origin: Array
    """float64 (axes,)."""
    weights: Array
    """float64 (2, axes)."""


def fill_display_coordinates(
    source: Source, coordinates: Array, keys: Array, output: Array, allocator: ArrayAllocator
) -> tuple[str, str]:
    """Fill `output` with one or two axes as they are, or the first two principal components of more.

    `coordinates` is float64 (axes, rows) as fetched, `keys` is int64 (rows,), and the zeroed `output` is float64
    (2, rows). Returns the names of the two axes. A row's result does not depend on the order of the rows.
    """

    def read_axis(axis: int, rows: slice | Array) -> Array:
        values = coordinates[axis, rows]
        if source.time is not None and axis == source.axis_count - 1:
            return values / source.time.scale_duration * source.time.scale_distance
        return values

    axes = range(source.axis_count)
    chunks = [slice(start, start + _CHUNK_LENGTH) for start in range(0, len(keys), _CHUNK_LENGTH)]
    if len(axes) <= _DISPLAY_AXIS_COUNT:
        for chunk in chunks:
            for axis in axes:
                output[axis, chunk] = read_axis(axis, chunk)
        x_name, y_name, *_ = *_list_axis_names(source), ""
        return x_name, y_name

    sample_rows = _choose_sample_rows(keys, _MAX_SAMPLE_VALUES // len(axes), allocator)
    projection = _compute_principal_components([read_axis(axis, sample_rows) for axis in axes])
    # Not a matrix product, whose rounding depends on the row's index.
    for chunk in chunks:
        for axis in axes:
            output[:, chunk] += projection.weights[:, axis, None] * (read_axis(axis, chunk) - projection.origin[axis])
    return projection.axis_names


def _list_axis_names(source: Source) -> list[str]:
    is_standardized = isinstance(source.coordinates, NumericCoordinates) and source.coordinates.scales
    suffix = " (standardised)" if is_standardized else ""
    names = [column.name + suffix for column in source.coordinates.columns]
    if source.time is not None:
        names.append(f"{source.time.column.name} (as a distance)")
    return names


def _choose_sample_rows(keys: Array, max_sample_size: int, allocator: ArrayAllocator) -> Array:
    """Return the indexes of a seeded random sample of the rows, in key order."""
    row_count = len(keys)
    sorted_keys = allocator.allocate_zeros(row_count, np.int64)
    sorted_rows = allocator.allocate_zeros(row_count, np.int32)
    sorted_keys[:] = keys
    for start in range(0, row_count, _CHUNK_LENGTH):
        sorted_rows[start : start + _CHUNK_LENGTH] = np.arange(start, min(start + _CHUNK_LENGTH, row_count))
    sort_by_key(sorted_keys, sorted_rows, allocator)
    if row_count <= max_sample_size:
        return sorted_rows
    # One row from each of equal ranges of ranks. A fixed stride could coincide with a period of the data.
    boundaries = np.arange(max_sample_size + 1) * row_count // max_sample_size
    return sorted_rows[np.random.default_rng(0).integers(boundaries[:-1], boundaries[1:])]


def _compute_principal_components(sample_axes: Sequence[Array]) -> DisplayProjection:
    """Return the projection on the first two principal components of a sample, which has one array per axis."""
    sample = np.array(sample_axes)
    axis_count, sample_size = sample.shape
    means = sample.sum(axis=1) / max(sample_size, 1)
    deviations = np.zeros((axis_count, max(sample_size, _DISPLAY_AXIS_COUNT)))  # padded, to have two components
    deviations[:, :sample_size] = sample - means[:, None]
    deviations /= np.abs(deviations).max() or 1  # unscaled, their squares could overflow or underflow
    vectors, singular_values, _ = np.linalg.svd(deviations, full_matrices=False)
    weights = vectors.T[:_DISPLAY_AXIS_COUNT]
    for vector in weights:
        vector *= np.sign(vector[np.abs(vector).argmax()])  # a singular vector's sign is arbitrary
    variances = singular_values**2
    x_name, y_name = (
        f"principal component {index + 1} ({variances[index] / (variances.sum() or 1):.0%} of variance)"
        for index in range(_DISPLAY_AXIS_COUNT)
    )
    return DisplayProjection((x_name, y_name), means, weights)
