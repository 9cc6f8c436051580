"""Timing subprocesses and calls, and printing Markdown tables."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import psutil

PGOPTICS_COMMAND = (sys.executable, "-P", "-m", "pgoptics")
BYTES_PER_MB = 2**20

_POLL_SECONDS = 0.01
_MAXRSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Measurement:
    seconds: float
    result: Any
    peak_resident_bytes: int = 0
    """Of a subprocess, as the operating system reports it."""
    peak_anonymous_bytes: int = 0
    """Of a polled subprocess."""
    disk_read_bytes: int = 0
    """Of a polled subprocess."""


def create_argument_parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that prints `description` verbatim."""
    return argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)


def time_process(
    command: Sequence[object],
    *,
    environment: Mapping[str, str] | None = None,
    on_poll: Callable[[int], None] | None = None,
) -> Measurement:
    """Run `command`, and exit if it fails. The result is its standard output.

    With `on_poll`, the process's memory and disk reads are sampled, and `on_poll` receives its id after each sample.
    """
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        start_time = time.perf_counter()
        with subprocess.Popen(list(map(str, command)), stdout=stdout, stderr=stderr, env=environment) as process:
            peak_anonymous_bytes, disk_read_bytes = _poll_until_exit(process.pid, on_poll) if on_poll else (0, 0)
            _, wait_status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start_time
            process.returncode = os.waitstatus_to_exitcode(wait_status)
        stdout.seek(0)
        stderr.seek(0)
        if process.returncode:
            sys.exit(f"a timed command exited with status {process.returncode}: {stderr.read()}")
        peak_resident_bytes = usage.ru_maxrss * _MAXRSS_UNIT_BYTES
        return Measurement(seconds, stdout.read(), peak_resident_bytes, peak_anonymous_bytes, disk_read_bytes)


def _poll_until_exit(pid: int, on_poll: Callable[[int], None]) -> tuple[int, int]:
    """Return the peak anonymous bytes and the bytes read from disk. The caller reaps the process."""
    process = psutil.Process(pid)
    peak_anonymous_bytes = disk_read_bytes = 0
    with suppress(psutil.ZombieProcess):
        while process.status() != psutil.STATUS_ZOMBIE:
            memory = process.memory_info()
            peak_anonymous_bytes = max(peak_anonymous_bytes, memory.rss - memory.shared)
            disk_read_bytes = process.io_counters().read_bytes
            on_poll(pid)
            time.sleep(_POLL_SECONDS)
    return peak_anonymous_bytes, disk_read_bytes


def time_command(
    dsn: str,
    *arguments: object,
    environment: Mapping[str, str] | None = None,
    on_poll: Callable[[int], None] | None = None,
) -> Measurement:
    """Run a pgoptics command on `dsn`. The result is its parsed `--json` output."""
    command = [*PGOPTICS_COMMAND, *arguments, "--json", "--dsn", dsn]
    measurement = time_process(command, environment=environment, on_poll=on_poll)
    return replace(measurement, result=json.loads(measurement.result))


def time_call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Measurement:
    """Call `function` in this process. The result is its return value."""
    start_time = time.perf_counter()
    result = function(*arguments, **keywords)
    return Measurement(time.perf_counter() - start_time, result)


def measure_median(repeat_count: int, measure: Callable[[], Measurement]) -> Measurement:
    """Return the measurement with the median duration."""
    measurements = [measure() for _ in range(repeat_count)]
    return sorted(measurements, key=lambda measurement: measurement.seconds)[repeat_count // 2]


def measure_min_seconds(repeat_count: int, function: Callable[[], Any]) -> float:
    """Return the duration of the fastest call."""
    return min(time_call(function).seconds for _ in range(repeat_count))


def print_table_header(title: str, column_names: Sequence[str]) -> None:
    print(f"\n### {title}\n")
    print_table_row(*column_names)
    print_table_row(*["---"] * len(column_names))


def print_table_row(*cells: object) -> None:
    print(f"| {' | '.join(map(_format_cell, cells))} |", flush=True)


def _format_cell(value: object) -> str:
    match value:
        case float():
            return f"{value:.3g}"
        case int():
            return f"{value:,}"
        case _:
            return str(value)
