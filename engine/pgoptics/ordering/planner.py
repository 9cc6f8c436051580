"""Choosing a plan from statistics. Nothing here performs I/O.

Statistics cost scans, so the `needs_*` and `choose_*_sample_size` functions tell `collect_source_statistics` which of
them `choose_plan` will use. A table that fits in memory needs none, and is fastest in one scan.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.options import GraphMethod
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.cost_model import BytesPerRow, estimate_bytes_per_row
from pgoptics.ordering.memory_budget import MemoryBudget
from pgoptics.ordering.plans import FullScanPlan, Plan, SqlJoinPlan, TiledPlan
from pgoptics.ordering.tiling import TilePartitioner, compute_box_mask, compute_halo_width
from pgoptics.runtime.allocator import Array
from pgoptics.source.access_path import AccessPath
from pgoptics.source.query import Source
from pgoptics.source.row_checksum import ROW_HASH_BYTES
from pgoptics.source.row_statistics import RowStatistics

TILE_SIZE_MARGIN = 1.3
"""The factor by which a tile may exceed the size that the sample predicts."""

MIN_SAMPLE_SIZE, MAX_SAMPLE_SIZE = 20_000, 200_000
# Beyond both of these, the page reads of tiled index scans cost more than spooling one full scan.
MIN_PAGE_READ_LIMIT, MAX_PAGE_READS_PER_ROW = 4e6, 0.25

_SAMPLE_POINTS_PER_TILE = 400
_MAX_ASSUMED_NEIGHBOURS = 64  # above this, the neighbour count dominates the estimate, so it is measured


@dataclass(frozen=True)
class PlanRequest:
    """The caller's constraints on a plan."""

    method: GraphMethod = GraphMethod.TILES
    tile_count: int | None = None
    """The approximate number of tiles to force."""
    remote_concurrency: int | None = None
    """The number of tiles that a Dask cluster processes at once, if there is one."""
    requires_exact_count: bool = False

    @property
    def prefers_tiles(self) -> bool:
        """Whether to use tiles even if a full scan would be faster."""
        return bool(self.tile_count or self.remote_concurrency)


@dataclass(frozen=True)
class SourceStatistics:
    """What is known about a source. A sample holds x and y of usable rows, with shape (2, points)."""

    source: Source
    access_path: AccessPath
    row_statistics: RowStatistics | None = None
    density_sample: Array | None = None
    tiling_sample: Array | None = None
    page_samples: Sequence[Array] = ()
    """All the rows of each of a few evenly spaced heap pages."""


def choose_method(source: Source, requested: GraphMethod | None, eps: float) -> GraphMethod:
    """Return the `requested` method or the default for `source`, or raise `InputError` if it cannot be used."""
    sql_method = Option.METHOD.with_value(GraphMethod.SQL.value)
    has_non_points = source.geometry is not None and source.geometry.has_non_points
    if has_non_points and requested is GraphMethod.TILES:
        raise InputError(
            t"lines and polygons require {sql_method}",
            hint=t"omit {Option.METHOD}, or order their centroids through a view",
        )
    method = GraphMethod.SQL if has_non_points else requested or GraphMethod.TILES
    if method is GraphMethod.SQL and eps == math.inf:
        subject = t"lines and polygons require" if has_non_points else t"{sql_method} requires"
        raise InputError(
            t"{subject} a finite {Option.EPS}, to limit the pairs that PostGIS measures",
            hint=t"for example {Option.EPS.with_value('100m')}",
        )
    return method


