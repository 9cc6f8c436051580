"""The kernels' input.

Arrays are in one of these orders:

- Input order: as the caller supplied the points.
- Tree order: by group, then by kd-tree leaf. Coincident points form a *site*, and are adjacent and sorted by key.
- Key order: sorted by key.
- Cluster order: by position in the OPTICS ordering.
"""

from typing import NamedTuple

import numpy as np

from pgoptics.kernels.primitives.simd import LANE_COUNT
from pgoptics.runtime.allocator import Array, ArrayAllocator

EMPTY_ATTRIBUTE: Array = np.zeros(0, np.int64)
"""The value of an absent attribute. Unlike None, it needs no second specialization of each kernel."""
NO_TIME_SCALE = (0.0, 0.0)


class PointAttributes(NamedTuple):
    """The values that accompany each point. Each field is int64 (points,), or empty if the points lack it."""

    keys: Array
    """The integer key, or the rank of the text key."""
    weights: Array = EMPTY_ATTRIBUTE
    """The number of coincident points that the point represents."""
    groups: Array = EMPTY_ATTRIBUTE
    """The rank of the group's text."""
    key_offsets: Array = EMPTY_ATTRIBUTE
    """The offset of the text key in its string buffer."""
    group_offsets: Array = EMPTY_ATTRIBUTE
    """The offset of the group's text in its string buffer."""


class Points(NamedTuple):
    """Points in input order, until `build_tree` permutes them to tree order in place."""

    coordinates: Array
    """float64 (axes, points + LANE_COUNT). The padding keeps a SIMD load at the last point in bounds."""
    attributes: PointAttributes
    is_halo: Array
    """int64 (points,): 1 if another tile owns the point. Empty if there is no halo."""
    attribute_matrix: Array
    """int64 (rows, points + LANE_COUNT): `attributes`, `is_halo` and the payload, which are views of its rows."""
    time_scale: tuple[float, float]
    """If the last axis is time, a distance and the duration that equals it; otherwise `NO_TIME_SCALE`.

    Scaling the times themselves would round them, and so break the ties between equal intervals.
    """

    @property
    def size(self) -> int:
        """The number of points."""
        return self.coordinates.shape[1] - LANE_COUNT

    def get_payload(self, word_count: int) -> Array:
        """Return int64 (words, points): values of the caller's, which the kernels permute but do not read."""
        return self.attribute_matrix[len(self.attribute_matrix) - word_count :, : self.size]


def allocate_points(
    point_count: int,
    axis_count: int,
    allocator: ArrayAllocator,
    *,
    has_text_keys: bool = False,
    has_weights: bool = False,
    has_groups: bool = False,
    has_halo: bool = False,
    payload_word_count: int = 0,
    time_scale: tuple[float, float] = NO_TIME_SCALE,
) -> Points:
    """Allocate zeroed points, with storage for only the requested attributes."""
    optional_row_count = sum([has_weights, has_groups, has_text_keys, has_groups, has_halo])  # a flag for each take_row
    coordinates = allocator.allocate_zeros((axis_count, point_count + LANE_COUNT), np.float64)
    matrix = allocator.allocate_zeros((1 + optional_row_count + payload_word_count, point_count + LANE_COUNT), np.int64)
    unused_rows = iter(matrix[:, :point_count])

    def take_row(is_present: bool) -> Array:
        return next(unused_rows) if is_present else EMPTY_ATTRIBUTE

    attributes = PointAttributes(
        keys=next(unused_rows),
        weights=take_row(has_weights),
        groups=take_row(has_groups),
        key_offsets=take_row(has_text_keys),
        group_offsets=take_row(has_groups),
    )
    scale_distance, scale_duration = time_scale
    return Points(coordinates, attributes, take_row(has_halo), matrix, (float(scale_distance), float(scale_duration)))
