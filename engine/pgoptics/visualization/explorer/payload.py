"""The payload: all that a page shows, as values that JSON can hold. static/main.js reads it."""

import base64
import json
import math
import shlex
import zlib
from typing import TypedDict

from bokeh.embed import json_item
from bokeh.embed.standalone import StandaloneEmbedJson
from psycopg import sql

from pgoptics.extraction.methods import HdbscanExtraction, XiExtraction, format_flags
from pgoptics.model.choice import ExtractionMethod
from pgoptics.runtime.allocator import Array
from pgoptics.visualization import style
from pgoptics.visualization.data.reader import PlotRequest
from pgoptics.visualization.explorer.explorer_data import MAX_EXPLORER_POINTS, ExplorerData
from pgoptics.visualization.explorer.figures import MARGINS, create_map_figure, create_reachability_figure
from pgoptics.visualization.formatting import describe_extraction, describe_run, format_title

type Snippet = list[str]
"""Text for the user to copy. The page joins the parts with the current cut."""


class PositionsJson(TypedDict):
    """A `PositionRange`."""

    start: int
    stop: int
    block_size: int


class LabelCountsJson(TypedDict):
    """The exact counts of one extraction."""

    cluster_count: int
    noise_count: int


class EmbeddedData(TypedDict):
    """The input of `EmbeddedDataSource` in static/data_source.js. `keys` and `arrays` are base64-encoded zlib data."""

    positions: PositionsJson
    eps: float
    label_counts: dict[str, LabelCountsJson]
    keys: str
    """A JSON array of strings."""
    arrays: dict[str, str]
    """Arrays of little-endian float64."""


class MethodJson(TypedDict):
    """An extraction method's button caption, and the SQL and the commands that reproduce its clusters."""

    caption: str
    sql: Snippet
    plot_command: Snippet
    extract_command: Snippet


class GroupJson(TypedDict):
    """A `GroupRange`."""

    value: str
    start: int
    stop: int


class ScaleJson(TypedDict):
    """A `ReachabilityScale`, with its labels."""

    is_log: bool
    bottom: float
    top: float
    axis_label: str
    ticks: list[tuple[float, str]]


class ColoursJson(TypedDict):
    """Colours as #rrggbb."""

    clusters: list[str]
    noise: str
    text: str
    grid: str


class MapJson(TypedDict):
    """The map's Bokeh figure, and the aspect of its `ProjectedPoints`."""

    figure: StandaloneEmbedJson
    aspect: float


class ViewSettings(TypedDict):
    """The page's controls, figures and initial state, which do not depend on where its data comes from."""

    title: str
    run_summary: str
    downsampling_notice: str
    unit: str
    groups: list[GroupJson]
    methods: dict[str, MethodJson]
    method: str
    cut: float
    is_log_scale: bool
    linear_scale: ScaleJson
    log_scale: ScaleJson
    undefined_band_start: float
    colours: ColoursJson
    margins: dict[str, int]
    plot_figure: StandaloneEmbedJson
    map: MapJson | None


class ExplorerPayload(TypedDict):
    """The content of a page."""

    data: EmbeddedData
    view: ViewSettings


def build_payload(data: ExplorerData) -> ExplorerPayload:
    """Convert the results of the explorer's queries to its payload."""
    return ExplorerPayload(data=_build_embedded_data(data), view=_build_view_settings(data))


def _build_embedded_data(data: ExplorerData) -> EmbeddedData:
    sample = data.sample
    return EmbeddedData(
        positions=PositionsJson(start=sample.start, stop=sample.stop, block_size=sample.block_size),
        eps=data.request.record.eps or math.inf,
        label_counts={
            extraction.method: LabelCountsJson(cluster_count=labels.cluster_count, noise_count=labels.noise_count)
            for extraction, labels in data.hierarchy_labels.items()
        },
        keys=_compress_to_text(json.dumps(data.keys.tolist()).encode()),
        arrays={name: _compress_to_text(array.astype("<f8").tobytes()) for name, array in _list_arrays(data).items()},
    )


