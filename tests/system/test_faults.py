"""Faults injected into real processes and a real server, at each stage of a run."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from pgoptics.embedded.server import install_binaries
from support.fault_injection import FAULTS, NightlyJob
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, is_waiting_for_lock
from support.servers import start_temporary_server
from support.tables import create_blob_table

pytestmark = [pytest.mark.database, pytest.mark.slow]

ROW_COUNT = 20_000


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    with start_temporary_server(install_binaries()) as instance:
        yield NightlyJob(instance, tmp_path_factory.mktemp("spool"), ROW_COUNT)


@contextmanager
def pause_stage(job, stage):
    """Yield a process that is paused in `stage`, and a function that releases any lock that it waits for.

    In the publish stage, the run has attached its ordering and has not committed.
    """
    if stage != "publish":
        with job.start_process(pause_stage=stage) as process:
            yield process, lambda: None
        return
    with psycopg.connect(job.dsn, autocommit=True) as blocker:
        blocker.execute("BEGIN; LOCK hot_clusters IN SHARE MODE")
        with job.start_process() as process:
            wait_until(lambda: process.poll() is not None or is_waiting_for_lock(job.dsn))
            yield process, blocker.close


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("stage", ["read", "reduce", "walk", "write", "publish"])
def test_fault_preserves_previous_result(job, stage, fault):
    with pause_stage(job, stage) as (process, release_lock):
        assert fetch_status(job.dsn, "trips") == ("running", None)
        job.inject_fault(fault, process)
        if fault.startswith("SIG"):
            process.wait(60)
        release_lock()
        exit_status, stderr = finish_command(process)
    outcome = job.check_invariants(exit_status)

    if fault == "SIGKILL":
        assert outcome == "died"
    elif fault == "SIGINT":
        assert (exit_status, fetch_status(job.dsn, "trips")) == (130, ("failed", "interrupted"))
    elif fault == "failing spool" and stage in ("walk", "write", "publish") and exit_status == 0:
        assert outcome == "done"  # every spool file was already allocated
    elif (fault, stage, outcome) == ("server restart", "publish", "died"):
        assert exit_status == 1  # it failed while the server was down, so it could not record the error
    else:
        assert (exit_status, outcome) == (1, "failed")
        assert stderr.splitlines()[-1] == f"error: {fetch_status(job.dsn, 'trips')[1]}"
    job.check_recovery()


@pytest.mark.parametrize("statement", ["TRUNCATE source_table", "DROP TABLE source_table CASCADE"])
@pytest.mark.parametrize(
    ("source", "stage"), [("source_table", "plan"), ("source_table", "read"), ("source_view", "read")]
)
def test_concurrent_ddl_never_gives_partial_ordering(job, source, statement, stage):
    execute_query(job.dsn, "DROP TABLE IF EXISTS source_table CASCADE")
    create_blob_table(job.dsn, "source_table", ROW_COUNT)
    execute_query(job.dsn, "CREATE VIEW source_view AS TABLE source_table")
    name = f"{source} {statement} {stage}"
    arguments = ("run", source, "--key=id", "--eps=3", "--name", name)
    with (
        ThreadPoolExecutor() as pool,
        start_command(job.dsn, *arguments, pause_stage=stage, array_bytes=job.array_bytes) as process,
    ):
        ddl_future = pool.submit(execute_query, make_conninfo(job.dsn, application_name="ddl"), statement)
        wait_until(lambda: ddl_future.done() or is_waiting_for_lock(job.dsn, "ddl"))
        ddl_preceded_run = ddl_future.done()
        exit_status, _ = finish_command(process)
        ddl_future.result()

    assert not (ddl_preceded_run and stage == "read")
    if exit_status:
        assert fetch_status(job.dsn, name)[0] == "failed"
    else:
        row_count = fetch_scalar(job.dsn, t"SELECT count(*) FROM optics.ordering WHERE run_id = optics.latest({name})")
        assert row_count == (0 if ddl_preceded_run else ROW_COUNT)
