"""The reachability plot, and its footer of cluster colours and brackets."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba_array
from matplotlib.ticker import MaxNLocator

from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.labels import NOISE
from pgoptics.visualization.data.plot_data import PlotData
from pgoptics.visualization.data.position_range import GroupRange, PositionRange
from pgoptics.visualization.figure.axes_style import LITERAL_TEXT, apply_axes_style
from pgoptics.visualization.figure.brackets import Bracket
from pgoptics.visualization.formatting import truncate_text
from pgoptics.visualization.style import (
    GRID_COLOUR,
    MUTED_TEXT_COLOUR,
    NOISE_COLOUR,
    PALETTE,
    TEXT_COLOUR,
    UNDEFINED_BAND_START,
    ReachabilityScale,
    choose_scale,
)

_RGBA_PALETTE = to_rgba_array([*PALETTE, NOISE_COLOUR])
_PALE_TINT, _SOFT_TINT = 0.6, 0.22  # fractions of white
_MAX_SEPARATED_BARS = 80
_MAX_KEY_AXIS_CHARACTERS = 80
_CHARACTERS_PER_INCH = 13
_MIN_GROUP_LABEL_LENGTH = 4
_FOOTER_ROW_HEIGHT = 0.032  # as a fraction of the plot's height


def compute_footer_height(brackets: Sequence[Bracket]) -> float:
    """Return the height of the colour band and the brackets, as a fraction of the plot's height."""
    return _FOOTER_ROW_HEIGHT * (1.6 + max((bracket.row + 1.2 for bracket in brackets), default=0))


def draw_reachability_plot(ax: Axes, data: PlotData, brackets: Sequence[Bracket]) -> None:
    """Draw the plot on `ax`, and its footer on an inset Axes below it."""
    columns = data.columns
    cut = data.request.extraction.parameters["cut"]
    scale = choose_scale(data.bins, cut)
    labels = data.compute_column_labels()
    _draw_y_axis(ax, scale, data.request.record.unit, has_undefined=bool(data.bins.undefined_counts.any()))
    ax.set_xlim(columns.start - 0.5, columns.start + max(columns.point_count, 1) - 0.5)
    _draw_reachabilities(ax, data, scale, labels)
    if cut is not None and cut < np.inf:
        ax.axhline(max(cut, scale.bottom), color=TEXT_COLOUR, linewidth=1, linestyle=(0, (5, 3)), gid="cut")
    if not columns.point_count:
        ax.text(0.5, 0.5, "no points", transform=ax.transAxes, ha="center", color=MUTED_TEXT_COLOUR)
    for group in data.request.labelled_groups:
        _draw_group_label(ax, group, columns.point_count)

    footer_height = compute_footer_height(brackets)
    footer = ax.inset_axes((0, -footer_height, 1, footer_height), sharex=ax)
    apply_axes_style(footer)
    footer.grid(False)
    footer.set_yticks([])
    footer.set_ylim(footer_height / _FOOTER_ROW_HEIGHT, 0)
    # The band shows the colour of a cluster whose bars have zero height.
    _draw_bars(footer, columns, np.full(len(labels), 1.2), _compute_colours(labels), bottom=0.4, gid="band")
    if brackets:
        _draw_brackets(footer, brackets, columns.point_count)
    _draw_x_axis(footer, data)


def _compute_colours(labels: Array, white_fraction: float = 0.0) -> Array:
    colours = _RGBA_PALETTE[np.where(labels == NOISE, len(PALETTE), labels % len(PALETTE))]
    colours[:, :3] += white_fraction * (1 - colours[:, :3])
    return colours


def _draw_y_axis(ax: Axes, scale: ReachabilityScale, unit: str | None, *, has_undefined: bool) -> None:
    apply_axes_style(ax)
    ax.set_yscale("log" if scale.is_log else "linear")
    ticks = scale.format_ticks(unit)
    ax.hlines(list(ticks), 0, 1, transform=ax.get_yaxis_transform(), color=GRID_COLOUR, linewidth=0.7, zorder=0)
    if has_undefined:
        ticks[scale.convert_to_distance((1 + UNDEFINED_BAND_START) / 2)] = "undefined"
    ax.set_yticks(list(ticks), list(ticks.values()))
    ax.minorticks_off()
    ax.grid(False)
    ax.set_ylim(scale.bottom, scale.top)
    ax.set_ylabel(scale.format_axis_label(unit), color=TEXT_COLOUR, size=10, labelpad=2, **LITERAL_TEXT)
    ax.tick_params(axis="x", bottom=False, labelbottom=False)


