"""Time each extraction against its fastest baseline, and again on a larger table.

    python benchmarks/extraction.py --dsn DSN [--file points.csv.gz] [--rows N] [--scale-factor 10] [--publish]

The file has columns x and y in metres. Without one, random clusters of many densities are generated. The larger table
consists of translated copies of the first. Server memory is shown if the server is on this machine.
"""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from string.templatelib import Template

import numpy as np
import pandas as pd
import psutil
import psycopg
from commands import BYTES_PER_MB, create_argument_parser, measure_min_seconds, time_command
from sklearn.cluster import cluster_optics_xi
from sklearn.metrics import adjusted_rand_score
lazy from fast_hdbscan import HDBSCAN

import pgoptics

TABLE = "benchmark_extraction"
PUBLISHED_TABLE = f"{TABLE}_map"
FINITE_RUN, INFINITE_RUN = TABLE, f"{TABLE}_unlimited"
EPS, MIN_PTS, XI = 1000, 10, 0.05

_FINITE_ID, _INFINITE_ID = t"optics.latest({FINITE_RUN:l})", t"optics.latest({INFINITE_RUN:l})"
_DBSCAN_QUERY = t"SELECT count(cluster_id), max(cluster_id) FROM optics.dbscan({_FINITE_ID:q}, {EPS:l})"
_LABEL_QUERIES = frozendict(
    {
        "dbscan": _DBSCAN_QUERY,
        "xi": t"SELECT count(cluster_id) FROM optics.xi({_FINITE_ID:q}, {XI:l})",
        "xi, smallest clusters": t"SELECT count(cluster_id) FROM optics.xi({_FINITE_ID:q}, {XI:l}, {MIN_PTS:l})",
        "hdbscan": t"SELECT count(cluster_id) FROM optics.hdbscan({_INFINITE_ID:q})",
        "hdbscan, smallest clusters": t"SELECT count(cluster_id) FROM optics.hdbscan({_INFINITE_ID:q}, {MIN_PTS:l})",
    }
)


def read_points(file: Path, row_count: int | None) -> np.ndarray:
    return np.ascontiguousarray(pd.read_csv(file, usecols=["x", "y"], nrows=row_count), dtype=float)


def generate_points(row_count: int) -> np.ndarray:
    random, cluster_count = np.random.default_rng(0), 300
    cluster_indexes = random.integers(0, cluster_count, row_count)
    deviations = random.lognormal(7.5, 0.8, (cluster_count, 1))
    centres = random.uniform(0, 600_000, (cluster_count, 2))
    return (centres[cluster_indexes] + random.normal(size=(row_count, 2)) * deviations[cluster_indexes]).round()


@contextmanager
def sample_backend_memory(connection: psycopg.Connection) -> Iterator[list[int]]:
    """Yield a growing list of the backend's private resident bytes. It stays empty if the server is remote."""
    samples: list[int] = []
    stop_event = threading.Event()

    def collect_samples() -> None:
        with suppress(psutil.Error, AttributeError):
            backend = psutil.Process(connection.info.backend_pid)
            while "postgres" in backend.name() and not stop_event.wait(0.02):
                memory = backend.memory_info()
                samples.append(memory.rss - memory.shared)

    sampler = threading.Thread(target=collect_samples)
    sampler.start()
    try:
        yield samples
    finally:
        stop_event.set()
        sampler.join()


def time_query(dsn: str, label: str, query: Template, *, row_count: int, repeat_count: int) -> float:
    with psycopg.connect(dsn, autocommit=True) as connection, sample_backend_memory(connection) as samples:
        seconds = measure_min_seconds(repeat_count, lambda: connection.execute(query))
    memory = f"{max(samples) / BYTES_PER_MB:6.0f} MB {max(samples) / row_count:5.0f} bytes per row" if samples else ""
    print(f"  {label:28}{seconds:8.2f} s {memory}", flush=True)
    return seconds


def time_run(dsn: str, name: str, *options: str, repeat_count: int) -> float:
    arguments = ["run", TABLE, "--name", name, "--keep", 1, "--min-pts", MIN_PTS, *options]
    seconds = measure_min_seconds(repeat_count, lambda: time_command(dsn, *arguments))
    print(f"  {' '.join(['run', *options]):28}{seconds:8.2f} s", flush=True)
    return seconds


def time_extractions(dsn: str, points: np.ndarray, *, repeat_count: int, should_publish: bool) -> dict[str, float]:
    """Load and order `points`, and return the seconds of each operation."""
    frame = pd.DataFrame(points, columns=["x", "y"])
    pgoptics.connect(dsn).load(frame, TABLE, x="x", y="y", crs="EPSG:27700", replace=True)
    row_count = len(points)
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(t"VACUUM {TABLE:i}")
        print(f"{row_count:,} points")
        time_run(dsn, FINITE_RUN, "--eps", str(EPS), repeat_count=repeat_count)
        seconds = {"run": time_run(dsn, INFINITE_RUN, repeat_count=repeat_count)}
        for label, query in _LABEL_QUERIES.items():
            seconds[label] = time_query(dsn, label, query, row_count=row_count, repeat_count=repeat_count)
        published_cuts = {"publish": EPS, "publish another cut": 0.9 * EPS} if should_publish else {}
        try:
            for label, cut in published_cuts.items():
                query = t"SELECT optics.publish({_FINITE_ID:q}, {PUBLISHED_TABLE:l}, {cut:l})"
                seconds[label] = time_query(dsn, label, query, row_count=row_count, repeat_count=1)
        finally:
            connection.execute(t"DROP TABLE IF EXISTS {PUBLISHED_TABLE:i}, {PUBLISHED_TABLE + '_clusters':i}")
    return seconds


