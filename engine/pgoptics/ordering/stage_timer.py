"""Timing the stages of a run, and reporting their progress."""

import time
from collections import deque

from pgoptics.model.run_record import Stage
from pgoptics.progress import Reporter
from pgoptics.runtime.system_resources import measure_anonymous_memory

_MEMORY_SAMPLE_SECONDS = 0.02


class StageTimer:
    """Times stages and samples peak memory. Only `add_progress` may be called from other threads than the caller's."""

    def __init__(self, reporter: Reporter) -> None:
        self.peak_memory = 0
        self._reporter = reporter
        self._seconds: dict[Stage, float] = {}
        self._stage: Stage | None = None
        self._stage_started_at = 0.0
        self._memory_sampled_at = 0.0
        self._unreported_steps: deque[int] = deque()

    @property
    def stage_seconds(self) -> dict[str, float]:
        """The elapsed time of each stage that has ended."""
        return {stage.value: seconds for stage, seconds in self._seconds.items()}

    def begin_stage(self, stage: Stage, total_steps: int | None = None) -> None:
        """End the current stage and begin `stage`. A stage that is begun again accumulates its time."""
        self.end_stage()
        self._stage = stage
        self._stage_started_at = time.perf_counter()
        self._reporter.stage(stage.value, total_steps)

    def end_stage(self) -> None:
        """End the current stage, if there is one."""
        if self._stage is None:
            return
        self.report_progress()
        self._add_seconds(self._stage, time.perf_counter() - self._stage_started_at)
        self._stage = None

    def transfer_seconds(self, source_stage: Stage, target_stage: Stage, fraction: float) -> None:
        """Attribute `fraction` of the time of `source_stage`, which has ended, to a stage that overlapped it."""
        seconds = self._seconds[source_stage] * fraction
        self._add_seconds(source_stage, -seconds)
        self._add_seconds(target_stage, seconds)

    def add_progress(self, steps: int = 1) -> None:
        """Record completed steps for the next `report_progress`."""
        self._unreported_steps.append(steps)

    def report_progress(self) -> None:
        """Pass the recorded steps to the reporter, and sample the memory in use."""
        now = time.perf_counter()
        if now > self._memory_sampled_at + _MEMORY_SAMPLE_SECONDS:
            self._memory_sampled_at = now
            self.peak_memory = max(self.peak_memory, measure_anonymous_memory())
        steps = sum(self._unreported_steps.popleft() for _ in range(len(self._unreported_steps)))
        if steps:
            self._reporter.advance(steps)

    def _add_seconds(self, stage: Stage, seconds: float) -> None:
        self._seconds[stage] = self._seconds.get(stage, 0.0) + seconds
