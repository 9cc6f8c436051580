"""The matplotlib settings that the reachability plot and the map share."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from pgoptics.visualization.style import MUTED_TEXT_COLOUR

LITERAL_TEXT: Mapping[str, Any] = frozendict(parse_math=False, usetex=False)
"""Text properties for users' names, which must not be parsed as formulas."""


def apply_axes_style(ax: Axes) -> None:
    """Hide the spines, mute the ticks, and put the grid below the data."""
    ax.tick_params(colors=MUTED_TEXT_COLOUR, labelsize=9, length=3)
    ax.set_axisbelow(True)
    for spine in ax.spines.values():
        spine.set_visible(False)
