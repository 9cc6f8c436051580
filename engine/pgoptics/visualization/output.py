"""Drawing a run on matplotlib axes, or into a file."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

lazy from matplotlib.axes import Axes
lazy from matplotlib.pyplot import figure as create_pyplot_figure

from pgoptics.db.connection import Server
from pgoptics.errors import InputError
from pgoptics.model.choice import Choice
from pgoptics.model.results import PlotResult
from pgoptics.model.run_record import RunRecord
from pgoptics.progress import Reporter
from pgoptics.runtime.atomic_file import FilePath, validate_output_path, write_atomically
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.optional_dependencies import import_optional_dependency
from pgoptics.visualization.data.labels import BlockLabels
from pgoptics.visualization.data.plot_data import fetch_plot_data
from pgoptics.visualization.data.reader import PlotReader, PlotRequest
from pgoptics.visualization.output_marker import add_marker, has_valid_marker
lazy from pgoptics.visualization.explorer.explorer_data import fetch_explorer_data
lazy from pgoptics.visualization.explorer.page import render_page
lazy from pgoptics.visualization.explorer.payload import build_payload
lazy from pgoptics.visualization.figure.render import draw_figure, draw_on_axes, render_image, validate_axes

_EXPLORER_SUFFIX = ".html"
_SUFFIXES = (".png", ".svg", _EXPLORER_SUFFIX)
_PYPLOT_DPI = 100
_MIN_COLUMN_COUNT = 100


def plot_run(
    server: Server,
    record: RunRecord,
    choice: Choice,
    *,
    ax: Axes | Sequence[Axes] | None,
    group: object,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> Axes:
    """Draw on a new pyplot figure, on one Axes (without the map) or on two, and return the reachability plot's Axes."""
    axes = None if ax is None else validate_axes(ax)
    reader = PlotReader(server, record, reporter, cancellation)
    request = reader.resolve_request(choice, group)
    if axes is None:
        data = fetch_plot_data(reader, request)
        return draw_figure(create_pyplot_figure(dpi=_PYPLOT_DPI), data)
    max_column_count = max(_MIN_COLUMN_COUNT, int(axes[0].bbox.width))
    data = fetch_plot_data(reader, request, max_column_count=max_column_count, include_map=len(axes) == 2)
    return draw_on_axes(axes, data)


def validate_plot_path(path: FilePath, *, replace: bool) -> Path:
    """Return `path` with `~` expanded, or raise `InputError` if `save_plot` cannot write it."""
    output_path = Path(path).expanduser()
    suffix = output_path.suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"the plot's file name must end in one of {', '.join(_SUFFIXES)}, got '{output_path}'")
    validate_output_path(output_path, replace=replace or has_valid_marker(output_path))
    if suffix == _EXPLORER_SUFFIX:
        import_optional_dependency("bokeh", "explorer")
    return output_path


def save_plot(
    server: Server,
    record: RunRecord,
    choice: Choice,
    path: FilePath,
    *,
    group: object,
    replace: bool,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> PlotResult:
    """Write an image (.png, .svg) or the explorer (.html), and return the extraction's parameters and counts.

    Without `replace`, only an unmodified file that this function wrote is overwritten.
    """
    output_path = validate_plot_path(path, replace=replace)
    suffix = output_path.suffix.lower()
    reader = PlotReader(server, record, reporter, cancellation)
    request = reader.resolve_request(choice, group)
    if suffix == _EXPLORER_SUFFIX:
        content, labels = _build_explorer(reader, request)
    else:
        content, labels = _build_image(reader, request, image_format=suffix.removeprefix("."))
    cancellation.raise_if_cancelled()
    with write_atomically(output_path, replace=replace or has_valid_marker(output_path)) as temporary_path:
        temporary_path.write_bytes(add_marker(content))
    return {
        "file": str(output_path),
        **request.extraction.parameters,
        "group": request.group,
        "n_points": request.positions.point_count,
        "n_clusters": labels.cluster_count,
        "n_noise": labels.noise_count,
    }


def _build_explorer(reader: PlotReader, request: PlotRequest) -> tuple[bytes, BlockLabels]:
    data = fetch_explorer_data(reader, request)
    reader.reporter.stage("drawing")
    return render_page(build_payload(data)).encode(), data.requested_labels


def _build_image(reader: PlotReader, request: PlotRequest, image_format: str) -> tuple[bytes, BlockLabels]:
    data = fetch_plot_data(reader, request, background_task=_preload_matplotlib)
    reader.reporter.stage("drawing")
    return render_image(data, image_format), data.labels


def _preload_matplotlib() -> None:
    """Import matplotlib, which is slow, while the server runs the queries."""
    import_module("matplotlib.figure")
    import_module("matplotlib.backends.backend_agg")
