from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from pgoptics import InputError, PgopticsError
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.visualization.data.reader import PlotReader, ReadTask
from support.plots import draw_run
from support.processes import wait_until
from support.queries import fetch_scalar, is_waiting_for_lock
from support.reporters import RecordingReporter
from support.tables import create_point_table


def test_cancellation_interrupts_blocked_query(db, dsn, connection):
    table = create_point_table(connection, [0, 1, 2, 3])
    run, cancellation, reporter = db.run(table, min_pts=2), CancellationToken(), RecordingReporter()
    with ThreadPoolExecutor(1) as executor, psycopg.connect(dsn) as lock_holder:
        lock_holder.execute("LOCK TABLE optics.ordering")
        future = executor.submit(draw_run, run, reporter=reporter, cancellation=cancellation, cut=1)
        wait_until(lambda: is_waiting_for_lock(connection))
        cancellation.cancel(PgopticsError("cancelled by the test"))
        with pytest.raises(PgopticsError, match="cancelled by the test"):
            future.result(timeout=20)
    assert reporter.notices == []


def test_task_failure_interrupts_other_query(blob_run, connection):
    reader = PlotReader(blob_run.server, blob_run.record, RecordingReporter(), CancellationToken())
    sleep_count_query = (
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )

    def fail_during_sleep():
        wait_until(lambda: fetch_scalar(connection, sleep_count_query) == 1)
        raise InputError("task failure")

    sleep_task = ReadTask(lambda: reader.run_query(psycopg.Connection.execute, "SELECT pg_sleep(60)"))
    with pytest.raises(InputError, match="task failure"):
        reader.run_tasks(sleep_task, ReadTask(fail_during_sleep))
    assert not hasattr(sleep_task, "result")
    assert fetch_scalar(connection, sleep_count_query) == 0
