"""Dividing a run's memory between threads, fetch batches and arrays."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pgoptics.errors import InputError, PgopticsError
from pgoptics.kernels.compilation.cache import are_kernels_loaded
from pgoptics.messages import Option
from pgoptics.model.options import ResourceOptions
from pgoptics.model.units import format_bytes, parse_bytes
from pgoptics.runtime.system_resources import (
    choose_spool_directory,
    count_processors,
    measure_anonymous_memory,
    measure_available_memory,
)

MB = 2**20

_NUMBA_BYTES = 90 * MB  # the library and the loaded kernels
_UNBUDGETED_BYTES = 24 * MB  # small arrays, the traversal's batch and the writer's buffer
_MIN_WORKER_BYTES = 32 * MB
_MAX_BATCH_BYTES = 64 * MB
_COPIES_PER_BATCH = 4  # libpq's socket buffer, which grows by doubling, its result, and the Python bytes
_MAX_DEFAULT_WORKERS = 16


@dataclass(frozen=True)
class MemoryBudget:
    """The memory, threads and spool directory that a run may use."""

    total_bytes: int
    worker_count: int
    fixed_bytes: int
    """The part of `total_bytes` that does not depend on the table."""
    array_bytes: int
    """The part of `total_bytes` that the array allocator manages."""
    batch_bytes: int
    """The maximum size of one fetched batch."""
    spool_directory: Path


def estimate_fixed_bytes() -> int:
    """Return the memory that the process already uses, plus what a run of any size adds."""
    kernel_bytes = 0 if are_kernels_loaded() else _NUMBA_BYTES
    return measure_anonymous_memory() + _UNBUDGETED_BYTES + kernel_bytes


def compute_memory_budget(resources: ResourceOptions) -> MemoryBudget:
    """Divide the requested memory, or by default half of the available memory."""
    fixed_bytes = estimate_fixed_bytes()
    min_bytes = fixed_bytes + _MIN_WORKER_BYTES
    if resources.memory is None:
        total_bytes = max(min_bytes, measure_anonymous_memory() + measure_available_memory() // 2)
    else:
        total_bytes = parse_bytes(resources.memory, Option.MEMORY)
    if total_bytes < min_bytes:
        # Rounded up with a margin, so that the figure is also sufficient for the next process.
        suggested_megabytes = (min_bytes // (16 * MB) + 2) * 16
        raise InputError(
            t"{Option.MEMORY} is below the minimum for a run, got {resources.memory}",
            hint=f"give at least {suggested_megabytes}MB",
        )
    variable_bytes = total_bytes - fixed_bytes
    requested_workers = resources.workers or min(count_processors(), _MAX_DEFAULT_WORKERS)
    worker_count = min(requested_workers, variable_bytes // _MIN_WORKER_BYTES)
    # Batches take at most a third of each worker's memory.
    batch_bytes = min(variable_bytes // worker_count // (3 * _COPIES_PER_BATCH), _MAX_BATCH_BYTES)
    return MemoryBudget(
        total_bytes=total_bytes,
        worker_count=worker_count,
        fixed_bytes=fixed_bytes,
        array_bytes=variable_bytes - worker_count * _COPIES_PER_BATCH * batch_bytes,
        batch_bytes=batch_bytes,
        spool_directory=choose_spool_directory(resources.spool),
    )


def require_spool_space(budget: MemoryBudget, required_bytes: int) -> None:
    """Raise `PgopticsError` unless the spool directory has `required_bytes` free."""
    if required_bytes and (free_bytes := shutil.disk_usage(budget.spool_directory).free) < required_bytes:
        raise PgopticsError(
            f"the spool requires about {format_bytes(required_bytes)},"
            f" but '{budget.spool_directory}' has {format_bytes(free_bytes)} free",
            hint=t"choose another directory with {Option.SPOOL}, or raise {Option.MEMORY}",
        )