def _list_arrays(data: ExplorerData) -> dict[str, Array]:
    arrays = {
        "reachability": data.distances.reachability,
        "core_distance": data.distances.core_distance,
        "border_distance": data.distances.border_distance,
        "border_index": data.distances.border_index,
    }
    for extraction, labels in data.hierarchy_labels.items():
        arrays[f"{extraction.method}_labels"] = labels.values
    if data.map_points:
        arrays |= {"x": data.map_points.x, "y": data.map_points.y}
    if data.cut_counts:
        arrays |= {
            "min_reachability": data.bins.minimum,
            "max_reachability": data.bins.maximum,
            "undefined_counts": data.bins.undefined_counts,
            "cut_levels": data.cut_counts.cut_levels,
            "cluster_counts": data.cut_counts.cluster_counts,
            "noise_counts": data.cut_counts.noise_counts,
        }
    return arrays


def _compress_to_text(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, level=1)).decode()


def _build_view_settings(data: ExplorerData) -> ViewSettings:
    request, record, points = data.request, data.request.record, data.map_points
    requested_cut = request.extraction.parameters["cut"]
    methods: dict[str, MethodJson] = {ExtractionMethod.DBSCAN: _describe_cut_method(request)}
    for extraction in data.hierarchy_labels:
        methods[extraction.method] = _describe_hierarchy_method(request, extraction)
    return ViewSettings(
        title=format_title(record, request.group),
        run_summary=describe_run(record, data.sample.point_count),
        downsampling_notice=_describe_downsampling(data.sample.block_size) if data.sample.is_downsampled else "",
        unit=record.unit or "",
        groups=[GroupJson(value=group.value, start=group.start, stop=group.stop) for group in request.labelled_groups],
        methods=methods,
        method=request.extraction.method,
        cut=data.initial_cut,
        is_log_scale=style.choose_scale(data.bins, requested_cut).is_log,
        linear_scale=_encode_scale(style.choose_scale(data.bins, requested_cut, is_log=False), record.unit),
        log_scale=_encode_scale(style.choose_scale(data.bins, requested_cut, is_log=True), record.unit),
        undefined_band_start=style.UNDEFINED_BAND_START,
        colours=ColoursJson(
            clusters=list(style.PALETTE), noise=style.NOISE_COLOUR, text=style.TEXT_COLOUR, grid=style.GRID_COLOUR
        ),
        margins=dict(MARGINS),
        plot_figure=json_item(create_reachability_figure()),
        map=MapJson(figure=json_item(create_map_figure(points)), aspect=points.aspect) if points else None,
    )


def _describe_downsampling(block_size: int) -> str:
    return (
        f"Downsampled, because there are over {MAX_EXPLORER_POINTS:,} points: a bar shows the minimum and maximum of "
        f"{block_size:,} points, and the map shows 1 in {block_size:,}. "
        "A cut's colours are approximate; counts are exact."
    )


def _encode_scale(scale: style.ReachabilityScale, unit: str | None) -> ScaleJson:
    return ScaleJson(
        is_log=scale.is_log,
        bottom=scale.bottom,
        top=scale.top,
        axis_label=scale.format_axis_label(unit),
        ticks=list(scale.format_ticks(unit).items()),
    )


def _describe_cut_method(request: PlotRequest) -> MethodJson:
    call = [f"optics.dbscan({request.record.id}, eps => ", ")"]
    return _build_method_json(request, "Cut", call=call, flags=["--cut ", ""])


def _describe_hierarchy_method(request: PlotRequest, extraction: XiExtraction | HdbscanExtraction) -> MethodJson:
    caption = describe_extraction(extraction, request.record.unit)
    call = [sql.as_string(extraction.build_label_call())]
    return _build_method_json(request, caption, call=call, flags=[format_flags(extraction)])


def _build_method_json(request: PlotRequest, caption: str, *, call: Snippet, flags: Snippet) -> MethodJson:
    where_clause = group_flag = ""
    if request.group is not None:
        where_clause = sql.as_string(t" WHERE {request.positions.build_range_condition():q}")
        group_flag = f" --group {shlex.quote(request.group)}"
    return MethodJson(
        caption=caption,
        sql=_wrap_snippet("SELECT * FROM ", call, f"{where_clause};"),
        plot_command=_wrap_snippet(f"pgoptics plot {request.record.id} ", flags, f"{group_flag} -o plot.png"),
        extract_command=_wrap_snippet(f"pgoptics extract {request.record.id} ", flags, " -o labels.csv"),
    )


def _wrap_snippet(prefix: str, snippet: Snippet, suffix: str) -> Snippet:
    parts = snippet.copy()
    parts[0] = prefix + parts[0]
    parts[-1] += suffix
    return parts