def print_comparison(label: str, seconds: float, own_seconds: float) -> None:
    print(f"  {label:36}{seconds:8.2f} s, {seconds / own_seconds:5.1f} times pgoptics", flush=True)


def time_postgis_dbscan(dsn: str, repeat_count: int) -> float:
    query = t"""
        SELECT count(cluster_id), max(cluster_id)
        FROM (SELECT ST_ClusterDBSCAN(geom, {EPS:l}, {MIN_PTS:l}) OVER () AS cluster_id FROM {TABLE:i}) AS labels
    """
    with psycopg.connect(dsn, autocommit=True) as connection:
        counts = {connection.execute(_DBSCAN_QUERY).fetchone()}
        seconds = measure_min_seconds(repeat_count, lambda: counts.add(connection.execute(query).fetchone()))
    if len(counts) > 1:
        sys.exit(f"optics.dbscan and ST_ClusterDBSCAN disagree on (clustered points, max cluster_id): {counts}")
    return seconds


def time_sklearn_xi(run: pgoptics.Run, min_cluster_size: int, repeat_count: int) -> float:
    ordering = run.ordering()
    arguments = {
        "reachability": ordering["reachability"].to_numpy(),
        "predecessor": ordering["predecessor"].to_numpy(int, na_value=-1),
        "ordering": np.arange(len(ordering)),
        "min_samples": MIN_PTS,
        "min_cluster_size": min_cluster_size,
        "xi": XI,
    }
    with np.errstate(divide="ignore"):
        return measure_min_seconds(repeat_count, lambda: cluster_optics_xi(**arguments))


def report_baselines(dsn: str, points: np.ndarray, own_seconds: dict[str, float], repeat_count: int) -> None:
    database, min_cluster_size = pgoptics.connect(dsn), max(MIN_PTS, math.isqrt(len(points)))
    print("baselines")
    print_comparison("ST_ClusterDBSCAN", time_postgis_dbscan(dsn, repeat_count), own_seconds["dbscan"])
    seconds = time_sklearn_xi(database.get_run(FINITE_RUN), min_cluster_size, repeat_count)
    print_comparison("scikit-learn's xi, arrays in memory", seconds, own_seconds["xi"])

    # fast_hdbscan's min_samples excludes the point itself. The first call compiles its kernels.
    HDBSCAN(min_samples=MIN_PTS - 1, min_cluster_size=50).fit(points[:5000])
    baseline = HDBSCAN(min_samples=MIN_PTS - 1, min_cluster_size=min_cluster_size)
    seconds = measure_min_seconds(1, lambda: baseline.fit(points))
    print_comparison("fast_hdbscan, against run + hdbscan", seconds, own_seconds["run"] + own_seconds["hdbscan"])
    labels = database.get_run(INFINITE_RUN).hdbscan()["cluster_id"].sort_index().fillna(-1)
    print(f"  adjusted Rand index with fast_hdbscan: {adjusted_rand_score(labels, baseline.labels_):.4f}")


def copy_points(points: np.ndarray, copy_count: int) -> np.ndarray:
    """Return copies of `points` that are translated along x, further apart than eps."""
    offset = np.array([np.ptp(points[:, 0]) + 10 * EPS, 0])
    return np.concatenate([points + index * offset for index in range(copy_count)])


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--rows", type=int)
    parser.add_argument("--scale-factor", type=int, default=10, help="the larger table's relative size; 1 skips it")
    parser.add_argument("--repeats", type=int, default=3, help="the minimum is shown; the larger table runs once")
    parser.add_argument("--publish", action="store_true", help="also time publishing")
    arguments = parser.parse_args()
    dsn = arguments.dsn
    points = (
        read_points(arguments.file, arguments.rows) if arguments.file else generate_points(arguments.rows or 200_000)
    )

    seconds = time_extractions(dsn, points, repeat_count=arguments.repeats, should_publish=arguments.publish)
    report_baselines(dsn, points, seconds, arguments.repeats)
    if arguments.scale_factor > 1:
        copies = copy_points(points, arguments.scale_factor)
        scaled_seconds = time_extractions(dsn, copies, repeat_count=1, should_publish=arguments.publish)
        print("growth:", "; ".join(f"{label} {scaled_seconds[label] / seconds[label]:.1f}" for label in seconds))
    for name in (FINITE_RUN, INFINITE_RUN):
        pgoptics.connect(dsn).drop(name)
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(t"DROP TABLE {TABLE:i}")


if __name__ == "__main__":
    main()
