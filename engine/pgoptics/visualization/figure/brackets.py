"""Laying out a cluster hierarchy as rows of brackets under the reachability plot."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pgoptics.visualization.data.labels import NOISE, ClusterInterval
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import ReachabilityBins

MAX_ROWS = 7
_MIN_WIDTH_FRACTION = 1 / 400  # of the plot's width
_MIN_WIDTH_RATIOS = (1, 1.05, 1.2, 1.5, 2, 3, 5, math.inf)


class Bracket(NamedTuple):
    """A bracket under the positions from `start` up to `stop`."""

    label: int
    start: int
    stop: int
    row: int = 0
    """One more than the greatest row of the brackets that it contains. Row 0 is nearest the plot."""

    @property
    def width(self) -> int:
        """The number of positions."""
        return self.stop - self.start


def arrange_brackets(
    intervals: Sequence[ClusterInterval], bins: ReachabilityBins, columns: PositionRange
) -> list[Bracket]:
    """Return brackets for the intervals that are wide enough to see, in at most `MAX_ROWS` rows.

    If more rows are needed, parents are omitted in ascending order of the ratio of their width to their widest child's.
    """
    peaks = np.where(bins.undefined_counts > 0, np.inf, bins.maximum)
    boundaries = columns.block_boundaries
    starts = np.array([interval.start for interval in intervals])
    levels = np.array([interval.boundary_reachability for interval in intervals])
    brackets = []
    for interval in intervals:
        stop = interval.stop
        if stop is None:
            next_column = (interval.start - columns.start) // columns.block_size + 1
            # A column's peak cannot show that a valley ends in its first column, but the start of a later valley can.
            is_later_in_column = (interval.start < starts) & (starts < boundaries[next_column])
            if (levels[is_later_in_column] >= interval.boundary_reachability).any():
                continue
            is_boundary = np.append(peaks[next_column:] >= interval.boundary_reachability, True)
            stop = int(boundaries[next_column + is_boundary.argmax()])
        if stop - interval.start >= columns.point_count * _MIN_WIDTH_FRACTION:
            brackets.append(Bracket(interval.label, interval.start, stop))
    brackets.sort(key=lambda bracket: (bracket.stop, -bracket.start))  # postorder
    for min_width_ratio in _MIN_WIDTH_RATIOS:
        stacked_brackets = _assign_rows(brackets, min_width_ratio)
        if all(bracket.row < MAX_ROWS for bracket in stacked_brackets):
            break
    return stacked_brackets


def _assign_rows(brackets: Sequence[Bracket], min_width_ratio: float) -> list[Bracket]:
    """Stack postordered brackets. Omit unlabelled parents narrower than `min_width_ratio` times their widest child."""
    stacked_brackets: list[Bracket] = []
    roots: list[Bracket] = []
    for bracket in brackets:
        first_child_index = len(roots)
        while first_child_index and roots[first_child_index - 1].start >= bracket.start:
            first_child_index -= 1
        children = roots[first_child_index:]
        max_child_width = max((child.width for child in children), default=0)
        if bracket.label != NOISE or not children or bracket.width >= min_width_ratio * max_child_width:
            stacked_bracket = bracket._replace(row=max((child.row + 1 for child in children), default=0))
            stacked_brackets.append(stacked_bracket)
            roots[first_child_index:] = [stacked_bracket]
    return stacked_brackets
