"""Run every benchmark, and print its tables as Markdown. The full set takes about three hours and 60 GB of disk.

    python benchmarks/all.py [--dsn DSN] [--quick] [--file points.csv.gz --crs EPSG:27700]

The file has columns x and y in metres; without one, every input is generated. Tables named bench_* are left in the
database, so that the next run can reuse them. The default database is a new one on the embedded server.
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psycopg
from commands import create_argument_parser
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import start_server

DATABASE_NAME = "pgoptics_benchmarks"


def ensure_embedded_database() -> str:
    """Create the benchmark database on the embedded server unless it exists, and return its DSN."""
    url = start_server()
    with psycopg.connect(url, autocommit=True) as connection, suppress(psycopg.errors.DuplicateDatabase):
        connection.execute(t"CREATE DATABASE {DATABASE_NAME:i}")
    return make_conninfo(url, dbname=DATABASE_NAME)


def list_steps(*, is_quick: bool, file: Path | None, crs: str) -> list[list[object]]:
    """Return each step's script name, followed by its arguments."""
    file_options = ["--file", file] if file else []
    steps = [["ordering", *file_options, "--crs", crs, "--timeout-factor", 100]] if file else []
    if is_quick:
        return [
            *steps,
            ["ordering", "--rows", 10_000, "--repeats", 1],
            ["operations", "--rows", 10_000, "--estimator-rows", 5000],
            ["scale", "--rows", 200_000, 500_000, 1_000_000, "--memory", "256MB", "--tests", "growth", "keys"],
            ["extraction", "--rows", 50_000, "--repeats", 1],
            ["load", "--rows", 100_000, "--repeats", 1],
            ["history", "--runs", 1000, "--repeats", 3],
            ["plots", "--rows", 50_000, "--eps", 3000, "--explorer-rows", 20_000, "--repeats", 1],
        ]
    fastest_baselines = ["--baselines", "R dbscan", "quitefastmst"]
    return [
        *steps,
        ["ordering", "--rows", 10_000],
        ["ordering", "--rows", 1_000_000, "--timeout-factor", 3],
        ["ordering", "--rows", 10_000_000, "--repeats", 1, "--timeout-factor", 2, *fastest_baselines],
        ["operations"],
        ["scale"],
        ["extraction", *file_options],
        ["load", *file_options, "--crs", crs],
        ["history"],
        ["plots"],
    ]


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn")
    parser.add_argument("--quick", action="store_true", help="small inputs only: about five minutes")
    parser.add_argument("--file", type=Path)
    parser.add_argument("--crs", default="EPSG:27700")
    arguments = parser.parse_args()
    dsn = arguments.dsn or ensure_embedded_database()
    pgoptics.connect(dsn).migrate()

    for name, *options in list_steps(is_quick=arguments.quick, file=arguments.file, crs=arguments.crs):
        print(f"\n## {name}", flush=True)
        script = Path(__file__).with_name(f"{name}.py")
        dsn_options = [] if name == "history" else ["--dsn", dsn]  # that script starts its own server
        if status := subprocess.run([sys.executable, script, *dsn_options, *map(str, options)]).returncode:
            sys.exit(status)


if __name__ == "__main__":
    main()
