"""Random faults in runs, pruning and migration, while the source is written and the results are read.

benchmarks/faults.py runs the long version.
"""

import os
import random
import signal
import threading
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil
import psycopg

import pgoptics
from support.forked_command import LEASE_SECONDS, ForkedCommand
from support.processes import wait_until
from support.queries import execute_query, fetch_status, list_orphaned_tables
from support.tables import create_blob_table

FAULTS = ("kill", "interrupt", "freeze", "lost connection", "server restart", "full spool", "full server disk")
OPERATIONS = ("run", "extract", "prune", "migrate")

_RUN_OPTIONS = frozendict(eps="6m", into="hot", cut="5m")
_BLOB_COUNT = 3
_BACKEND_QUERY = "SELECT pid FROM pg_stat_activity WHERE application_name LIKE 'pgoptics %'"

# Each blob is one cluster in every run, so a user's rows and columns on those clusters must never be lost.
_USER_OBJECTS = """
ALTER TABLE hot_clusters ADD note text;
UPDATE hot_clusters SET note = 'note ' || stable_id WHERE n_points > 100;
CREATE TABLE actions (stable_id bigint REFERENCES hot_clusters (stable_id) ON DELETE CASCADE);
INSERT INTO actions SELECT stable_id FROM hot_clusters WHERE note IS NOT NULL
"""
# The row count is the same in every snapshot, so a run that reads an inconsistent one has another count.
_REPLACE_SOURCE_ROWS = """
WITH deleted AS (DELETE FROM trips WHERE id IN (SELECT id FROM trips ORDER BY id LIMIT 3) RETURNING id)
INSERT INTO trips
SELECT id + %s, now(), ST_Point(400000 + mod(id, 3) * 1000 + random() * 100, 300000 + random() * 100, 27700)
FROM deleted
"""
# One statement, so one snapshot. It returns the names of the invariants that do not hold.
_VIOLATION_QUERY = """
WITH published AS (SELECT run_id, cut FROM optics.publication),
expected AS (
    SELECT point_id AS id, cluster_id, geom
    FROM published, optics.dbscan(published.run_id, published.cut) AS labels
    JOIN (SELECT position, geom FROM optics.ordering WHERE run_id = (SELECT run_id FROM published)) AS points
        USING (position)
)
SELECT name FROM (VALUES
    ('every finished run is complete', NOT EXISTS (
        SELECT FROM optics.run
        WHERE state = 'done' AND (SELECT count(*) FROM optics.ordering WHERE run_id = run.id) <> %(row_count)s
    )),
    ('the published run is finished', (SELECT state FROM optics.run JOIN published ON run_id = id) = 'done'),
    ('the labels are those of the published run', (
        SELECT count(*) = %(row_count)s AND bool_and(
            (hot.cluster_id, ST_AsEWKB(hot.geom)) IS NOT DISTINCT FROM (expected.cluster_id, ST_AsEWKB(expected.geom))
        )
        FROM hot FULL JOIN expected USING (id)
    )),
    ('the clusters match the labels', NOT EXISTS (
        SELECT FROM hot_clusters
        FULL JOIN (SELECT cluster_id, stable_id, count(*) FROM hot WHERE cluster_id IS NOT NULL GROUP BY 1, 2) AS labels
            USING (cluster_id, stable_id)
        WHERE n_points IS DISTINCT FROM count
    )),
    ('the notes are kept', (SELECT count(*) FROM hot_clusters WHERE note = 'note ' || stable_id) = %(blob_count)s),
    ('the referencing rows are kept', (SELECT count(*) FROM actions) = %(blob_count)s)
) AS invariants (name, holds)
WHERE holds IS NOT TRUE
"""


class TrialResult(NamedTuple):
    was_interrupted: bool
    """Whether the fault made the command fail."""
    last_stage: str


