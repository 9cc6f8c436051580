"""Partitioning space into tiles, from a sample of the rows."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgoptics.metrics.base import SqlMetric
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.runtime.allocator import Array

UNBOUNDED_BOX = BoundingBox(-math.inf, -math.inf, math.inf, math.inf)

# A split is rejected if it exceeds both: the halo rows per owned row, and the growth in the rows that are read.
_MAX_HALO_FRACTION = 0.5
_MAX_READ_GROWTH = 1.1
_ELONGATION_PENALTY = 1.02


class Tile(NamedTuple):
    """A rectangle of the source's first two axes."""

    owned_box: BoundingBox
    """The tile owns west <= x < east and south <= y < north. The sides of outer tiles are infinite."""
    clipped_box: BoundingBox
    """`owned_box` clipped to the extent of the data."""
    expected_row_count: float
    """The number of rows that it is expected to read, including the halo."""


class _Region(NamedTuple):
    """A candidate tile, with the sample points that it would read. `sample` has shape (2, points)."""

    owned_box: BoundingBox
    clipped_box: BoundingBox
    sample: Array


type _Split = tuple[_Region, _Region]


def compute_halo_width(eps: float) -> float:
    """Return 2ε: one ε contains the neighbours of a tile's points, and the second makes their core distances exact."""
    return 2 * eps


def compute_box_mask(box: BoundingBox, coordinates: Array) -> Array:
    """Return which points are in the half-open `box`. Rows 0 and 1 of `coordinates` are x and y."""
    xs, ys = coordinates[:2]
    return (box.west <= xs) & (xs < box.east) & (box.south <= ys) & (ys < box.north)


@dataclass(frozen=True)
class TilePartitioner:
    """Splits a sample at quantiles until tiles reach `target_row_count`, or until halos would dominate."""

    metric: SqlMetric
    halo_width: float
    rows_per_sample_point: float
    target_row_count: float
    is_forced: bool
    """Whether to ignore halos, both in a tile's size and in the decision to split."""

    def partition_extent(self, extent: BoundingBox, sample: Array) -> list[Tile]:
        """Return tiles that cover the plane. `sample` has shape (2, points), and `extent` bounds all the rows."""
        return self._partition_region(_Region(UNBOUNDED_BOX, extent, sample))

    def _partition_region(self, region: _Region) -> list[Tile]:
        split = self._choose_split(region)
        if split is None:
            return [Tile(region.owned_box, region.clipped_box, region.sample.shape[1] * self.rows_per_sample_point)]
        return [tile for half in split for tile in self._partition_region(half)]

    def _choose_split(self, region: _Region) -> _Split | None:
        owned_sample = region.sample[:, compute_box_mask(region.owned_box, region.sample)]
        owned_count, read_count = owned_sample.shape[1], region.sample.shape[1]
        tiles_per_point = self.rows_per_sample_point / self.target_row_count
        tile_count = round(owned_count * tiles_per_point) if self.is_forced else math.ceil(read_count * tiles_per_point)
        if tile_count <= 1:
            return None
        splits = [
            self._split_region(region, axis, boundary)
            for axis in (0, 1)
            if (boundary := _find_boundary(owned_sample[axis], tile_count)) is not None
        ]
        if not splits:
            return None
        # Prefer the split with the squarer halves, unless the other has a clearly smaller halo.
        squarest = max(splits, key=lambda split: min(_compute_aspect_ratio(half.clipped_box) for half in split))
        best = min(splits, key=lambda split: _count_reads(split) * (1 if split is squarest else _ELONGATION_PENALTY))
        max_read_count = max((1 + _MAX_HALO_FRACTION) * owned_count, _MAX_READ_GROWTH * read_count)
        return best if self.is_forced or _count_reads(best) <= max_read_count else None

    def _split_region(self, region: _Region, axis: int, boundary: float) -> _Split:
        def clip_region(side: str) -> _Region:
            clipped_box = region.clipped_box._replace(**{side: boundary})
            windows = self.metric.get_search_windows(clipped_box, self.halo_width)
            is_read = np.any([compute_box_mask(window.bounds, region.sample) for window in windows], axis=0)
            return _Region(region.owned_box._replace(**{side: boundary}), clipped_box, region.sample[:, is_read])

        if axis == 0:
            return clip_region("east"), clip_region("west")
        return clip_region("north"), clip_region("south")


def _find_boundary(values: Array, tile_count: int) -> float | None:
    """Return the quantile below which half of `tile_count` tiles lie, or None if all `values` are equal."""
    sorted_values = np.sort(values)
    if not len(sorted_values) or sorted_values[0] == sorted_values[-1]:
        return None
    quantile_index = len(sorted_values) * (tile_count // 2) // tile_count
    min_index = int(sorted_values.searchsorted(sorted_values[0], "right"))  # so that the lower half is not empty
    return float(sorted_values[max(quantile_index, min_index)])


def _count_reads(split: _Split) -> int:
    return sum(half.sample.shape[1] for half in split)


def _compute_aspect_ratio(box: BoundingBox) -> float:
    """Return the ratio of the shorter side to the longer."""
    sides = (box.east - box.west, box.north - box.south)
    return min(sides) / (max(sides) or 1)
