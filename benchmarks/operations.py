"""Time every command and interface on one generated table per size, then start-up and the estimator.

python benchmarks/operations.py --dsn DSN [--rows 10000 1000000 10000000] [--estimator-rows 50000]
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psycopg
import sklearn.cluster
from commands import (
    PGOPTICS_COMMAND,
    Measurement,
    create_argument_parser,
    measure_median,
    print_table_header,
    print_table_row,
    time_call,
    time_command,
    time_process,
)
from inputs import GeneratedInput

import pgoptics

RUN_NAME = "operations"
SMALL_INPUT = GeneratedInput("towns", 10_000)


def time_operations(dsn: str, row_count: int, output_directory: Path) -> Iterator[tuple[str, Measurement]]:
    database, connection = pgoptics.connect(dsn), psycopg.connect(dsn, autocommit=True)
    table = GeneratedInput("towns", row_count).ensure_table(connection)
    new_table = SMALL_INPUT.ensure_table(connection)
    run_arguments = ("run", table, "--eps", 200, "--min-pts", 10, "--name", RUN_NAME)
    database.run(new_table, name=RUN_NAME)  # loads the kernels into this process

    def run_through_queue() -> None:
        connection.execute(t"SELECT optics.submit({table}, {RUN_NAME}, eps => 200, min_pts => 10)")
        time_command(dsn, "worker", "--once")

    yield "Python: `db.run`", time_call(database.run, table, 200, 10, name=RUN_NAME)
    yield "SQL: `optics.submit`, then `worker --once`", time_call(run_through_queue)
    yield "`run`", time_command(dsn, *run_arguments)
    run = database.get_run(RUN_NAME)
    yield "Python: `run.dbscan` as a DataFrame", time_call(run.dbscan, 100)
    function_arguments = {"dbscan": t"{run.id:l}, 100", "xi": t"{run.id:l}", "hdbscan": t"{run.id:l}"}
    for function, arguments in function_arguments.items():
        query = t"SELECT count(cluster_id) FROM optics.{function:i}({arguments:q})"
        yield f"SQL: `optics.{function}`", time_call(connection.execute, query)
    csv_path, png_path = output_directory / f"{row_count}.csv", output_directory / f"{row_count}.png"
    commands = {
        "run --dry-run": (*run_arguments, "--dry-run"),
        "suggest": ("suggest", RUN_NAME),
        "tree": ("tree", RUN_NAME),
        "extract --cut -o FILE.csv": ("extract", RUN_NAME, "--cut", 100, "-o", csv_path),
        "extract --into": ("extract", RUN_NAME, "--into", "bench_published"),
        "assign, 10,000 rows": ("assign", "bench_published", new_table, "--into", "bench_assigned"),
        "plot -o FILE.png": ("plot", RUN_NAME, "--cut", 100, "-o", png_path),
        "verify": ("verify", RUN_NAME),
        "runs": ("runs",),
        "check": ("check", RUN_NAME, "--max-age", "26h"),
        "prune": ("prune", "--keep", 1, "--name", RUN_NAME),
    }
    for label, arguments in commands.items():
        yield f"`{label}`", time_command(dsn, *arguments)
    connection.execute("DROP TABLE bench_published, bench_published_clusters, bench_assigned")
    yield "`drop`", time_command(dsn, "drop", RUN_NAME)


def report_start_up(dsn: str) -> None:
    print_table_header("Start-up", ["command", "seconds"])
    print_table_row("`pgoptics --help`", measure_median(5, lambda: time_process([*PGOPTICS_COMMAND, "--help"])).seconds)
    with tempfile.TemporaryDirectory() as empty_cache_directory:
        environment = os.environ | {"NUMBA_CACHE_DIR": empty_cache_directory}
        first_run = time_command(
            dsn, "run", SMALL_INPUT.table, "--name", "start-up", "--keep", 1, environment=environment
        )
    print_table_row("the first `run`, which compiles", first_run.seconds)


def report_estimator(row_count: int) -> None:
    random = np.random.default_rng(0)
    points = random.uniform(0, 100, (50, 2))[random.integers(0, 50, row_count)] + random.normal(size=(row_count, 2))
    own = measure_median(5, lambda: time_call(pgoptics.OPTICS(min_samples=10).fit, points))
    baseline = time_call(sklearn.cluster.OPTICS(min_samples=10).fit, points)
    for attribute in ("ordering_", "labels_"):
        if not np.array_equal(getattr(own.result, attribute), getattr(baseline.result, attribute)):
            sys.exit(f"{attribute} differs between pgoptics.OPTICS and sklearn.cluster.OPTICS")
    print_table_header("The estimator, ξ labels included", ["points", "`pgoptics.OPTICS`", "scikit-learn", "ratio"])
    print_table_row(row_count, own.seconds, baseline.seconds, baseline.seconds / own.seconds)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 1_000_000, 10_000_000])
    parser.add_argument("--estimator-rows", type=int, default=50_000, help="0 skips the estimator and start-up")
    arguments = parser.parse_args()
    columns = []
    with tempfile.TemporaryDirectory() as output_directory:
        for row_count in arguments.rows:
            measurements = time_operations(arguments.dsn, row_count, Path(output_directory))
            columns.append({label: measurement.seconds for label, measurement in measurements})
    print_table_header("Timings by command, seconds", ["", *(f"{row_count:,} points" for row_count in arguments.rows)])
    for label in columns[0]:
        print_table_row(label, *(column[label] for column in columns))
    if arguments.estimator_rows:
        report_start_up(arguments.dsn)
        report_estimator(arguments.estimator_rows)


if __name__ == "__main__":
    main()
