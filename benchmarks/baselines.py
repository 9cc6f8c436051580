"""Timing other implementations on an array, each in a subprocess that is killed at a timeout.

Implementations break ties differently, so results are compared by an invariant: the total weight of the minimum
spanning forest under mutual reachability, which every OPTICS ordering contains.
"""

import math
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
lazy from quitefastmst import mst_euclid
lazy from sklearn.cluster import OPTICS

# Debian's launcher fails on Java 17, so the class path is given explicitly.
_ELKI_JARS = (Path("/usr/share/java/elki.jar"), Path("/usr/share/java/trove-3.jar"))
_ELKI_MAIN_CLASS = "de.lmu.ifi.dbs.elki.application.KDDCLIApplication"
_ELKI_MAX_CHECKED_ROWS = 100_000  # ELKI takes far longer to write an ordering than to compute it
_R_SCRIPT = """
arguments <- commandArgs(TRUE)
path <- arguments[1]
points <- matrix(readBin(path, "double", file.size(path) / 8), ncol = as.integer(arguments[2]), byrow = TRUE)
eps <- as.numeric(arguments[3])
min_pts <- as.integer(arguments[4])
invisible(dbscan::optics(points[1:50, ], minPts = 2))
cat("ready\\n"); flush(stdout())
seconds <- system.time(result <- dbscan::optics(points, eps = eps, minPts = min_pts))[["elapsed"]]
cat("seconds", seconds, "\\n"); flush(stdout())
writeBin(result$reachdist, paste0(path, ".out"))
"""


@dataclass(frozen=True)
class OrderingProblem:
    points: np.ndarray
    eps: float
    min_pts: int
    core_distances: np.ndarray
    """In row order."""


class BaselineResult(NamedTuple):
    seconds: float
    """Excluding start-up and input parsing. Infinite after a timeout."""
    forest_weight: float
    """NaN if the ordering is not available."""


_TIMED_OUT = BaselineResult(math.inf, math.nan)


def compute_forest_weight(reachability: np.ndarray, core_distances: np.ndarray) -> float:
    weights = np.maximum(reachability, core_distances)
    return float(weights[np.isfinite(weights)].sum())


def list_installed_baselines() -> list[str]:
    installed = {
        "R dbscan": shutil.which("Rscript"),
        "ELKI": _ELKI_JARS[0].exists(),
        "scikit-learn": find_spec("sklearn"),
        "quitefastmst": find_spec("quitefastmst"),
    }
    return [name for name, is_installed in installed.items() if is_installed]


def time_baseline(name: str, problem: OrderingProblem, timeout_seconds: float) -> BaselineResult:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "points"
        if name == "ELKI":
            return _time_elki(path, problem, timeout_seconds)
        problem.points.tofile(path)
        program = ["Rscript", "-e", _R_SCRIPT] if name == "R dbscan" else [sys.executable, __file__, name]
        eps_argument = "Inf" if problem.eps == math.inf else problem.eps
        command = [*program, path, problem.points.shape[1], eps_argument, problem.min_pts]
        output = _run_with_timeout(command, timeout_seconds, start_marker="ready", stop_marker="seconds")
        if output is None:
            return _TIMED_OUT
        distances = np.fromfile(f"{path}.out")
    seconds = float(output.split("seconds")[1].split()[0])
    if name == "quitefastmst":  # it returns the edge weights of the whole spanning tree
        return BaselineResult(seconds, float(distances[distances <= problem.eps].sum()))
    return BaselineResult(seconds, compute_forest_weight(distances, problem.core_distances))


def _time_elki(path: Path, problem: OrderingProblem, timeout_seconds: float) -> BaselineResult:
    np.savetxt(path, problem.points, "%.17g")
    output_directory = Path(f"{path}.out")
    is_checked = len(problem.points) <= _ELKI_MAX_CHECKED_ROWS
    command = [
        *("java", "-cp", ":".join(map(str, _ELKI_JARS)), _ELKI_MAIN_CLASS),
        *("-dbc.in", path, "-time", "-db.index", "tree.spatial.kd.SmallMemoryKDTree"),
        *("-algorithm", "clustering.optics.OPTICSHeap", "-optics.minpts", problem.min_pts),
        *("-evaluator", "NoAutomaticEvaluation"),
    ]
    if problem.eps < math.inf:
        command += ["-optics.epsilon", problem.eps]
    result_handler = ["ResultWriter", "-out", output_directory] if is_checked else ["DiscardResultHandler"]
    command += ["-resulthandler", *result_handler]
    output = _run_with_timeout(command, timeout_seconds, start_marker=".load:", stop_marker="OPTICSHeap.runtime:")
    if output is None:
        return _TIMED_OUT
    milliseconds = re.findall(r"(?:construction|OPTICSHeap\.runtime): (\d+) ms", output)
    seconds = sum(map(int, milliseconds)) / 1000
    if not is_checked:
        return BaselineResult(seconds, math.nan)
    ordering_text = "".join(file.read_text() for file in output_directory.glob("*order*"))
    reachability = np.full(len(problem.points), np.inf)
    for row_number, distance in re.findall(r"ID=(\d+) .*reachdist=(\S+)", ordering_text):
        reachability[int(row_number) - 1] = float(distance)
    return BaselineResult(seconds, compute_forest_weight(reachability, problem.core_distances))


def _run_with_timeout(
    command: Sequence[object], timeout_seconds: float, *, start_marker: str, stop_marker: str
) -> str | None:
    """Return the output of `command`, or None if `stop_marker` is not printed within the timeout of `start_marker`."""
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    ) as process:
        output, deadline = "", None
        while True:
            is_timing = deadline is not None and stop_marker not in output
            remaining_seconds = max(0, deadline - time.monotonic()) if is_timing else None
            readable_streams, _, _ = select.select([process.stdout], [], [], remaining_seconds)
            if not readable_streams:
                os.killpg(process.pid, signal.SIGKILL)
                return None
            if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                break
            output += chunk.decode(errors="replace")
            if deadline is None and start_marker in output:
                deadline = time.monotonic() + timeout_seconds
    if stop_marker not in output:
        sys.exit(f"{command[0]} failed: {output[-2000:]}")
    return output


def _load_python_baseline(name: str, eps: float, min_pts: int) -> Callable[[np.ndarray], np.ndarray]:
    """Resolve the lazy import here, so that it is not timed."""
    if name == "quitefastmst":
        compute_tree = partial(mst_euclid, M=min_pts - 1)
        return lambda points: compute_tree(points)[0]
    estimator = OPTICS(min_samples=min_pts, max_eps=eps, cluster_method="dbscan")
    return lambda points: estimator.fit(points).reachability_


def run_python_baseline() -> None:
    """Act as the subprocess of `time_baseline`, with the same arguments and output as the R script."""
    name, path, dimension_count, eps, min_pts = sys.argv[1:]
    compute_distances = _load_python_baseline(name, float(eps), int(min_pts))
    points = np.fromfile(path).reshape(-1, int(dimension_count))
    print("ready", flush=True)
    start_time = time.perf_counter()
    distances = compute_distances(points)
    print("seconds", time.perf_counter() - start_time, flush=True)
    distances.tofile(f"{path}.out")


if __name__ == "__main__":
    run_python_baseline()