def choose_plan(
    statistics: SourceStatistics, budget: MemoryBudget, parameters: OpticsParameters, request: PlanRequest
) -> Plan:
    """Return a tiled plan if there is a tiling sample and tiles are requested or cheaper, and otherwise a scan."""
    scan_plan = _plan_scan(statistics, parameters, request)
    row_statistics, sample = statistics.row_statistics, statistics.tiling_sample
    if sample is None or row_statistics is None or row_statistics.extent is None:
        return scan_plan
    partitioner = TilePartitioner(
        metric=parameters.metric,
        halo_width=compute_halo_width(parameters.eps),
        rows_per_sample_point=scan_plan.row_count / max(1, sample.shape[1]),
        target_row_count=_compute_target_tile_rows(scan_plan, budget, request),
        is_forced=bool(request.tile_count),
    )
    tiled_plan = TiledPlan(
        access_path=scan_plan.access_path,
        bytes_per_row=scan_plan.bytes_per_row,
        row_count=scan_plan.row_count,
        row_statistics=row_statistics,
        tiles=tuple(partitioner.partition_extent(row_statistics.extent, sample)),
        max_tile_rows=_compute_max_tile_rows(scan_plan.bytes_per_row, budget, request),
    )
    if tiled_plan.tile_count == 1:
        return scan_plan
    if not request.prefers_tiles and _exceeds_page_read_limit(tiled_plan, statistics.page_samples):
        return scan_plan
    return tiled_plan


def needs_row_statistics(
    statistics: SourceStatistics, budget: MemoryBudget, parameters: OpticsParameters, request: PlanRequest
) -> bool:
    """Return whether to count the rows before reading them."""
    access_path = statistics.access_path
    if request.requires_exact_count:
        return True
    if not access_path.is_repeatable:  # the count would not describe the rows that are read afterwards
        return False
    if request.prefers_tiles or request.method is GraphMethod.SQL:
        return True
    max_neighbour_count = min(parameters.min_pts, access_path.estimated_row_count)
    return _make_scan_plan(statistics, request.method, max_neighbour_count).estimate_spool_bytes(budget) > 0


def needs_density_sample(statistics: SourceStatistics, parameters: OpticsParameters, request: PlanRequest) -> bool:
    """Return whether to measure how many rows lie within eps, because that may be far below the upper bound."""
    row_statistics = statistics.row_statistics
    if row_statistics is None or row_statistics.extent is None or parameters.eps == math.inf:
        return False
    return _compute_neighbour_bound(row_statistics, parameters, request.method) > _MAX_ASSUMED_NEIGHBOURS


def choose_tiling_sample_size(
    statistics: SourceStatistics, budget: MemoryBudget, parameters: OpticsParameters, request: PlanRequest
) -> float | None:
    """Return the number of rows to sample for tiling, or None if tiles are impossible or unnecessary."""
    access_path, row_statistics = statistics.access_path, statistics.row_statistics
    if row_statistics is None or row_statistics.extent is None:
        return None
    if request.method is GraphMethod.SQL or parameters.eps == math.inf:
        return None
    if not (access_path.is_repeatable and access_path.has_spatial_index):
        return None
    scan_plan = _plan_scan(statistics, parameters, request)
    if not request.prefers_tiles and scan_plan.estimate_spool_bytes(budget) == 0:
        return None
    sample_size = _SAMPLE_POINTS_PER_TILE * scan_plan.row_count / _compute_target_tile_rows(scan_plan, budget, request)
    return min(MAX_SAMPLE_SIZE, max(MIN_SAMPLE_SIZE, sample_size))


def needs_page_samples(statistics: SourceStatistics, request: PlanRequest) -> bool:
    """Return whether the choice of tiles depends on how well heap order correlates with location."""
    return statistics.tiling_sample is not None and statistics.access_path.page_count > 0 and not request.prefers_tiles


def _plan_scan(
    statistics: SourceStatistics, parameters: OpticsParameters, request: PlanRequest
) -> FullScanPlan | SqlJoinPlan:
    return _make_scan_plan(
        statistics, request.method, _estimate_neighbour_count(statistics, parameters, request.method)
    )


