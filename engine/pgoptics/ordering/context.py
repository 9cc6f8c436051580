"""What the stages of a run share: the algorithm's parameters, and the resources to execute it with."""

from dataclasses import dataclass

from pgoptics.metrics.base import SqlMetric
from pgoptics.model.run_record import Stage
from pgoptics.ordering.memory_budget import MemoryBudget
from pgoptics.ordering.stage_timer import StageTimer
from pgoptics.runtime.allocator import ArrayAllocator
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import ThreadPool


@dataclass(frozen=True)
class OpticsParameters:
    """The parameters of OPTICS. `eps` is in the metric's reported unit, and is infinite if there is no limit."""

    eps: float
    min_pts: int
    metric: SqlMetric


@dataclass(frozen=True)
class ExecutionContext:
    """The process-local resources of a run. It holds no connection, so it is valid from the first stage to the last."""

    budget: MemoryBudget
    allocator: ArrayAllocator
    pool: ThreadPool
    timer: StageTimer

    @classmethod
    def create_for(cls, budget: MemoryBudget, timer: StageTimer, cancellation: CancellationToken) -> ExecutionContext:
        """Create the allocator and the thread pool that `budget` allows."""
        allocator = ArrayAllocator(budget.array_bytes, budget.spool_directory)
        return cls(budget, allocator, ThreadPool(budget.worker_count, cancellation, timer.report_progress), timer)

    @property
    def cancellation(self) -> CancellationToken:
        """The token that is cancelled with the run, and also when any of its tasks fails."""
        return self.pool.cancellation

    def begin_stage(self, stage: Stage, total_steps: int | None = None) -> None:
        """Begin `stage`, unless the run is cancelled."""
        self.cancellation.raise_if_cancelled()
        self.timer.begin_stage(stage, total_steps)
