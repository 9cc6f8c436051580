"""Building the graph tile by tile."""

from dataclasses import dataclass
from functools import partial

from pgoptics.errors import PgopticsError
from pgoptics.model.run_record import Stage
from pgoptics.ordering.context import ExecutionContext, OpticsParameters
from pgoptics.ordering.executors.base import TileExecutor, TileTask, TileTiming
from pgoptics.ordering.executors.threads import ThreadTileExecutor
from pgoptics.ordering.planner import TILE_SIZE_MARGIN
from pgoptics.ordering.plans import TiledPlan
from pgoptics.ordering.tiling import Tile
from pgoptics.source.query import Source
from pgoptics.source.row_checksum import CHECKSUM_MODULUS
from pgoptics.source.snapshot import SnapshotConnectionPool
lazy from pgoptics.ordering.graph_construction import GraphResult
lazy from pgoptics.ordering.graph_merger import GraphMerger


@dataclass(frozen=True)
class TiledGraphBuilder:
    """Implements `GraphBuilder`."""

    plan: TiledPlan
    executor: TileExecutor

    def build_graph(
        self,
        source: Source,
        connections: SnapshotConnectionPool,
        parameters: OpticsParameters,
        context: ExecutionContext,
    ) -> GraphResult:
        """Run the tiles on the executor, and merge their graphs.

        A tile that is too large for one worker, or that the executor declines, is run afterwards on all local threads.
        """
        plan, budget = self.plan, context.budget
        merger = GraphMerger(source, context.allocator, plan.total_tile_rows, plan.bytes_per_row.graph)
        max_row_count = TILE_SIZE_MARGIN * plan.max_tile_rows
        regular_tiles = [tile for tile in plan.tiles if tile.expected_row_count <= max_row_count]
        deferred_tiles = [tile for tile in plan.tiles if tile.expected_row_count > max_row_count]
        checksums: list[int] = []
        timings: list[TileTiming] = []

        def process_tile(executor: TileExecutor, tile: Tile) -> None:
            task = TileTask(source, parameters, tile, budget.batch_bytes, plan.compute_batch_rows(budget))
            result = executor.execute_task(task)
            if result is None:
                deferred_tiles.append(tile)
                return
            merger.append_graph(result.row_graph)
            checksums.append(result.checksum)
            timings.append(result.timing)
            context.timer.add_progress()

        def process_tiles(executor: TileExecutor, tiles: list[Tile]) -> None:
            context.pool.map_tasks(partial(process_tile, executor), tiles, max_concurrency=executor.max_concurrency)

        context.begin_stage(Stage.READ, plan.tile_count)
        process_tiles(self.executor, regular_tiles)
        process_tiles(ThreadTileExecutor(connections, context, threads_per_tile=budget.worker_count), deferred_tiles)
        if sum(checksums) % CHECKSUM_MODULUS != plan.row_statistics.checksum:
            raise PgopticsError(
                "the checksum of the rows that the tiles read differs from that of the source",
                hint="declare functions that depend on the session STABLE, not IMMUTABLE, or REINDEX the spatial index",
            )
        context.begin_stage(Stage.BUILD_GRAPH)
        # Reading and building overlap, so the elapsed time is divided in proportion to the tiles' own timings.
        build_fraction = sum(timing.build_seconds for timing in timings) / (sum(map(sum, timings)) or 1)
        context.timer.transfer_seconds(Stage.READ, Stage.BUILD_GRAPH, build_fraction)
        return GraphResult(
            row_graph=merger.build_merged_graph(),
            edge_metric=parameters.metric,
            status_counts=plan.row_statistics.status_counts,
            connection_count=connections.connection_count,
            snapshot_at=connections.snapshot.snapshot_at,
        )