def _make_scan_plan(
    statistics: SourceStatistics, method: GraphMethod, neighbour_count: float
) -> FullScanPlan | SqlJoinPlan:
    access_path, row_statistics = statistics.access_path, statistics.row_statistics
    bytes_per_row = estimate_bytes_per_row(
        statistics.source, method, text_bytes=access_path.text_bytes, neighbour_count=neighbour_count
    )
    row_count = access_path.estimated_row_count if row_statistics is None else row_statistics.usable_count
    if method is GraphMethod.SQL:
        return SqlJoinPlan(access_path, bytes_per_row, row_count, row_statistics)
    return FullScanPlan(access_path, bytes_per_row, row_count, row_statistics)


def _estimate_neighbour_count(statistics: SourceStatistics, parameters: OpticsParameters, method: GraphMethod) -> float:
    """Estimate the mean number of edges of a row."""
    row_statistics, sample = statistics.row_statistics, statistics.density_sample
    if row_statistics is None or row_statistics.extent is None:
        return min(parameters.min_pts, _MAX_ASSUMED_NEIGHBOURS)
    neighbour_bound = _compute_neighbour_bound(row_statistics, parameters, method)
    if sample is None:
        return neighbour_bound
    return min(neighbour_bound, _estimate_rows_within_eps(sample, row_statistics.usable_count, parameters))


def _compute_neighbour_bound(row_statistics: RowStatistics, parameters: OpticsParameters, method: GraphMethod) -> float:
    """Bound the edges of a row: a SQL join keeps every row within eps, and a kd-tree those that reach min_pts."""
    if method is GraphMethod.SQL:
        return math.inf
    if parameters.min_pts > row_statistics.total_weight:  # no point is a core point
        return 0
    return parameters.min_pts * row_statistics.usable_count / row_statistics.total_weight


def _estimate_rows_within_eps(sample: Array, row_count: int, parameters: OpticsParameters) -> float:
    """Estimate the mean neighbourhood size from the sample's pairs that share a grid cell of the same area."""
    cell_width = parameters.metric.estimate_coordinate_distance(math.sqrt(math.pi) * parameters.eps)
    with np.errstate(over="ignore"):
        _, cell_counts = np.unique(np.floor(sample / cell_width), axis=1, return_counts=True)
    pair_count = float(cell_counts @ (cell_counts - 1))
    return 1 + row_count * pair_count / max(1, sample.shape[1]) ** 2


def _compute_max_tile_rows(bytes_per_row: BytesPerRow, budget: MemoryBudget, request: PlanRequest) -> float:
    """Return the rows that fit both one worker's memory and one batch."""
    # The driver holds a remote tile's graph twice while it is received.
    concurrent_copies = 2 * request.remote_concurrency if request.remote_concurrency else budget.worker_count
    memory_rows = budget.array_bytes / concurrent_copies / bytes_per_row.construction
    return min(memory_rows, budget.batch_bytes / (bytes_per_row.fetch + ROW_HASH_BYTES) / TILE_SIZE_MARGIN)


def _compute_target_tile_rows(scan_plan: Plan, budget: MemoryBudget, request: PlanRequest) -> float:
    min_tile_count = 2 * request.remote_concurrency if request.remote_concurrency else 1
    requested_rows = scan_plan.row_count / (request.tile_count or min_tile_count)
    return min(_compute_max_tile_rows(scan_plan.bytes_per_row, budget, request), requested_rows)


def _exceeds_page_read_limit(plan: TiledPlan, page_samples: Sequence[Array]) -> bool:
    """Return whether tiled index scans would read more heap pages than the limit.

    If heap order is uncorrelated with location, the number of tiles per page approaches the tile count.
    """
    page_count = plan.access_path.page_count
    max_page_reads = max(MIN_PAGE_READ_LIMIT, MAX_PAGE_READS_PER_ROW * plan.row_count)
    if page_count * plan.tile_count <= max_page_reads:
        return False
    tiles_per_page = np.mean(
        [sum(compute_box_mask(tile.owned_box, sample).any() for tile in plan.tiles) for sample in page_samples]
    )
    return bool(page_count * tiles_per_page > max_page_reads)
