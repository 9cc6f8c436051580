"""The pipeline: plan, read, build the graph, traverse it, and write. Importing this module loads no numba."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from string.templatelib import Template
from typing import NamedTuple

from pgoptics.db.connection import Server
from pgoptics.kernels.compilation.loader import ensure_kernels_compiled
from pgoptics.messages import Option
from pgoptics.model.options import ResourceOptions, RunOptions
from pgoptics.model.results import Estimate
from pgoptics.model.run_record import FORMAT_VERSION, RunRecord, RunStatistics, Stage
from pgoptics.model.units import parse_distance
from pgoptics.ordering.builders.base import GraphBuilder, validate_row_count
from pgoptics.ordering.builders.full_scan import FullScanGraphBuilder
from pgoptics.ordering.context import ExecutionContext, OpticsParameters
from pgoptics.ordering.diagnostics import iterate_parameter_notices, iterate_plan_notices, iterate_skip_notices
from pgoptics.ordering.memory_budget import compute_memory_budget
from pgoptics.ordering.planner import PlanRequest, choose_method, choose_plan
from pgoptics.ordering.plans import FullScanPlan, Plan, SqlJoinPlan, TiledPlan
from pgoptics.ordering.result import OrderingResult, describe_source
from pgoptics.ordering.source_statistics import collect_source_statistics
from pgoptics.ordering.stage_timer import StageTimer
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.source.introspection import is_same_database, open_source
from pgoptics.source.query import SKIP_REASONS, RowStatus, Source
from pgoptics.source.read_relations import list_read_relations
from pgoptics.source.snapshot import SnapshotConnectionPool
from pgoptics.source.value_equality import validate_key_equality
lazy from pgoptics.ordering.builders.sql_join import SqlJoinGraphBuilder
lazy from pgoptics.ordering.builders.tiled import TiledGraphBuilder
lazy from pgoptics.ordering.executors.dask import DaskScheduler, DaskTileExecutor, connect_scheduler
lazy from pgoptics.ordering.executors.threads import ThreadTileExecutor
lazy from pgoptics.ordering.output import write_ordering
lazy from pgoptics.ordering.traversal import traverse_row_graph


class _PlannedRun(NamedTuple):
    """The outcome of planning. It holds no connection."""

    source: Source
    parameters: OpticsParameters
    plan: Plan
    context: ExecutionContext


def order_table(
    server: Server,
    record: RunRecord,
    options: RunOptions,
    *,
    resources: ResourceOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
    validate_source: Callable[[Mapping[str, object]], None] | None = None,
) -> OrderingResult:
    """Store the ordering of a running run, and return the values for its row of optics.run.

    Before the rows are read, `validate_source` is called with those of the values that describe the source.
    """
    notices: list[str] = []
    min_rows = options.min_rows or 0

    def add_notices(messages: Iterable[Template]) -> None:
        for text in map(reporter.format_message, messages):
            notices.append(text)
            reporter.notice(text)

    planning = _plan_run(server, options, resources=resources, reporter=reporter, cancellation=cancellation)
    with planning as (run, connections, scheduler):
        source, parameters, plan, context = run
        add_notices(iterate_plan_notices(source, plan, has_scheduler=scheduler is not None))
        is_remote = bool(resources.source_dsn) and not is_same_database(server, connections.server)
        if plan.row_statistics is not None:
            validate_row_count(plan, plan.row_count, min_rows=min_rows, budget=context.budget)
        if validate_source is not None:
            validate_source(_describe_planned_source(source, connections, is_remote=is_remote))
        ensure_kernels_compiled(reporter, context.pool.poll_caller)
        builder = _create_graph_builder(run, connections, scheduler, min_rows)
        graph_result = builder.build_graph(source, connections, parameters, context)
        read_relations = connections.run_task(list_read_relations)

    status_counts, graph = graph_result.status_counts, graph_result.row_graph.graph
    point_count = status_counts[RowStatus.USABLE]
    traversal = traverse_row_graph(graph_result.row_graph, options.start, point_count, context)
    write_ordering(server, record, source=source, graph_result=graph_result, traversal=traversal, context=context)
    add_notices(iterate_skip_notices(status_counts, record.id))
    unit = source.coordinates.coordinate_system.unit
    add_notices(iterate_parameter_notices(traversal.ordering.rows, graph_result, parameters, unit))
    context.timer.end_stage()
    return OrderingResult(
        **describe_source(source),
        format_version=FORMAT_VERSION,
        display_axes=list(graph_result.row_graph.stored_values.display_axes) or None,
        source_is_remote=is_remote,
        read_relations=read_relations,
        eps=parameters.eps,
        min_pts=parameters.min_pts,
        start=options.start.value,
        method=plan.method.value,
        n_points=point_count,
        n_skipped=sum(status_counts[status] for status in SKIP_REASONS),
        n_tiles=plan.tile_count,
        notices=notices,
        snapshot_at=graph_result.snapshot_at,
        stats=RunStatistics(
            seconds=context.timer.stage_seconds,
            peak_memory=context.timer.peak_memory,
            spool_bytes=context.allocator.peak_spool_bytes,
            n_sites=int(graph.site_count),
            n_edges=int(graph.edge_count),
        ),
    )


def estimate_run(
    server: Server,
    options: RunOptions,
    *,
    resources: ResourceOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> Estimate:
    """Plan a run without executing it. The rows are only counted and sampled, and numba is not loaded."""
    planning = _plan_run(
        server, options, resources=resources, reporter=reporter, cancellation=cancellation, requires_exact_count=True
    )
    with planning as (run, _, scheduler):
        for message in iterate_plan_notices(run.source, run.plan, has_scheduler=scheduler is not None):
            reporter.notice(reporter.format_message(message))
    plan, budget = run.plan, run.context.budget
    return Estimate(
        rows=plan.row_count,
        method=plan.method.value,
        tiles=plan.tile_count,
        halo_share=plan.halo_fraction,
        memory_bytes=min(budget.total_bytes, budget.fixed_bytes + plan.peak_bytes),
        disk_bytes=plan.estimate_spool_bytes(budget),
    )


@contextmanager
def _plan_run(
    server: Server,
    options: RunOptions,
    *,
    resources: ResourceOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
    requires_exact_count: bool = False,
) -> Iterator[tuple[_PlannedRun, SnapshotConnectionPool, DaskScheduler | None]]:
    """Open the source and any Dask scheduler for the duration of the block, and choose a plan."""
    # The scheduler comes first, so that the budget includes the memory of Dask's client.
    with nullcontext() if resources.scheduler is None else connect_scheduler(resources.scheduler) as scheduler:
        budget = compute_memory_budget(resources)
        context = ExecutionContext.create_for(budget, StageTimer(reporter), cancellation)
        context.begin_stage(Stage.PLAN)
        source_server = Server.parse_dsn(resources.source_dsn) if resources.source_dsn else server
        with open_source(source_server, options, context.pool) as (source, connections):
            if options.key:  # the default key has a unique index
                connections.run_task(lambda connection: validate_key_equality(connection, source))
            metres_per_unit = source.coordinates.coordinate_system.metres_per_unit
            eps = math.inf if options.eps is None else parse_distance(options.eps, metres_per_unit, Option.EPS)
            parameters = OpticsParameters(eps, options.min_pts, source.metric)
            request = PlanRequest(
                method=choose_method(source, options.method, eps),
                tile_count=resources.tiles,
                remote_concurrency=None if scheduler is None else scheduler.max_concurrency,
                requires_exact_count=requires_exact_count,
            )
            statistics = collect_source_statistics(connections, source, budget, parameters, request)
            plan = choose_plan(statistics, budget, parameters, request)
            del statistics  # its samples are outside the budget, and this frame lives until the graph is built
            yield _PlannedRun(source, parameters, plan, context), connections, scheduler


def _describe_planned_source(
    source: Source, connections: SnapshotConnectionPool, *, is_remote: bool
) -> dict[str, object]:
    """Return the columns of optics.run that are known before the rows are read."""
    description = describe_source(source)
    # A source without rows has SRID 0 too, but unlike one with rows, it is compatible with every SRID.
    usable_row_query = t"SELECT FROM ({source.build_usable_query():q}) AS usable_rows LIMIT 1"
    is_empty = description["srid"] == 0 and not connections.run_task(
        lambda connection: connection.execute(usable_row_query).rowcount
    )
    return {
        **description,
        "format_version": FORMAT_VERSION,
        "source_is_remote": is_remote,
        "read_relations": connections.run_task(list_read_relations),
        "n_points": 0 if is_empty else None,
    }


def _create_graph_builder(
    run: _PlannedRun, connections: SnapshotConnectionPool, scheduler: DaskScheduler | None, min_rows: float
) -> GraphBuilder:
    match run.plan:
        case FullScanPlan() as plan:
            return FullScanGraphBuilder(plan, min_rows)
        case SqlJoinPlan() as plan:
            return SqlJoinGraphBuilder(plan, min_rows)
        case TiledPlan() as plan:
            if scheduler is None:
                return TiledGraphBuilder(plan, ThreadTileExecutor(connections, run.context))
            return TiledGraphBuilder(plan, DaskTileExecutor(scheduler, run.source, connections, run.context))
