"""Choosing a plan from synthetic statistics, without a server."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pgoptics import InputError
from pgoptics.db.catalog import Relation
from pgoptics.db.columns import Column
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.model.geometry import GeometryClass, GeometryProfile
from pgoptics.model.options import GraphMethod
from pgoptics.ordering.context import OpticsParameters
from pgoptics.ordering.memory_budget import MB, MemoryBudget
from pgoptics.ordering.planner import (
    PlanRequest,
    SourceStatistics,
    choose_method,
    choose_plan,
    choose_tiling_sample_size,
    needs_density_sample,
    needs_page_samples,
    needs_row_statistics,
)
from pgoptics.ordering.plans import FullScanPlan, SqlJoinPlan, TiledPlan
from pgoptics.ordering.tiling import compute_box_mask
from pgoptics.source.access_path import AccessPath
from pgoptics.source.coordinates.geometry import GeometryCoordinates
from pgoptics.source.query import RowStatus, Source
from pgoptics.source.row_statistics import RowStatistics

EXTENT_WIDTH = 100_000
BUDGET = MemoryBudget(
    total_bytes=300 * MB,
    worker_count=2,
    fixed_bytes=108 * MB,
    array_bytes=128 * MB,
    batch_bytes=8 * MB,
    spool_directory=Path("spool"),
)
SMALL_ROW_COUNT, LARGE_ROW_COUNT = 100_000, 5_000_000


def make_source(geometry_class=GeometryClass.POINT):
    geometry_column = Column("geom", "geometry", "geometry", "geometry", None)
    coordinates = GeometryCoordinates(geometry_column, GeometryProfile(False, geometry_class=geometry_class))
    return Source(Relation(1, "public", "points", "r"), (Column("id", "bigint", "int8", "bigint", 1),), coordinates)


def make_parameters(eps=100.0, min_pts=5):
    return OpticsParameters(eps, min_pts, make_source().metric)


def make_statistics(row_count, **access_fields):
    access_path = AccessPath(row_count, text_bytes=0, is_repeatable=True, has_spatial_index=True, page_count=0)
    return SourceStatistics(make_source(), replace(access_path, **access_fields))


def generate_uniform_sample(count, seed=0):
    return np.random.default_rng(seed).uniform(0, EXTENT_WIDTH, (2, int(count)))


def collect_uniform_statistics(row_count, parameters, request, **access_fields):
    """Return the statistics that the planner asks for, for uniformly distributed rows."""
    statistics = make_statistics(row_count, **access_fields)
    if needs_row_statistics(statistics, BUDGET, parameters, request):
        extent = BoundingBox(0, 0, EXTENT_WIDTH, EXTENT_WIDTH) if row_count else None
        row_statistics = RowStatistics(Counter({RowStatus.USABLE: row_count}), extent, row_count)
        statistics = replace(statistics, row_statistics=row_statistics)
    if needs_density_sample(statistics, parameters, request):
        statistics = replace(statistics, density_sample=generate_uniform_sample(20_000))
    if sample_size := choose_tiling_sample_size(statistics, BUDGET, parameters, request):
        statistics = replace(statistics, tiling_sample=generate_uniform_sample(sample_size))
    return statistics


def plan_uniform_table(row_count, *, eps=100.0, min_pts=5, request=None, **access_fields):
    parameters, request = make_parameters(eps, min_pts), request or PlanRequest()
    statistics = collect_uniform_statistics(row_count, parameters, request, **access_fields)
    return choose_plan(statistics, BUDGET, parameters, request)


def test_table_that_fits_in_memory_is_scanned_without_statistics():
    plan = plan_uniform_table(SMALL_ROW_COUNT)
    assert isinstance(plan, FullScanPlan)
    assert plan.row_statistics is None
    assert (plan.method, plan.tile_count, plan.halo_fraction) == ("tiles", 1, 0)
    assert (plan.bytes_per_row, plan.estimate_spool_bytes(BUDGET)) == ((25, 121, 193, 191), 0)


def test_exact_count_is_collected_on_request_even_if_source_is_not_repeatable():
    plan = plan_uniform_table(SMALL_ROW_COUNT, request=PlanRequest(requires_exact_count=True), is_repeatable=False)
    assert isinstance(plan, FullScanPlan)
    assert plan.row_statistics.usable_count == SMALL_ROW_COUNT


def test_table_larger_than_memory_is_tiled():
    plan = plan_uniform_table(LARGE_ROW_COUNT)
    assert isinstance(plan, TiledPlan)
    assert plan.method == "tiles"
    assert max(tile.expected_row_count for tile in plan.tiles) <= plan.max_tile_rows
    assert 0 < plan.halo_fraction < 0.1
    assert plan.estimate_spool_bytes(BUDGET) > BUDGET.array_bytes


def test_tiles_own_each_point_exactly_once():
    points = generate_uniform_sample(5000, seed=1) * 3 - EXTENT_WIDTH
    tiles = plan_uniform_table(LARGE_ROW_COUNT).tiles
    boundary_points = np.array([tile.clipped_box[:2] for tile in tiles]).T
    owner_counts = sum(compute_box_mask(tile.owned_box, np.hstack([points, boundary_points])) for tile in tiles)
    assert set(owner_counts) == {1}


@pytest.mark.parametrize(
    "options",
    [{"eps": math.inf}, {"eps": EXTENT_WIDTH}, {"has_spatial_index": False}, {"is_repeatable": False}],
    ids=["infinite eps", "dominant halo", "no index", "not repeatable"],
)
def test_large_table_is_scanned_if_tiles_are_unusable(options):
    assert isinstance(plan_uniform_table(LARGE_ROW_COUNT, **options), FullScanPlan)


@pytest.mark.parametrize(
    ("plan_request", "min_tile_count", "max_tile_count"),
    [(PlanRequest(tile_count=7), 7, 7), (PlanRequest(remote_concurrency=3), 6, 12)],
)
def test_small_table_is_tiled_on_request(plan_request, min_tile_count, max_tile_count):
    assert min_tile_count <= plan_uniform_table(SMALL_ROW_COUNT, request=plan_request).tile_count <= max_tile_count


def test_empty_table_is_scanned_despite_requested_tiles():
    plan = plan_uniform_table(0, request=PlanRequest(tile_count=4))
    assert isinstance(plan, FullScanPlan)
    assert plan.peak_bytes == 0


def test_sql_method_is_never_tiled_and_grows_with_eps():
    request = PlanRequest(GraphMethod.SQL, tile_count=4)
    small_plan, large_plan = (plan_uniform_table(LARGE_ROW_COUNT, eps=eps, request=request) for eps in (100, 1000))
    assert isinstance(small_plan, SqlJoinPlan)
    assert small_plan.method == "sql"
    assert large_plan.peak_bytes > 50 * small_plan.peak_bytes


def test_large_min_pts_is_bounded_by_rows_within_eps():
    bounded_plan, unbounded_plan = (
        plan_uniform_table(LARGE_ROW_COUNT, eps=eps, min_pts=2000) for eps in (100, math.inf)
    )
    assert bounded_plan.bytes_per_row.graph < 300
    assert unbounded_plan.bytes_per_row.graph > 12_000


@pytest.mark.parametrize(
    ("page_width", "plan_request", "expected_type"),
    [
        (EXTENT_WIDTH, PlanRequest(), FullScanPlan),
        (10, PlanRequest(), TiledPlan),
        (EXTENT_WIDTH, PlanRequest(tile_count=30), TiledPlan),
    ],
    ids=["uncorrelated", "correlated", "forced"],
)
def test_tiling_depends_on_heap_order_correlation(page_width, plan_request, expected_type):
    parameters = make_parameters()
    statistics = collect_uniform_statistics(LARGE_ROW_COUNT, parameters, plan_request, page_count=1_000_000)
    if needs_page_samples(statistics, plan_request):
        page_samples = [generate_uniform_sample(100, seed) * page_width / EXTENT_WIDTH for seed in range(16)]
        statistics = replace(statistics, page_samples=page_samples)
    assert isinstance(choose_plan(statistics, BUDGET, parameters, plan_request), expected_type)


@pytest.mark.parametrize(
    ("geometry_class", "requested", "expected"),
    [
        (GeometryClass.POINT, None, GraphMethod.TILES),
        (GeometryClass.SINGLE_MULTIPOINT, None, GraphMethod.TILES),
        (GeometryClass.POINT, GraphMethod.SQL, GraphMethod.SQL),
        (GeometryClass.NON_POINT, None, GraphMethod.SQL),
    ],
)
def test_choose_method_by_geometry_class(geometry_class, requested, expected):
    assert choose_method(make_source(geometry_class), requested, 1.0) is expected


def test_choose_method_rejects_infinite_eps_for_sql():
    with pytest.raises(InputError, match="method='sql' requires a finite eps"):
        choose_method(make_source(), GraphMethod.SQL, math.inf)
