"""The figure's layout and titles, and its encoding as an image."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.units import format_count
from pgoptics.visualization.data.plot_data import PlotData
from pgoptics.visualization.figure.axes_style import LITERAL_TEXT
from pgoptics.visualization.figure.brackets import arrange_brackets
from pgoptics.visualization.figure.map_plot import draw_map
from pgoptics.visualization.figure.reachability_plot import compute_footer_height, draw_reachability_plot
from pgoptics.visualization.formatting import describe_extraction, describe_run, format_title
from pgoptics.visualization.projection import ProjectedPoints
from pgoptics.visualization.style import MUTED_TEXT_COLOUR, TEXT_COLOUR

IMAGE_DPI = 150

# Lengths in inches.
_FIGURE_HEIGHT = 5.8
_PLOT_WIDTH = 7.0
_PANEL_GAP = 0.8
_LEFT_MARGIN, _RIGHT_MARGIN, _BOTTOM_MARGIN, _TOP_MARGIN = 1.05, 0.35, 0.6, 0.95
_PANEL_HEIGHT = _FIGURE_HEIGHT - _BOTTOM_MARGIN - _TOP_MARGIN
_TITLE_OFFSET, _SUBTITLE_OFFSET = 0.36, 0.61

_MIN_MAP_RATIO, _MAX_MAP_RATIO = 0.7, 1.7  # of width to height


def render_image(data: PlotData, image_format: str) -> bytes:
    """Return the figure as a "png" or "svg" file."""
    figure = Figure(dpi=IMAGE_DPI)
    FigureCanvasAgg(figure)
    draw_figure(figure, data)
    buffer = io.BytesIO()
    metadata = {"Date": None} if image_format == "svg" else None
    figure.savefig(buffer, format=image_format, dpi=IMAGE_DPI, facecolor="white", metadata=metadata)
    return buffer.getvalue()


def validate_axes(ax: Axes | Sequence[Axes]) -> list[Axes]:
    """Return `ax` as a list of one or two Axes, or raise `InputError`."""
    axes = list(np.ravel(np.array(ax, object)))
    if len(axes) not in (1, 2) or not all(isinstance(item, Axes) for item in axes):
        raise InputError(
            t"{Option.AX} must be one matplotlib Axes for the reachability plot, or two with the second for the map, "
            t"got {ax!r:.80}"
        )
    return axes


def draw_figure(figure: Figure, data: PlotData) -> Axes:
    """Resize and fill an empty figure, and return the reachability plot's Axes."""
    map_width = _PANEL_HEIGHT * _compute_map_ratio(data.map_points)
    figure_width = _LEFT_MARGIN + _PLOT_WIDTH + _PANEL_GAP + map_width + _RIGHT_MARGIN
    figure.set_size_inches(figure_width, _FIGURE_HEIGHT)
    figure.set_layout_engine("none")

    def add_axes(left: float, bottom: float, width: float, height: float) -> Axes:
        fractions = (left / figure_width, bottom / _FIGURE_HEIGHT, width / figure_width, height / _FIGURE_HEIGHT)
        return figure.add_axes(fractions)

    brackets = arrange_brackets(data.intervals, data.bins, data.columns)
    plot_height = _PANEL_HEIGHT / (1 + compute_footer_height(brackets))
    plot_width = _PLOT_WIDTH if data.map_points else figure_width - _LEFT_MARGIN - _RIGHT_MARGIN
    plot_axes = add_axes(_LEFT_MARGIN, _BOTTOM_MARGIN + _PANEL_HEIGHT - plot_height, plot_width, plot_height)
    draw_reachability_plot(plot_axes, data, brackets)
    if data.map_points:
        map_axes = add_axes(figure_width - _RIGHT_MARGIN - map_width, _BOTTOM_MARGIN, map_width, _PANEL_HEIGHT)
        draw_map(map_axes, data, data.map_points)
    _draw_titles(figure, data, x=_LEFT_MARGIN / figure_width)
    return plot_axes


def draw_on_axes(axes: Sequence[Axes], data: PlotData) -> Axes:
    """Draw the reachability plot on the first Axes, which is returned, and any map on the second."""
    plot_axes, request = axes[0], data.request
    draw_reachability_plot(plot_axes, data, arrange_brackets(data.intervals, data.bins, data.columns))
    title = f"{describe_extraction(request.extraction, request.record.unit)}: {_describe_counts(data)}"
    plot_axes.set_title(title, size=10, color=TEXT_COLOUR, pad=16 if request.labelled_groups else None, **LITERAL_TEXT)
    if data.map_points:
        draw_map(axes[1], data, data.map_points)
    return plot_axes


def _compute_map_ratio(points: ProjectedPoints | None) -> float:
    width, height = points.extent if points else (0, 0)
    return float(np.clip(width / height if height else 1, _MIN_MAP_RATIO, _MAX_MAP_RATIO))


def _draw_titles(figure: Figure, data: PlotData, x: float) -> None:
    request, record = data.request, data.request.record
    title = f"{format_title(record, request.group)}: {_describe_counts(data)}"
    run_summary = describe_run(record, request.positions.point_count)
    subtitle = f"{describe_extraction(request.extraction, record.unit)} · {run_summary}"
    title_y, subtitle_y = (1 - offset / _FIGURE_HEIGHT for offset in (_TITLE_OFFSET, _SUBTITLE_OFFSET))
    figure.text(x, title_y, title, size=14, weight="bold", color=TEXT_COLOUR, **LITERAL_TEXT)
    figure.text(x, subtitle_y, subtitle, size=10, color=MUTED_TEXT_COLOUR, **LITERAL_TEXT)


def _describe_counts(data: PlotData) -> str:
    noise_fraction = data.labels.noise_count / max(data.sample.point_count, 1)
    return f"{format_count(data.labels.cluster_count, 'cluster')}, {noise_fraction:.1%} noise"
