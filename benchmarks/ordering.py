"""Time the ordering, from table to table and in memory, against its baselines, and check that the results agree.

    python benchmarks/ordering.py --dsn DSN [--rows 10000 1000000] [--cases towns grid] [--repeats 3]
    python benchmarks/ordering.py --dsn DSN --file points.csv.gz --crs EPSG:27700 --eps 1000 --min-pts 10

A baseline is killed after --timeout-factor times the duration of pgoptics, and is then shown as a lower bound.
"""

import itertools
import math
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from string.templatelib import Template

import numpy as np
import psycopg
from baselines import OrderingProblem, compute_forest_weight, list_installed_baselines, time_baseline
from commands import (
    Measurement,
    create_argument_parser,
    measure_median,
    print_table_header,
    print_table_row,
    time_call,
    time_command,
)
from inputs import GeneratedInput
from psycopg import sql

import pgoptics
from pgoptics.kernels.array_ordering import order_array

_MIN_TIMEOUT_SECONDS = 3
_MAX_REPEATED_SECONDS = 10
_SKLEARN_MAX_ROWS = 100_000  # its running time is quadratic
_RUN_NAME = "benchmark"


@dataclass(frozen=True)
class Case:
    distribution: str
    eps: float = 200
    min_pts: int = 10
    is_geographic: bool = False
    has_uuid_key: bool = False
    group_count: int = 0
    rows_per_group: int = 0
    """An alternative to `group_count`, which makes the number of groups grow with the input."""
    max_rows: float = math.inf

    def build_input(self, row_count: int) -> GeneratedInput:
        group_count = row_count // self.rows_per_group if self.rows_per_group else self.group_count
        return GeneratedInput(self.distribution, row_count, self.is_geographic, self.has_uuid_key, group_count)


CASES = frozendict(
    {
        "towns": Case("towns"),
        "lon/lat": Case("towns", is_geographic=True),
        "uuid keys": Case("towns", has_uuid_key=True),
        "3 groups": Case("towns", eps=350, group_count=3),
        "many groups": Case("towns", eps=math.inf, min_pts=5, rows_per_group=10),
        "small eps": Case("towns", eps=30),
        "large eps": Case("towns", eps=5000),
        "infinite eps": Case("towns", eps=math.inf),
        "min_pts 2": Case("towns", min_pts=2),
        "min_pts 50": Case("towns", eps=400, min_pts=50),
        "min_pts 200": Case("towns", eps=800, min_pts=200),
        "skewed": Case("skewed"),
        "duplicates": Case("duplicates"),
        "grid": Case("grid", eps=250),
        "uniform": Case("uniform", eps=300),
        "roads": Case("roads"),
        "3 columns": Case("3d", eps=1),
        "16 columns": Case("16d", eps=5, max_rows=1_000_000),
    }
)


