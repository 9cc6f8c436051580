"""The colours and the reachability scale that the figure and the explorer share."""

import math
from dataclasses import dataclass

import numpy as np

from pgoptics.visualization.data.reachability import ReachabilityBins
from pgoptics.visualization.formatting import choose_display_unit, format_number

# A cluster's colour is at its id modulo the length. Adjacent colours differ in hue and lightness, and none is grey.
PALETTE = (
    "#2a78c2", "#f08a24", "#1e9e77", "#d1394b", "#8460c4", "#d9b514",
    "#21b3cf", "#e86fb0", "#5f9422", "#9c5a2e", "#2f4b9b", "#a3297a",
)  # fmt: skip
NOISE_COLOUR = "#b4b9c0"
TEXT_COLOUR = "#23282f"
MUTED_TEXT_COLOUR = "#667080"
GRID_COLOUR = "#e8eaee"

UNDEFINED_BAND_START = 0.94
"""The fraction of the plot's height above which only undefined reachabilities are drawn."""
_MAX_DEFINED_FRACTION = 0.9
_MAX_LINEAR_RATIO = 25  # of the greatest distance to the 5th percentile
_MAX_DECADES = 9


@dataclass(frozen=True)
class ReachabilityScale:
    """Maps the distances from `bottom` to `max_distance` onto the plot's height, below the undefined band."""

    is_log: bool
    bottom: float
    max_distance: float

    @property
    def top(self) -> float:
        """The distance at the plot's upper edge."""
        return self.convert_to_distance(1)

    def convert_to_distance(self, height_fraction: float) -> float:
        """Return the distance at a fraction of the plot's height."""
        fraction = height_fraction / _MAX_DEFINED_FRACTION
        if self.is_log:
            return self.bottom * (self.max_distance / self.bottom) ** fraction
        return self.max_distance * fraction

    def format_axis_label(self, unit: str | None) -> str:
        """Return the axis label for distances in `unit`."""
        _, display_unit = choose_display_unit(unit, self.max_distance)
        unit_suffix = f" ({display_unit})" if display_unit else ""
        return f"reachability{unit_suffix}{', log scale' if self.is_log else ''}"

    def format_ticks(self, unit: str | None) -> dict[float, str]:
        """Return the label of each tick, by its distance in `unit`."""
        divisor, _ = choose_display_unit(unit, self.max_distance)
        candidates = self._list_log_ticks() if self.is_log else self._list_linear_ticks()
        ticks = (tick for tick in candidates if self.bottom <= tick <= self.max_distance * 1.02)
        return {tick: format_number(tick / divisor) for tick in ticks}

    def _list_log_ticks(self) -> list[float]:
        min_exponent, max_exponent = math.floor(math.log10(self.bottom)), math.ceil(math.log10(self.max_distance))
        mantissas = (1, 2, 5) if max_exponent - min_exponent <= 4 else (1,)
        exponents = range(min_exponent, max_exponent + 1)
        return [float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in mantissas]

    def _list_linear_ticks(self) -> list[float]:
        magnitude = 10.0 ** math.floor(math.log10(self.max_distance / 6))
        steps = (magnitude * mantissa for mantissa in (1, 2, 5, 10))
        step = next(step for step in steps if self.max_distance / step < 7)
        return [float(f"{step * index:.3g}") for index in range(8)]


def choose_scale(bins: ReachabilityBins, cut: float | None, *, is_log: bool | None = None) -> ReachabilityScale:
    """Fit a scale to `bins` and `cut`. By default it is logarithmic if a linear one would flatten the valleys."""
    distances = np.concatenate([bins.minimum, bins.maximum, [cut or 0]])
    distances = distances[(distances > 0) & np.isfinite(distances)]
    if not len(distances):
        return ReachabilityScale(is_log=False, bottom=0.0, max_distance=1.0)
    max_distance = float(distances.max())
    if is_log is None:
        is_log = bool(max_distance > _MAX_LINEAR_RATIO * np.percentile(distances, 5))
    if not is_log:
        return ReachabilityScale(is_log=False, bottom=0.0, max_distance=max_distance)
    min_distance = max(float(distances.min()), max_distance / 10**_MAX_DECADES)
    return ReachabilityScale(is_log=True, bottom=min_distance / 1.5, max_distance=max_distance)