def _draw_reachabilities(ax: Axes, data: PlotData, scale: ReachabilityScale, labels: Array) -> None:
    columns, bins = data.columns, data.bins
    band_bottom = scale.convert_to_distance(UNDEFINED_BAND_START)
    has_undefined = bins.undefined_counts > 0
    undefined_tops = np.where(has_undefined, band_bottom, np.nan)
    if columns.is_downsampled:
        layers = [
            ("undefined-bars", undefined_tops, to_rgba_array([GRID_COLOUR] * len(labels))),
            ("bars", bins.maximum, _compute_colours(labels, _PALE_TINT)),
            ("mean-bars", bins.mean, _compute_colours(labels, _SOFT_TINT)),
            ("minimum-bars", bins.minimum, _compute_colours(labels)),
        ]
    else:
        layers = [
            ("undefined-bars", undefined_tops, _compute_colours(labels, _PALE_TINT)),
            ("bars", bins.maximum, _compute_colours(labels)),
        ]
    for gid, tops, colours in layers:
        _draw_bars(ax, columns, tops, colours, bottom=scale.bottom, gid=gid)
    marker_tops = np.where(has_undefined, scale.top, np.nan)
    marker_colours = to_rgba_array([TEXT_COLOUR] * len(labels))
    _draw_bars(ax, columns, marker_tops, marker_colours, bottom=band_bottom, gid="undefined-markers")


def _draw_bars(ax: Axes, columns: PositionRange, tops: Array, colours: Array, *, bottom: float, gid: str) -> None:
    """Draw a bar for each column whose top is not NaN."""
    edges = columns.block_boundaries - 0.5
    is_drawn = ~np.isnan(tops)
    gap = 0.08 if columns.point_count <= _MAX_SEPARATED_BARS else 0.0
    left, right = edges[:-1][is_drawn] + gap, edges[1:][is_drawn] - gap
    top = np.maximum(tops[is_drawn], bottom)
    base = np.full_like(top, bottom)
    vertices = np.array([[left, base], [left, top], [right, top], [right, base]]).transpose(2, 0, 1)
    # The outline hides antialiasing seams between bars, and keeps a bar visible if it is narrower than a pixel.
    bars = PolyCollection(list(vertices), facecolors=colours[is_drawn], edgecolors="face", linewidths=0.25, gid=gid)
    ax.add_collection(bars, autolim=False)


def _draw_group_label(ax: Axes, group: GroupRange, point_count: int) -> None:
    if group.start:
        ax.axvline(group.start - 0.5, color=TEXT_COLOUR, linewidth=0.6)
    width_inches = (group.stop - group.start) / point_count * ax.bbox.width / ax.figure.dpi
    max_length = int(width_inches * _CHARACTERS_PER_INCH)
    if max_length >= min(len(group.value), _MIN_GROUP_LABEL_LENGTH):
        ax.text(
            (group.start + group.stop - 1) / 2,
            1.01,
            truncate_text(group.value, max_length),
            transform=ax.get_xaxis_transform(),
            ha="center",
            va="bottom",
            size=9,
            color=TEXT_COLOUR,
            **LITERAL_TEXT,
        )


def _draw_brackets(ax: Axes, brackets: Sequence[Bracket], point_count: int) -> None:
    labels, starts, stops, rows = np.array(brackets).T
    insets = np.minimum(point_count / 700, (stops - starts) / 5)
    left, right, y = starts - 0.5 + insets, stops - 0.5 - insets, rows + 2.2
    vertices = np.array([[left, y - 0.5], [left, y], [right, y], [right, y - 0.5]]).transpose(2, 0, 1)
    is_unlabelled = labels == NOISE
    colours = np.where(is_unlabelled[:, None], to_rgba_array(MUTED_TEXT_COLOUR), _compute_colours(labels))
    line_widths = np.where(is_unlabelled, 0.7, 1.6)
    lines = LineCollection(list(vertices), colors=colours, linewidths=line_widths, gid="brackets")
    ax.add_collection(lines, autolim=False)


def _draw_x_axis(ax: Axes, data: PlotData) -> None:
    keys = data.keys
    if keys is not None and all(len(key) * len(keys) <= _MAX_KEY_AXIS_CHARACTERS for key in keys):
        tick_labels = [truncate_text(key, _MAX_KEY_AXIS_CHARACTERS) for key in keys]
        ax.set_xticks(data.sample.block_boundaries[:-1], tick_labels, **LITERAL_TEXT)
        axis_label = "keys, in the ordering"
    else:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        axis_label = "position in the ordering"
    if data.columns.is_downsampled:
        axis_label += f" (a bar shows the highest, mean and lowest of {data.columns.block_size:,} points)"
    ax.set_xlabel(axis_label, color=TEXT_COLOUR, size=10)
