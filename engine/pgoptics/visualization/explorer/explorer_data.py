"""The queries behind the explorer, which can switch between all extraction methods without the database."""

import math
from dataclasses import dataclass

import numpy as np

from pgoptics.errors import DatabaseError
from pgoptics.extraction.methods import DbscanCut, Extraction, HdbscanExtraction, XiExtraction, describe_options
from pgoptics.extraction.resolution import fetch_core_percentile, resolve_default_cluster_size
from pgoptics.progress import Reporter
from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.labels import BlockLabels, fetch_labels
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import (
    CutCounts,
    PointDistances,
    ReachabilityBins,
    fetch_cut_counts,
    fetch_keys,
    fetch_point_distances,
    fetch_reachability_bins,
)
from pgoptics.visualization.data.reader import PlotReader, PlotRequest, ReadTask
from pgoptics.visualization.projection import ProjectedPoints
from pgoptics.visualization.style import choose_scale

MAX_EXPLORER_POINTS = 250_000
DEFAULT_XI = 0.05
_PROGRAM_LIMIT_EXCEEDED = "54000"


@dataclass(frozen=True)
class ExplorerData:
    """The data of one page. Arrays have one value per block of `sample`."""

    request: PlotRequest
    sample: PositionRange
    keys: Array
    distances: PointDistances
    bins: ReachabilityBins
    map_points: ProjectedPoints | None
    requested_labels: BlockLabels
    hierarchy_labels: dict[XiExtraction | HdbscanExtraction, BlockLabels]
    """The labels of ξ and of HDBSCAN, except where the run exceeds the method's row limit."""
    initial_cut: float
    cut_counts: CutCounts | None
    """None unless `sample` is downsampled, in which case the page cannot compute exact counts itself."""


def fetch_explorer_data(reader: PlotReader, request: PlotRequest) -> ExplorerData:
    """Run the queries of a page that opens with the requested extraction."""
    record, extraction = request.record, request.extraction
    sample = request.positions.split_into_blocks(MAX_EXPLORER_POINTS)
    xi, hdbscan = _resolve_hierarchy_extractions(reader, extraction)

    hdbscan_labels = ReadTask(lambda: _fetch_optional_labels(reader, request, hdbscan, sample))
    xi_labels = ReadTask(lambda: _fetch_optional_labels(reader, request, xi, sample))
    cut_labels = ReadTask(
        lambda: reader.run_query(fetch_labels, extraction, sample) if isinstance(extraction, DbscanCut) else None
    )
    map_points = ReadTask(lambda: reader.fetch_map_points(sample))
    bins = ReadTask(lambda: reader.run_query(fetch_reachability_bins, record, sample))
    distances = ReadTask(lambda: reader.run_query(fetch_point_distances, record, sample))
    keys = ReadTask(lambda: reader.run_query(fetch_keys, record, sample))
    reader.run_tasks(hdbscan_labels, xi_labels, cut_labels, map_points, bins, distances, keys)

    hierarchy_labels: dict[XiExtraction | HdbscanExtraction, BlockLabels] = {}
    if xi_labels.result:
        hierarchy_labels[xi] = xi_labels.result
    if hdbscan_labels.result:
        hierarchy_labels[hdbscan] = hdbscan_labels.result
    initial_cut = _choose_initial_cut(reader, request, bins.result)
    cut_counts = None
    if sample.is_downsampled:
        cut_levels = _list_cut_levels(request, bins.result, initial_cut)
        cut_counts = reader.run_query(fetch_cut_counts, record, sample, cut_levels)
    return ExplorerData(
        request=request,
        sample=sample,
        keys=keys.result,
        distances=distances.result,
        bins=bins.result,
        map_points=map_points.result,
        requested_labels=cut_labels.result or hierarchy_labels[xi if isinstance(extraction, XiExtraction) else hdbscan],
        hierarchy_labels=hierarchy_labels,
        initial_cut=initial_cut,
        cut_counts=cut_counts,
    )


def _resolve_hierarchy_extractions(reader: PlotReader, requested: Extraction) -> tuple[XiExtraction, HdbscanExtraction]:
    """Return both methods, with the parameters of `requested` where it has them, and otherwise the defaults."""
    if isinstance(requested, DbscanCut):
        # The user did not request these methods, so their default size is not reported.
        min_cluster_size = reader.run_query(resolve_default_cluster_size, reader.record, Reporter())
    else:
        min_cluster_size = requested.min_cluster_size
    xi = requested.xi if isinstance(requested, XiExtraction) else DEFAULT_XI
    return XiExtraction(requested.run_id, xi, min_cluster_size), HdbscanExtraction(requested.run_id, min_cluster_size)


def _fetch_optional_labels(
    reader: PlotReader, request: PlotRequest, extraction: Extraction, sample: PositionRange
) -> BlockLabels | None:
    """Return the labels, or None if the run exceeds the row limit of a method that was not requested."""
    try:
        return reader.run_query(fetch_labels, extraction, sample)
    except DatabaseError as error:
        if error.sqlstate != _PROGRAM_LIMIT_EXCEEDED or extraction.method == request.extraction.method:
            raise
        message = t"the explorer omits {describe_options(extraction)}: {error.message}"
        reader.reporter.notice(reader.reporter.format_message(message))
        return None


def _choose_initial_cut(reader: PlotReader, request: PlotRequest, bins: ReachabilityBins) -> float:
    """Return the requested cut, or else the median core distance rounded to two significant digits."""
    if isinstance(request.extraction, DbscanCut):
        return request.extraction.cut
    max_distance = choose_scale(bins, None).max_distance
    median = reader.run_query(fetch_core_percentile, request.record, 50)
    cut = min(median, max_distance) or max_distance / 2
    return min(float(f"{cut:.2g}"), request.record.eps or math.inf)


def _list_cut_levels(request: PlotRequest, bins: ReachabilityBins, initial_cut: float) -> Array:
    """Return 0, `initial_cut`, eps, and every value of three significant digits on the log scale, ascending."""
    scale = choose_scale(bins, request.extraction.parameters["cut"], is_log=True)
    eps = request.record.eps or math.inf
    exponents = range(math.floor(math.log10(scale.bottom or 1)) - 2, math.ceil(math.log10(scale.top)) - 2)
    rounded_levels = (float(f"{mantissa}e{exponent}") for exponent in exponents for mantissa in range(100, 1000))
    cut_levels = np.unique([0.0, initial_cut, eps, *rounded_levels])
    return cut_levels[cut_levels <= eps]
