"""Time tables larger than the memory budget, on heavily skewed points. Linux only.

    python benchmarks/scale.py --dsn DSN [--rows 2000000 10000000 50000000] [--memory 512MB]

The test "limited-cache" restricts the spool's page cache through a control group of its own, which needs root.
"""

import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
from commands import Measurement, create_argument_parser, print_table_header, print_table_row, time_call, time_command
from inputs import GeneratedInput

import pgoptics
from pgoptics.messages import Option
from pgoptics.model.units import format_bytes, parse_bytes

STAGES = ("plan", "read", "reduce", "walk", "write")
TESTS = ("growth", "keys", "limited-cache")


class PageCacheLimiter:
    """Limits a process's page cache, by keeping a cgroup's memory limit a fixed size above its anonymous memory."""

    def __init__(self, max_cache_bytes: int) -> None:
        self.max_cache_bytes = max_cache_bytes
        self.peak_cache_bytes = 0
        self._has_process = False
        cgroup_paths = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
        self._is_cgroup_v1 = "memory" in cgroup_paths
        if self._is_cgroup_v1:
            parent_directory = f"/sys/fs/cgroup/memory{cgroup_paths['memory']}"
        else:
            parent_directory = f"/sys/fs/cgroup{cgroup_paths['']}/.."
        self.directory = Path(parent_directory) / f"pgoptics-benchmark-{os.getpid()}"
        self.directory.mkdir()
        if self._is_cgroup_v1:
            # Without the OOM killer, a process at the limit blocks until the limit is raised.
            (self.directory / "memory.oom_control").write_text("1")

    def update_limit(self, pid: int) -> None:
        if not self._has_process:
            (self.directory / "cgroup.procs").write_text(str(pid))
            self._has_process = True
        statistics = dict(line.split() for line in (self.directory / "memory.stat").read_text().splitlines())
        anonymous_key, cache_key = ("rss", "cache") if self._is_cgroup_v1 else ("anon", "file")
        self.peak_cache_bytes = max(self.peak_cache_bytes, int(statistics[cache_key]))
        limit_path = self.directory / ("memory.limit_in_bytes" if self._is_cgroup_v1 else "memory.high")
        with suppress(OSError):  # the kernel could not reclaim enough yet; the next poll retries
            limit_path.write_text(str(int(statistics[anonymous_key]) + self.max_cache_bytes))


def measure_run(
    dsn: str,
    label: str,
    source: GeneratedInput,
    *,
    memory: str,
    eps: float = 200,
    limiter: PageCacheLimiter | None = None,
) -> Measurement:
    """Print one row of the results. The run is verified, unless it repeats another under a `limiter`."""
    database = pgoptics.connect(dsn)
    with psycopg.connect(dsn, autocommit=True) as connection:
        table = source.ensure_table(connection)
        connection.execute("CHECKPOINT")  # otherwise the run's time would include flushing earlier writes
    options = ("--eps", eps, "--min-pts", 10, "--memory", memory, "--name", "benchmark")
    on_poll = limiter.update_limit if limiter else lambda pid: None
    measurement = time_command(dsn, "run", table, *options, on_poll=on_poll)
    if measurement.peak_anonymous_bytes > parse_bytes(memory, Option.MEMORY):
        sys.exit(f"{label}: peak memory {format_bytes(measurement.peak_anonymous_bytes)} exceeds --memory {memory}")
    result = measurement.result
    verification = "" if limiter else f"{time_call(database.get_run(result['run_id']).verify).seconds:.0f} s"
    database.drop(result["run_id"])
    print_table_row(
        label,
        source.row_count,
        result["n_tiles"],
        measurement.seconds,
        1e6 * measurement.seconds / source.row_count,
        " / ".join(f"{result['stage_seconds'][stage]:.1f}" for stage in STAGES),
        *map(format_bytes, (measurement.peak_anonymous_bytes, result["spool_bytes"], measurement.disk_read_bytes)),
        verification,
    )
    return measurement


def measure_limited_cache(dsn: str, label: str, source: GeneratedInput, *, memory: str, eps: float) -> int:
    """Run without a limit, then with page cache for a tenth of the spool. Return the second run's peak cache bytes."""
    spool_bytes = measure_run(dsn, label, source, memory=memory, eps=eps).result["spool_bytes"]
    limiter = PageCacheLimiter(spool_bytes // 10)
    try:
        limited_label = f"the same, cache capped at {format_bytes(limiter.max_cache_bytes)}"
        measure_run(dsn, limited_label, source, memory=memory, eps=eps, limiter=limiter)
    finally:
        limiter.directory.rmdir()
    return limiter.peak_cache_bytes


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--rows", type=int, nargs=3, default=[2_000_000, 10_000_000, 50_000_000])
    parser.add_argument("--memory", default="512MB")
    parser.add_argument("--tests", nargs="+", default=TESTS, choices=TESTS)
    arguments = parser.parse_args()
    dsn, memory = arguments.dsn, arguments.memory
    small_row_count, medium_row_count, large_row_count = arguments.rows
    pgoptics.connect(dsn).migrate()

    timing_columns = ["seconds", "µs per point", " / ".join(STAGES)]
    resource_columns = ["memory", "spool", "read from disk"]
    print_table_header(
        f"With --memory {memory}", ["run", "points", "tiles", *timing_columns, *resource_columns, "`verify` passed in"]
    )
    if "growth" in arguments.tests:
        for row_count in (small_row_count, large_row_count):
            measure_run(dsn, "ε 200", GeneratedInput("skewed", row_count), memory=memory)
    if "keys" in arguments.tests:
        measure_run(dsn, "uuid keys", GeneratedInput("skewed", medium_row_count, has_uuid_key=True), memory=memory)
    if "limited-cache" in arguments.tests:
        source = GeneratedInput("skewed", medium_row_count)
        peak_cache_sizes = [
            format_bytes(measure_limited_cache(dsn, label, source, memory=memory, eps=eps))
            for label, eps in (("ε 200", 200), ("infinite ε", math.inf))
        ]
        print(f"\nThe peak page cache under the limits was {' and '.join(peak_cache_sizes)}.")


if __name__ == "__main__":
    main()
