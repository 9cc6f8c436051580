"""Building the graph of a whole source with one kd-tree."""

from dataclasses import dataclass

from pgoptics.model.run_record import Stage
from pgoptics.ordering.builders.base import scan_source
from pgoptics.ordering.context import ExecutionContext, OpticsParameters
from pgoptics.ordering.plans import FullScanPlan
from pgoptics.source.query import Source
from pgoptics.source.snapshot import SnapshotConnectionPool
lazy from pgoptics.ordering.graph_construction import GraphResult, build_row_graph


@dataclass(frozen=True)
class FullScanGraphBuilder:
    """Implements `GraphBuilder`."""

    plan: FullScanPlan
    min_rows: float

    def build_graph(
        self,
        source: Source,
        connections: SnapshotConnectionPool,
        parameters: OpticsParameters,
        context: ExecutionContext,
    ) -> GraphResult:
        """Scan the source, then build its graph on all threads."""
        rows = scan_source(source, connections, context, plan=self.plan, min_rows=self.min_rows)
        context.begin_stage(Stage.BUILD_GRAPH)
        return GraphResult(
            row_graph=build_row_graph(rows, source, parameters, allocator=context.allocator, pool=context.pool),
            edge_metric=parameters.metric,
            status_counts=rows.status_counts,
            connection_count=connections.connection_count,
            snapshot_at=connections.snapshot.snapshot_at,
        )
