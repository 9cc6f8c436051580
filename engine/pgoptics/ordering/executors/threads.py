"""Running tiles in this process."""

from dataclasses import dataclass

from pgoptics.ordering.context import ExecutionContext
from pgoptics.ordering.executors.base import TileResult, TileTask
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.snapshot import SnapshotConnectionPool


@dataclass(frozen=True)
class ThreadTileExecutor:
    """Implements `TileExecutor`, and never declines a task."""

    connections: SnapshotConnectionPool
    context: ExecutionContext
    threads_per_tile: int = 1

    @property
    def max_concurrency(self) -> int:
        """The number of tiles that the budget's threads can work on."""
        return self.context.budget.worker_count // self.threads_per_tile

    def execute_task(self, task: TileTask) -> TileResult:
        """Run `task` on the current thread, and on further ones if `threads_per_tile` is above 1."""
        pool = ThreadPool(self.threads_per_tile, self.context.cancellation)
        return task.build_tile_graph(self.connections.borrow_connection(for_fetch=True), self.context.allocator, pool)
