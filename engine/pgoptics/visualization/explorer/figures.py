"""The explorer's two Bokeh figures: axes, zoom and pan around an image that the page rasterizes for each viewport.

The cost of drawing an image does not depend on how many points share a pixel, and it needs no GPU.
"""

from typing import Any, Literal

import numpy as np
from bokeh.models import (
    BasicTicker,
    BasicTickFormatter,
    ColumnDataSource,
    FixedTicker,
    NumeralTickFormatter,
    PanTool,
    Range1d,
    WheelZoomTool,
)
from bokeh.plotting import figure

from pgoptics.visualization.formatting import truncate_text
from pgoptics.visualization.projection import ProjectedPoints
from pgoptics.visualization.style import GRID_COLOUR, MUTED_TEXT_COLOUR, TEXT_COLOUR

MARGINS = frozendict(top=20, right=16, left=70)
"""In CSS pixels. The page computes the position of a figure's frame from `top` and `right`."""
_FONT = "system-ui, sans-serif"
_MAX_AXIS_LABEL_LENGTH = 60

type BokehFigure = Any
"""Bokeh's type stubs omit most properties of a figure."""


def create_reachability_figure() -> BokehFigure:
    """Create the plot. y is a fraction of the height, so the page can change the scale. The colour band is below 0."""
    plot = _create_image_figure("width")
    plot.y_range = Range1d(start=-0.045, end=1)
    plot.xaxis.update(ticker=BasicTicker(min_interval=1, num_minor_ticks=0), formatter=NumeralTickFormatter())
    plot.xaxis.axis_label = "position in the ordering"
    plot.yaxis.update(name="reachability_axis", ticker=FixedTicker(), axis_label="reachability")
    plot.ygrid.ticker = plot.yaxis.ticker
    plot.xgrid.visible = False
    return plot


def create_map_figure(points: ProjectedPoints) -> BokehFigure:
    """Create the map, with the axis labels of `points`."""
    plot = _create_image_figure("both")
    plot.axis.formatter = BasicTickFormatter(power_limit_high=9)
    plot.yaxis.major_label_orientation = "vertical"
    plot.xaxis.axis_label = _escape_axis_label(points.x_label)
    plot.yaxis.axis_label = _escape_axis_label(points.y_label)
    if points.has_latitude_axis:
        plot.yaxis.bounds = (-90, 90)
    plot.min_border_left = 50
    return plot


def _escape_axis_label(label: str) -> str:
    """Break up Bokeh's TeX delimiters, which start with a dollar sign or a backslash, with zero-width spaces."""
    return truncate_text(label, _MAX_AXIS_LABEL_LENGTH).replace("$", "$\u200b").replace("\\", "\\\u200b")


def _create_image_figure(dimensions: Literal["width", "both"]) -> BokehFigure:
    """Create a figure with a blank image, which can be panned and zoomed in `dimensions`."""
    zoom_tool = WheelZoomTool(dimensions=dimensions, zoom_on_axis=False, maintain_focus=False)
    options: dict[str, Any] = {f"min_border_{side}": pixels for side, pixels in MARGINS.items()}
    options |= {"x_range": Range1d(), "y_range": Range1d(), "tools": [PanTool(dimensions=dimensions), zoom_tool]}
    plot: BokehFigure = figure(sizing_mode="stretch_both", toolbar_location=None, outline_line_color=None, **options)
    plot.toolbar.active_scroll = zoom_tool
    blank_image = {"image": [np.zeros((1, 1), np.uint32)], "x": [0], "y": [0], "dw": [1], "dh": [1]}
    plot.image_rgba(**{name: name for name in blank_image}, source=ColumnDataSource(blank_image, name="pixels"))
    plot.grid.grid_line_color = GRID_COLOUR
    for axis in plot.axis:
        axis.update(
            axis_line_color=None,
            major_tick_line_color=MUTED_TEXT_COLOUR,
            minor_tick_line_color=None,
            major_tick_in=0,
            major_tick_out=3,
            major_label_text_color=MUTED_TEXT_COLOUR,
            major_label_text_font=_FONT,
            axis_label_text_color=TEXT_COLOUR,
            axis_label_text_font=_FONT,
            axis_label_text_font_style="normal",
        )
    return plot