class FaultScenario:
    """A nightly job on a server of its own, with a session that writes its source and one that reads its results."""

    def __init__(self, instance, spool_directory, row_count):
        assert row_count % _BLOB_COUNT == 0
        self.instance, self.dsn, self.spool_directory = instance, instance.url, spool_directory
        self.row_count = row_count
        self.read_count, self.violations = 0, []
        self.database = pgoptics.connect(self.dsn)
        create_blob_table(self.dsn, "trips", row_count)
        self.database.run("trips", **_RUN_OPTIONS)
        execute_query(self.dsn, _USER_OBJECTS)

    @contextmanager
    def start_background_sessions(self):
        stop_requested = threading.Event()

        def repeat_statement(execute_statement):
            while not stop_requested.wait(0.1):
                try:
                    with psycopg.connect(self.dsn, autocommit=True) as connection:
                        execute_statement(connection)
                except psycopg.Error as error:
                    is_server_failure = error.sqlstate is None or error.sqlstate.startswith(("08", "57P"))
                    if not is_server_failure:
                        self.violations.append(f"{execute_statement.__name__} failed: {error}")

        threads = [
            threading.Thread(target=repeat_statement, args=[execute_statement])
            for execute_statement in (self._write_source, self.check_snapshot)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop_requested.set()
            for thread in threads:
                thread.join()

    def run_trials(self, trial_count, seed):
        """Yield (operation, fault, result) for trials that cycle through every pair, each at a random time."""
        generator = random.Random(seed)
        with self.start_background_sessions():
            self._time_operation("run")  # starts the fork server
            seconds = {operation: self._time_operation(operation) for operation in OPERATIONS}
            for index in range(trial_count):
                operation, fault = OPERATIONS[index % len(OPERATIONS)], FAULTS[index % len(FAULTS)]
                yield operation, fault, self._run_trial(operation, fault, generator.uniform(0, seconds[operation]))
        assert self.violations == []
        assert self.read_count > 0

    def _start_operation(self, operation):
        arguments = {
            "run": ["run", "trips", *(f"--{name}={value}" for name, value in _RUN_OPTIONS.items())],
            "extract": ["extract", "trips", "--into=hot", "--cut=4m"],
            "prune": ["prune", "--keep=1"],
            "migrate": ["migrate"],
        }[operation]
        if operation == "run":
            arguments += ["--keep=2", "--spool", self.spool_directory]
        return ForkedCommand(*arguments, "--dsn", self.dsn, array_bytes=20 * self.row_count)

    def _time_operation(self, operation):
        command = self._start_operation(operation)
        start_time = time.perf_counter()
        exit_status, output = command.wait_for_exit()
        assert exit_status == 0, output
        return time.perf_counter() - start_time

    def _run_trial(self, operation, fault, delay_seconds):
        command = self._start_operation(operation)
        time.sleep(delay_seconds)
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            self._inject_fault(fault, command.process)
        exit_status, output = command.wait_for_exit()
        context = f"{fault} {delay_seconds:.2f} s into {operation}: {output}"
        # Before the command installs its signal handler, an interrupt gives Python's own traceback.
        assert "Traceback" not in output or (fault == "interrupt" and "database: " not in output), context
        wait_until(self._is_server_idle, 60)
        self.check_snapshot(self.dsn)
        assert fetch_status(self.dsn, "trips")[0] != "running", context

        self.database.run("trips", keep=2, **_RUN_OPTIONS)
        self.check_snapshot(self.dsn)
        assert self.violations == [], context
        assert fetch_status(self.dsn, "trips") == ("done", None), context
        wait_until(self._reclaim_storage, 30)
        assert list(self.spool_directory.iterdir()) == [], context
        stages = [line.removesuffix("...") for line in output.splitlines() if line.endswith("...")]
        return TrialResult(exit_status != 0, stages[-1] if stages else operation)

    def _inject_fault(self, fault, process):
        if not process.is_alive():
            return
        match fault:
            case "kill":
                os.kill(process.pid, signal.SIGKILL)
            case "interrupt":
                os.kill(process.pid, signal.SIGINT)
            case "freeze":
                os.kill(process.pid, signal.SIGSTOP)
                time.sleep(LEASE_SECONDS + 0.2)
                os.kill(process.pid, signal.SIGCONT)
            case "lost connection":
                execute_query(self.dsn, f"SELECT pg_terminate_backend(pid) FROM ({_BACKEND_QUERY}) AS backends")
            case "server restart":
                self.instance.stop_server("immediate")
                self.instance.start_server()
            case "full spool":  # no file of the process can grow after this
                psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
            case "full server disk":  # a failed write of table data is an error, and one of WAL crashes the server
                for (pid,) in execute_query(self.dsn, _BACKEND_QUERY):
                    self.instance.run_program("/usr/bin/prlimit", f"--pid={pid}", "--fsize=0:0", check=False)

    def _is_server_idle(self):
        try:
            return not execute_query(self.dsn, _BACKEND_QUERY)
        except psycopg.OperationalError:  # it is recovering from a crash
            return False

    def _reclaim_storage(self):
        """Return whether only finished runs have storage. A reader's snapshot can defer that to a later prune."""
        if list_orphaned_tables(self.dsn):
            self.database.prune(2)
        return not list_orphaned_tables(self.dsn)

    def _write_source(self, connection):
        connection.execute(_REPLACE_SOURCE_ROWS, [self.row_count])

    def check_snapshot(self, target):
        """Add the invariants that do not hold in a new snapshot to `violations`."""
        values = {"row_count": self.row_count, "blob_count": _BLOB_COUNT}
        self.violations += [name for (name,) in execute_query(target, _VIOLATION_QUERY, values)]
        self.read_count += 1
