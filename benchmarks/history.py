"""Compare the cost of common operations with one kept run and with many, on a temporary server.

python benchmarks/history.py [--runs 10000] [--large-runs 0] [--repeats 7]

The kept runs have 300 points. --large-runs adds runs of 10,000 points, which get tables of their own up to the limit.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import psycopg
from commands import (
    PGOPTICS_COMMAND,
    create_argument_parser,
    print_table_header,
    print_table_row,
    time_call,
    time_process,
)

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.history import copy_run
from support.queries import execute_query
from support.servers import create_temporary_database, start_temporary_server
from support.tables import create_blob_table

READER_ROLE = "dashboard"

type Operations = dict[str, Callable[[], object]]


@contextmanager
def create_history(server_dsn: str, run_count: int, large_run_count: int) -> Iterator[Operations]:
    """Create a database with this many kept runs, and yield the operations to time on it."""
    # No prepared statements: planning is the cost that grows with the number of partitions.
    connect = partial(psycopg.connect, autocommit=True, prepare_threshold=None)
    with (
        create_temporary_database(server_dsn) as dsn,
        connect(dsn) as connection,
        connect(dsn, user=READER_ROLE) as reader,
    ):
        database = pgoptics.connect(dsn)
        database.migrate(grant_read=READER_ROLE)
        create_blob_table(connection, "points")
        create_blob_table(connection, "large_points", 10_000)
        connection.execute(t"GRANT SELECT ON points TO {READER_ROLE:i}")
        for _ in range(large_run_count):
            database.run("large_points", 5)
        run_id = database.run("points", 100).id
        copy_run(connection, run_id, run_count - 1)
        connection.execute("VACUUM ANALYZE")

        cut_by_name = "SELECT count(cluster_id) FROM optics.dbscan(optics.latest('points'), 50)"
        yield {
            "cut by id": lambda: connection.execute(t"SELECT count(cluster_id) FROM optics.dbscan({run_id:l}, 50)"),
            "cut through `optics.latest`": lambda: connection.execute(cut_by_name),
            "the same, as a reader role": lambda: reader.execute(cut_by_name),
            "the same, on a new connection": lambda: execute_query(dsn, cut_by_name),
            "`db.check`": lambda: database.check("points"),
            "`db.work(once=True)`, empty queue": lambda: database.work(once=True),
            "`pgoptics runs`": lambda: time_process([*PGOPTICS_COMMAND, "runs", "--dsn", dsn]),
            "`db.run`": lambda: database.run("points", 100),
        }


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--large-runs", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()

    with start_temporary_server(install_binaries()) as instance, ExitStack() as stack:
        execute_query(instance.url, t"CREATE ROLE {READER_ROLE:i} LOGIN")
        short_history = stack.enter_context(create_history(instance.url, 1, 0))
        long_history = stack.enter_context(create_history(instance.url, arguments.runs, arguments.large_runs))
        title = f"Milliseconds, fastest of {arguments.repeats}"
        print_table_header(title, ["Operation", "1 run", f"{arguments.runs + arguments.large_runs:,} runs", "Ratio"])
        for name in short_history:
            # The two databases alternate, so that a change in the machine's load affects both.
            samples = [
                [time_call(history[name]).seconds for history in (short_history, long_history)]
                for _ in range(arguments.repeats)
            ]
            short_seconds, long_seconds = map(min, zip(*samples, strict=True))
            print_table_row(name, 1000 * short_seconds, 1000 * long_seconds, long_seconds / short_seconds)


if __name__ == "__main__":
    main()
