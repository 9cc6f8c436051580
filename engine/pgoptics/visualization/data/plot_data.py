"""The data of one figure, in arrays whose size depends on the figure and not on the run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pgoptics.extraction.methods import XiExtraction
from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.labels import BlockLabels, ClusterInterval, fetch_labels, fetch_xi_intervals
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import ReachabilityBins, fetch_keys, fetch_reachability_bins
from pgoptics.visualization.data.reader import PlotReader, PlotRequest, ReadTask
from pgoptics.visualization.projection import ProjectedPoints

DEFAULT_COLUMN_COUNT = 1000
"""At most the width in pixels of the reachability plot in a saved figure."""
MAX_MAP_POINTS = 120_000
MAX_LABELLED_POINTS = 40


@dataclass(frozen=True)
class PlotData:
    """`bins` has a value per block of `columns`. `labels`, `map_points` and `keys` have one per block of `sample`."""

    request: PlotRequest
    columns: PositionRange
    bins: ReachabilityBins
    intervals: list[ClusterInterval]
    sample: PositionRange
    labels: BlockLabels
    map_points: ProjectedPoints | None
    keys: Array | None

    def compute_column_labels(self) -> Array:
        """Return the most frequent label among the sampled points of each column."""
        sampled_positions = self.sample.block_boundaries[1:] - 1
        column_indexes = (sampled_positions - self.columns.start) // self.columns.block_size
        column_starts = np.searchsorted(column_indexes, np.arange(1, self.columns.block_count))
        histograms = (
            np.unique(labels, return_counts=True)
            for labels in np.split(self.labels.values, column_starts)
            if len(labels)
        )
        return np.array([labels[counts.argmax()] for labels, counts in histograms], int)


def fetch_plot_data(
    reader: PlotReader,
    request: PlotRequest,
    *,
    max_column_count: int = DEFAULT_COLUMN_COUNT,
    include_map: bool = True,
    background_task: Callable[[], None] = lambda: None,
) -> PlotData:
    """Run the queries of a figure. `background_task` runs on the first thread that has no query left to start."""
    record, extraction = request.record, request.extraction
    columns = request.positions.split_into_blocks(min(max_column_count, MAX_MAP_POINTS))
    sample = request.positions.split_into_blocks(MAX_MAP_POINTS)
    include_keys = sample.point_count <= MAX_LABELLED_POINTS

    labels = ReadTask(lambda: reader.run_query(fetch_labels, extraction, sample))
    xi_intervals = ReadTask(
        lambda: reader.run_query(fetch_xi_intervals, extraction, sample) if isinstance(extraction, XiExtraction) else []
    )
    map_points = ReadTask(lambda: reader.fetch_map_points(sample) if include_map else None)
    bins = ReadTask(lambda: reader.run_query(fetch_reachability_bins, record, columns))
    keys = ReadTask(lambda: reader.run_query(fetch_keys, record, sample) if include_keys else None)
    reader.run_tasks(labels, xi_intervals, map_points, bins, keys, ReadTask(background_task))

    # The end of an HDBSCAN valley is found from the bins, which cannot show an end inside the valley's first column.
    hdbscan_intervals = [
        interval for interval in labels.result.hdbscan_intervals if interval.size >= columns.block_size
    ]
    return PlotData(
        request=request,
        columns=columns,
        bins=bins.result,
        intervals=xi_intervals.result or hdbscan_intervals,
        sample=sample,
        labels=labels.result,
        map_points=map_points.result,
        keys=keys.result,
    )
