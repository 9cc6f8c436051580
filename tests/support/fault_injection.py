"""A nightly job, the faults to inject into it, and its invariants."""

import signal

import psutil

import pgoptics
from support.processes import start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, list_orphaned_tables
from support.runs import compute_ordering_digest
from support.tables import create_blob_table

FAULTS = ("SIGKILL", "SIGINT", "terminated backends", "server restart", "failing spool")

_PGOPTICS_BACKENDS = t"FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'pgoptics %'"


class NightlyJob:
    """Alternates between two filters on its source, so that each run's result differs from the previous one."""

    def __init__(self, instance, spool_directory, row_count):
        self.instance, self.dsn, self.spool_directory = instance, instance.url, spool_directory
        self.options = {"eps": "3m", "into": "hot", "cut": "2m", "keep": 2, "spool": spool_directory}
        self.array_bytes = 20 * row_count
        self.published_filter, self.next_filter = f"id <= {row_count}", f"id <= {row_count - 100}"
        create_blob_table(self.dsn, "trips", row_count)
        self.expected_results = {}
        for _ in range(2):
            self.run_in_process()
            self.expected_results[self.published_filter] = self.fetch_result()
        assert len(set(self.expected_results.values())) == 2

    def fetch_result(self):
        publication_digest = """
        SELECT count(*), md5(string_agg((id, cluster_id)::text, '' ORDER BY id)), (SELECT count(*) FROM hot_clusters)
        FROM hot
        """
        return compute_ordering_digest(self.dsn, "trips"), execute_query(self.dsn, publication_digest)[0]

    def run_in_process(self):
        pgoptics.connect(self.dsn).run("trips", where=self.next_filter, **self.options)
        self._swap_filters()

    def start_process(self, pause_stage=""):
        self.previous_run_id = fetch_scalar(self.dsn, "SELECT max(id) FROM optics.run")
        flags = [f"--{name}={value}" for name, value in (self.options | {"where": self.next_filter}).items()]
        return start_command(self.dsn, "run", "trips", *flags, pause_stage=pause_stage, array_bytes=self.array_bytes)

    def inject_fault(self, fault, process):
        if fault == "terminated backends":
            execute_query(self.dsn, t"SELECT pg_terminate_backend(pid) {_PGOPTICS_BACKENDS:q}")
        elif fault == "server restart":
            self.instance.stop_server("immediate")
            self.instance.start_server()
        elif fault == "failing spool":  # no file of the process can grow after this
            psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        else:
            process.send_signal(getattr(signal, fault))

    def check_invariants(self, exit_status):
        """Check the state after a fault, and return the run's outcome: done, failed, died or not started."""
        wait_until(lambda: fetch_scalar(self.dsn, t"SELECT count(*) {_PGOPTICS_BACKENDS:q}") == 0, 30)
        has_started = fetch_scalar(self.dsn, "SELECT max(id) FROM optics.run") > self.previous_run_id
        state, error = fetch_status(self.dsn, "trips")
        assert state in ("done", "failed", "died")
        assert (error is None) == (state == "done") == (pgoptics.connect(self.dsn).check("trips").problem is None)
        outcome = state if has_started else "not started"
        assert exit_status != 0 or outcome == "done"
        if outcome == "done":
            self._swap_filters()
            assert pgoptics.connect(self.dsn).get_run("trips").record.stats["spool_bytes"] > 0
        assert self.fetch_result() == self.expected_results[self.published_filter]
        return outcome

    def check_recovery(self):
        """Check that the next run succeeds, and leaves nothing of the interrupted one."""
        self.run_in_process()
        assert self.fetch_result() == self.expected_results[self.published_filter]
        assert fetch_status(self.dsn, "trips") == ("done", None)
        assert fetch_scalar(self.dsn, "SELECT count(*) FROM optics.run WHERE state = 'running'") == 0
        assert list_orphaned_tables(self.dsn) == []
        assert list(self.spool_directory.iterdir()) == []

    def _swap_filters(self):
        self.published_filter, self.next_filter = self.next_filter, self.published_filter
