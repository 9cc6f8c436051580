"""The map of the sampled points."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.labels import NOISE
from pgoptics.visualization.data.plot_data import PlotData
from pgoptics.visualization.figure.axes_style import LITERAL_TEXT, apply_axes_style
from pgoptics.visualization.formatting import truncate_text
from pgoptics.visualization.projection import ProjectedPoints
from pgoptics.visualization.style import GRID_COLOUR, MUTED_TEXT_COLOUR, NOISE_COLOUR, PALETTE, TEXT_COLOUR

_MAX_VECTOR_POINTS = 5000
_NOISE_SIZE_FACTOR = 0.8
_MIN_LABEL_SEPARATION_INCHES = 0.15
_MAX_POINT_LABEL_LENGTH = 12
_MAX_AXIS_LABEL_LENGTH = 60


def draw_map(ax: Axes, data: PlotData, points: ProjectedPoints) -> None:
    """Draw `points` in the colours of their clusters."""
    apply_axes_style(ax)
    ax.grid(color=GRID_COLOUR, linewidth=0.7)
    point_count = len(points.x)
    marker_size = float(np.clip(36 / point_count**0.3, 0.8, 8))
    for mask, colour, size_factor in _iterate_layers(data.labels.values):
        ax.plot(
            points.x[mask],
            points.y[mask],
            color=colour,
            linestyle="none",
            marker="o",
            markersize=marker_size * size_factor,
            markeredgewidth=0,
            rasterized=point_count > _MAX_VECTOR_POINTS,
        )
    x_limits, y_limits = points.compute_limits(ax.bbox.width, ax.bbox.height)
    ax.set(xlim=x_limits, ylim=y_limits, aspect=points.aspect)
    if data.keys is not None:
        _label_isolated_points(ax, data.keys, np.column_stack([points.x, points.y]))
    _draw_axes(ax, points)
    if data.sample.is_downsampled:
        ax.set_title(f"1 point in {data.sample.block_size:,}", loc="right", size=9, color=MUTED_TEXT_COLOUR)


def _iterate_layers(labels: Array) -> Iterator[tuple[Array, str, float]]:
    """Yield (mask, colour, size factor), noise first. matplotlib draws markers of one colour many times faster."""
    yield labels == NOISE, NOISE_COLOUR, _NOISE_SIZE_FACTOR
    for index, colour in enumerate(PALETTE):
        yield (labels != NOISE) & (labels % len(PALETTE) == index), colour, 1.0


def _label_isolated_points(ax: Axes, keys: Array, coordinates: Array) -> None:
    inches = ax.transData.transform(coordinates) / ax.figure.dpi
    distances = np.linalg.norm(inches[:, None] - inches, axis=2)
    is_isolated = (distances < _MIN_LABEL_SEPARATION_INCHES).sum(axis=1) == 1
    for key, location in zip(keys[is_isolated], coordinates[is_isolated], strict=True):
        text = truncate_text(key, _MAX_POINT_LABEL_LENGTH)
        ax.annotate(text, location, (4, 4), textcoords="offset points", size=8, color=TEXT_COLOUR, **LITERAL_TEXT)


def _draw_axes(ax: Axes, points: ProjectedPoints) -> None:
    for axis, label in ((ax.xaxis, points.x_label), (ax.yaxis, points.y_label)):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.10g}"))
        axis.set_label_text(truncate_text(label, _MAX_AXIS_LABEL_LENGTH), color=TEXT_COLOUR, size=10, **LITERAL_TEXT)
    if points.has_latitude_axis:
        south, north = ax.get_ylim()
        ax.set_yticks([tick for tick in ax.get_yticks() if max(-90, south) <= tick <= min(90, north)])
    ax.tick_params(axis="y", labelrotation=90)  # so the margin does not depend on the number of digits
    for tick_label in ax.get_yticklabels():
        tick_label.set_verticalalignment("center")