class OrderingBenchmark:
    def __init__(self, dsn: str, baseline_names: Sequence[str], *, repeat_count: int, timeout_factor: float) -> None:
        self.dsn = dsn
        self.baseline_names = baseline_names
        self.repeat_count = repeat_count
        self.timeout_factor = timeout_factor
        self.database = pgoptics.connect(dsn)
        self.connection = psycopg.connect(dsn, autocommit=True)

    def measure_table(
        self, label: str, table: str, *, columns: Sequence[str], eps: float, min_pts: int, is_grouped: bool = False
    ) -> None:
        """Print one row of the results."""
        options = ["--eps", eps, "--min-pts", min_pts, "--name", _RUN_NAME]
        if is_grouped:
            options += ["--by", "part"]
        if columns:
            options += ["--columns", ",".join(columns)]
        self.connection.execute(t"SELECT count(source.*) FROM {table:i} AS source")  # loads the page cache
        measurement = measure_median(self.repeat_count, lambda: time_command(self.dsn, "run", table, *options))
        run = self.database.get_run(measurement.result["run_id"])
        run.verify(50)

        postgis_cell, in_memory_cells = "", [""] * (1 + len(self.baseline_names))
        if run.record.metric == "planar" and eps < math.inf:
            postgis_cell = self._measure_postgis(table, run, measurement.seconds)
        if run.record.metric != "earth" and run.record.integer_key and not is_grouped:
            axes = [t"{column:i}" for column in columns] or [t"ST_X(geom)", t"ST_Y(geom)"]
            in_memory_cells = self._measure_in_memory(self._fetch_points(table, axes), run)
        for record in self.database.runs(_RUN_NAME):
            self.database.drop(record.id)
        print_table_row(label, run.record.n_points, measurement.seconds, postgis_cell, *in_memory_cells)

    def _measure_postgis(self, table: str, run: pgoptics.Run, own_seconds: float) -> str:
        record, timeout_seconds = run.record, self._get_timeout_seconds(own_seconds)
        window = t"PARTITION BY {record.group_column:i}" if record.group_column else t""
        statement = t"""
            CREATE TABLE bench_baseline AS
            SELECT id, ST_ClusterDBSCAN(geom, {record.eps:l}, {record.min_pts:l}) OVER ({window:q}) AS cluster_id
            FROM {table:i}
        """

        def time_clustering() -> Measurement:
            self.connection.execute("DROP TABLE IF EXISTS bench_baseline")
            with self.connection.transaction():
                self.connection.execute(t"SET LOCAL statement_timeout = {int(1000 * timeout_seconds):l}")
                return time_call(self.connection.execute, statement)

        try:
            seconds = measure_median(self.repeat_count, time_clustering).seconds
        except psycopg.errors.QueryCanceled:
            return format_comparison(math.inf, own_seconds, timeout_seconds)
        [(baseline_count, own_count)] = self.connection.execute(t"""
            SELECT
                (SELECT count(cluster_id) FROM bench_baseline),
                (SELECT count(cluster_id) FROM optics.dbscan({run.id:l}, {record.eps:l}))
        """)
        require_agreement("ST_ClusterDBSCAN", baseline_count, own_count)
        self.connection.execute("DROP TABLE bench_baseline")
        return format_comparison(seconds, own_seconds, timeout_seconds)

    def _fetch_points(self, table: str, axes: Sequence[Template]) -> np.ndarray:
        aggregates = sql.SQL(", ").join([t"string_agg(float8send({axis:q}), NULL)" for axis in axes])
        query = t"SELECT {aggregates:q} FROM (SELECT * FROM {table:i} ORDER BY id) AS sorted_rows"
        [buffers] = self.connection.execute(query, binary=True)
        return np.column_stack([np.frombuffer(buffer, ">f8") for buffer in buffers]).astype(np.float64)

    def _measure_in_memory(self, points: np.ndarray, run: pgoptics.Run) -> list[object]:
        eps, min_pts = run.record.eps, run.record.min_pts
        order_points = partial(order_array, points, min_pts, eps, workers=os.cpu_count())
        # Each result is discarded at once, so that the repeats do not accumulate memory.
        own_seconds = measure_median(
            self.repeat_count + 2, lambda: replace(time_call(order_points), result=None)
        ).seconds
        ordering = order_points()
        forest_weight = compute_forest_weight(ordering.reachability, ordering.core_distance)
        [(stored_forest_weight,)] = self.connection.execute(t"""
            SELECT coalesce(sum(nullif(greatest(reachability, core_distance), 'Infinity')), 0)
            FROM optics.ordering
            WHERE run_id = {run.id}
        """)
        require_agreement("the stored ordering", stored_forest_weight, forest_weight)

        core_distances = np.empty(len(points))
        core_distances[ordering.order] = ordering.core_distance
        problem = OrderingProblem(points, eps, min_pts, core_distances)
        cells = [self._measure_baseline(name, problem, own_seconds, forest_weight) for name in self.baseline_names]
        return [own_seconds, *cells]

    def _measure_baseline(self, name: str, problem: OrderingProblem, own_seconds: float, forest_weight: float) -> str:
        if name == "scikit-learn" and len(problem.points) > _SKLEARN_MAX_ROWS:
            return ""
        timeout_seconds = self._get_timeout_seconds(own_seconds)
        results = [time_baseline(name, problem, timeout_seconds)]
        while len(results) < self.repeat_count and results[0].seconds < _MAX_REPEATED_SECONDS:
            results.append(time_baseline(name, problem, timeout_seconds))
        median_result = sorted(results)[len(results) // 2]
        if not math.isnan(median_result.forest_weight):
            require_agreement(name, median_result.forest_weight, forest_weight)
        return format_comparison(median_result.seconds, own_seconds, timeout_seconds)

    def _get_timeout_seconds(self, own_seconds: float) -> float:
        return max(_MIN_TIMEOUT_SECONDS, self.timeout_factor * own_seconds)


def format_comparison(baseline_seconds: float, own_seconds: float, timeout_seconds: float) -> str:
    prefix, seconds = (">", timeout_seconds) if baseline_seconds == math.inf else ("", baseline_seconds)
    return f"{prefix}{seconds:.3g} ({prefix}{seconds / own_seconds:.3g}×)"


def require_agreement(name: str, actual: float, expected: float) -> None:
    if not math.isclose(actual, expected, rel_tol=1e-7):
        sys.exit(f"{name} disagrees with pgoptics: expected {expected}, got {actual}")


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--baselines", nargs="+", help="in-memory baselines; by default, all that are installed")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown; slow baselines run once")
    parser.add_argument("--timeout-factor", type=float, default=10)
    parser.add_argument("--file", type=Path, nargs="+", help="point files to use instead of generated inputs")
    parser.add_argument("--crs")
    parser.add_argument("--columns", default="", help="the file's numeric columns, to use instead of a geometry")
    parser.add_argument("--eps", type=float, default=1000)
    parser.add_argument("--min-pts", type=int, default=10)
    arguments = parser.parse_args()

    baseline_names = list_installed_baselines()
    if arguments.baselines:
        baseline_names = [name for name in baseline_names if name in arguments.baselines]
    benchmark = OrderingBenchmark(
        arguments.dsn, baseline_names, repeat_count=arguments.repeats, timeout_factor=arguments.timeout_factor
    )
    benchmark.database.migrate()
    order_array(np.arange(80.0).reshape(-1, 2), 2)  # loads the kernels
    column_names = ["input", "points", "`pgoptics run`", "`ST_ClusterDBSCAN`", "in memory", *baseline_names]
    print_table_header("Ordering, seconds (and ratio to pgoptics)", column_names)

    if arguments.file:
        columns = list(filter(None, arguments.columns.split(",")))
        for file in arguments.file:
            benchmark.database.load(file, "bench_file", crs=arguments.crs, replace=True)
            benchmark.connection.execute("VACUUM bench_file")
            label = file.name.split(".")[0]
            benchmark.measure_table(label, "bench_file", columns=columns, eps=arguments.eps, min_pts=arguments.min_pts)
        return
    for row_count, label in itertools.product(arguments.rows, arguments.cases):
        case = CASES[label]
        if row_count <= case.max_rows:
            source = case.build_input(row_count)
            benchmark.measure_table(
                label,
                source.ensure_table(benchmark.connection),
                columns=source.feature_columns,
                eps=case.eps,
                min_pts=case.min_pts,
                is_grouped=source.group_count > 0,
            )


if __name__ == "__main__":
    main()
