"""The interface of a graph builder, and the steps that builders share."""

from dataclasses import replace
from string.templatelib import Template
from typing import Protocol

from pgoptics.db.connection import Connection
from pgoptics.errors import PgopticsError
from pgoptics.kernels.compilation.loader import load_kernels_in_background
from pgoptics.messages import Option
from pgoptics.model.run_record import Stage
from pgoptics.ordering.context import ExecutionContext, OpticsParameters
from pgoptics.ordering.memory_budget import MemoryBudget, require_spool_space
from pgoptics.ordering.plans import FullScanPlan, Plan, SqlJoinPlan
from pgoptics.source.column_buffers import ColumnBuffers, build_row_fetch, list_row_fields
from pgoptics.source.query import Source
from pgoptics.source.snapshot import SnapshotConnectionPool
lazy from pgoptics.ordering.graph_construction import GraphResult

MAX_SLICE_ROWS = 2**17

_BATCH_TO_SLICE_RATIO = 4  # lets a slice hold several times its estimated rows, and still fit one batch
_CAPACITY_MARGIN = 1.05


class GraphBuilder(Protocol):
    """Executes one type of plan."""

    def build_graph(
        self,
        source: Source,
        connections: SnapshotConnectionPool,
        parameters: OpticsParameters,
        context: ExecutionContext,
    ) -> GraphResult:
        """Read the usable rows of `source`, and return the graph that the traversal needs."""


def validate_row_count(plan: Plan, row_count: int, *, min_rows: float, budget: MemoryBudget) -> None:
    """Raise `PgopticsError` if `row_count` usable rows are fewer than `min_rows`, or too many for the spool."""
    if row_count < min_rows:
        outcome = "this" if row_count else "an empty"
        allowing_option = Option.MIN_ROWS.with_value(row_count)
        raise PgopticsError(
            t"the source has {row_count:,} usable rows, below {Option.MIN_ROWS.with_value(min_rows)}",
            hint=t"check the source and {Option.WHERE}, or allow {outcome} result with {allowing_option}",
        )
    require_spool_space(budget, replace(plan, row_count=row_count).estimate_spool_bytes(budget))


def scan_source(
    source: Source,
    connections: SnapshotConnectionPool,
    context: ExecutionContext,
    *,
    plan: FullScanPlan | SqlJoinPlan,
    min_rows: float,
) -> ColumnBuffers:
    """Fetch every usable row, on several connections if the source can be sliced, while the kernels load.

    If the planner did not count the rows, their number is validated here.
    """
    budget = context.budget
    slice_rows = min(MAX_SLICE_ROWS, budget.batch_bytes / plan.bytes_per_row.fetch / _BATCH_TO_SLICE_RATIO)
    conditions = plan.access_path.build_slice_conditions(max(1, int(slice_rows)))
    # If any array must be spooled, the stored geometry and time go first, because only the writer reads them.
    reserved_fraction = 1.0 if plan.estimate_spool_bytes(budget) else 0.0
    rows = ColumnBuffers(
        source,
        list_row_fields(source),
        context.allocator,
        _CAPACITY_MARGIN * plan.row_count,
        stored_reserved_fraction=reserved_fraction,
    )

    def fetch_slice(connection: Connection, condition: Template) -> None:
        fetch_query = build_row_fetch(
            source,
            condition,
            expected_row_count=plan.row_count / len(conditions),
            row_limit=plan.compute_batch_rows(budget),
        )
        rows.fetch_rows(connection, fetch_query, budget.batch_bytes, context.cancellation)
        context.timer.add_progress()

    with load_kernels_in_background():
        context.begin_stage(Stage.READ, len(conditions))
        connections.map_tasks(fetch_slice, conditions, for_fetch=True)
    if plan.row_statistics is None:
        validate_row_count(plan, rows.row_count, min_rows=min_rows, budget=budget)
    return rows
