"""Querying the statistics that the planner needs, and no others."""

import math
from collections.abc import Sequence
from dataclasses import replace
from string.templatelib import Template

import numpy as np

from pgoptics.db.columnar_fetch import FetchQuery, Field, FieldType
from pgoptics.db.connection import Connection
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.memory_budget import MemoryBudget
from pgoptics.ordering.planner import (
    MIN_SAMPLE_SIZE,
    PlanRequest,
    SourceStatistics,
    choose_tiling_sample_size,
    needs_density_sample,
    needs_page_samples,
    needs_row_statistics,
)
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.source.access_path import build_page_condition, inspect_access_path
from pgoptics.source.column_buffers import STATUS_FIELD, ColumnBuffers
from pgoptics.source.query import Source
from pgoptics.source.row_statistics import AGGREGATE_SLICE_ROWS, collect_row_statistics
from pgoptics.source.snapshot import SnapshotConnectionPool

_SAMPLED_PAGE_COUNT = 16


def collect_source_statistics(
    connections: SnapshotConnectionPool,
    source: Source,
    budget: MemoryBudget,
    parameters: OpticsParameters,
    request: PlanRequest,
) -> SourceStatistics:
    """Return the statistics for `choose_plan`. If rows are counted, any with a fatal status raises `InputError`."""
    access_path = connections.run_task(lambda connection: inspect_access_path(connection, source))
    statistics = SourceStatistics(source, access_path)
    if not needs_row_statistics(statistics, budget, parameters, request):
        return statistics
    row_statistics = collect_row_statistics(connections, source, access_path)
    source.raise_if_fatal(row_statistics.status_counts)
    source.validate_total_weight(row_statistics.total_weight)
    statistics = replace(statistics, row_statistics=row_statistics)

    def draw_sample(sample_size: float) -> Array:
        probability = sample_size / row_statistics.usable_count
        slice_conditions = access_path.build_slice_conditions(AGGREGATE_SLICE_ROWS)
        conditions = [t"{condition:q} AND random() < {probability:l}::float8" for condition in slice_conditions]
        return np.hstack(_fetch_coordinates(connections, source, conditions, budget))

    if needs_density_sample(statistics, parameters, request):
        statistics = replace(statistics, density_sample=draw_sample(MIN_SAMPLE_SIZE))
    if (sample_size := choose_tiling_sample_size(statistics, budget, parameters, request)) is not None:
        statistics = replace(statistics, tiling_sample=draw_sample(sample_size))
    if needs_page_samples(statistics, request):
        pages = range(0, access_path.page_count, math.ceil(access_path.page_count / _SAMPLED_PAGE_COUNT))
        page_conditions = [build_page_condition(page, page + 1) for page in pages]
        statistics = replace(statistics, page_samples=_fetch_coordinates(connections, source, page_conditions, budget))
    return statistics


def _fetch_coordinates(
    connections: SnapshotConnectionPool, source: Source, conditions: Sequence[Template], budget: MemoryBudget
) -> list[Array]:
    """Return x and y of the usable rows that satisfy each condition, as arrays of shape (2, rows)."""
    x = t"{source.axis_aliases[0]:i}"
    y = t"{source.axis_aliases[1]:i}" if source.axis_count > 1 else t"0::float8"
    fields = [STATUS_FIELD, Field("x", FieldType.FLOAT, x), Field("y", FieldType.FLOAT, y)]

    def fetch_matching_rows(connection: Connection, condition: Template) -> Array:
        buffers = ColumnBuffers(source, fields, ArrayAllocator())
        fetch_query = FetchQuery(fields, source.build_validated_query(condition))
        buffers.fetch_rows(connection, fetch_query, budget.batch_bytes, connections.cancellation)
        return np.stack([buffers.pop_column("x"), buffers.pop_column("y")])

    return connections.map_tasks(fetch_matching_rows, conditions, for_fetch=True)
