"""The queue and its workers."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import psycopg
import pytest
from psycopg import sql

import pgoptics
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, list_orphaned_tables
from support.reporters import StageCallbackReporter

pytestmark = pytest.mark.usefixtures("trips_table")


def submit_job(dsn, name, extra_arguments=t"min_pts => NULL"):
    return fetch_scalar(dsn, t"SELECT optics.submit('trips', {name}, '200m', {extra_arguments:q})")


def fetch_job_state(dsn, run_id):
    """Return the state of a job and its number of attempts."""
    [row] = execute_query(dsn, t"SELECT state, attempts FROM optics.run WHERE id = {run_id}")
    return row


def test_job_result_equals_direct_run(dsn, db):
    def fetch_rows(run_id):
        query = t"SELECT to_jsonb(ordering) - 'run_id' FROM optics.ordering WHERE run_id = {run_id} ORDER BY position"
        return execute_query(dsn, query)

    execute_query(dsn, "CREATE VIEW weighted AS SELECT *, 1 + id % 2 AS w, id % 5 = 0 AS g FROM trips")
    queued_id = fetch_scalar(
        dsn,
        """
        SELECT optics.submit('weighted', eps => 200, min_pts => 4, key => '{id}', geom => 'geom', where_sql => 'id > 9',
            weight => 'w', group_by => 'g', time_column => 'at', time_scale => '1min=5m', start => 'core',
            min_rows => 3, publish_into => 'queued', cut => 30, keep => 1)
        """,
    )
    assert fetch_status(dsn, "weighted") == ("queued", None)
    assert db.work(once=True) == {"done": 1, "failed": 0}
    options = {"where": "id > 9", "weight": "w", "by": "g", "time": "at", "time_scale": "1min=5m", "start": "core"}
    direct_id = db.run("weighted", 200, 4, key="id", into="direct", cut=30, **options).id
    assert fetch_rows(queued_id) == fetch_rows(direct_id)
    assert execute_query(dsn, "TABLE queued ORDER BY id") == execute_query(dsn, "TABLE direct ORDER BY id")
    assert fetch_scalar(dsn, "SELECT count(*) FROM queued") == 291


def test_uncommitted_submit_does_not_block_other_jobs(dsn, db):
    locked_id, other_id = submit_job(dsn, "resubmitted"), submit_job(dsn, "independent")
    with ThreadPoolExecutor() as pool, psycopg.connect(dsn) as submitter:
        assert submit_job(submitter, "resubmitted", t"7") == locked_id
        assert pool.submit(db.work, once=True).result(timeout=60) == {"done": 1, "failed": 0}
        assert fetch_job_state(dsn, other_id) == ("done", 1)
        assert fetch_job_state(dsn, locked_id) == ("queued", 0)
    db.work(once=True)
    assert [(record.state, record.min_pts) for record in db.runs("resubmitted")] == [("done", 7)]


def test_submit_replaces_queued_job_of_same_name(dsn, db):
    with ThreadPoolExecutor() as pool:
        [run_id] = set(pool.map(submit_job, [dsn] * 8, ["replaced"] * 8))
    assert submit_job(dsn, "replaced", t"7") == run_id
    db.work(once=True)
    assert [(record.id, record.min_pts) for record in db.runs("replaced")] == [(run_id, 7)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (t"'trips_pkey'", "source must be a table or view that is not temporary, got trips_pkey"),
        (t"'trips', ''", "name must have 1 to 200 characters, got 0"),
        (t"'trips', max_attempts => 101", "max_attempts must be from 1 to 100, got 101"),
    ],
)
def test_submit_rejects_invalid_argument(dsn, arguments, message):
    with pytest.raises(psycopg.errors.RaiseException, match=message):
        execute_query(dsn, t"SELECT optics.submit({arguments:q})")


def test_cancelled_job_is_not_attempted(dsn, db):
    run_id = submit_job(dsn, "cancelled")
    assert fetch_scalar(dsn, t"SELECT optics.cancel({run_id})")
    assert db.work(once=True) == {"done": 0, "failed": 0}
    assert fetch_job_state(dsn, run_id) == ("failed", 0)


@pytest.mark.parametrize(
    ("argument", "expected_error"),
    [
        (t"where_sql => 'no_such_column'", "where_sql"),
        (t"0", "min_pts must be"),
        (t"min_rows => 999", "min_rows"),
        (t"cut => '5m'", "add publish_into"),
        (t"group_by => 'no_such_column'", "group_by"),
        (t"time_column => 'at'", "time_column => 'seen_at' and time_scale => '10min=50m'"),
    ],
)
def test_permanent_error_is_not_retried_and_names_submit_argument(dsn, db, argument, expected_error):
    run_id = submit_job(dsn, "invalid", argument)
    assert db.work(once=True) == {"done": 0, "failed": 1}
    assert fetch_job_state(dsn, run_id) == ("failed", 1)
    assert expected_error in fetch_status(dsn, "invalid")[1]


def test_stored_notices_name_submit_arguments(dsn, db, run_cli):
    execute_query(dsn, "SELECT optics.submit('trips', 'sparse', eps => '0.001m')")
    run_cli("worker", "--once")
    [notice] = db.get_run("sparse").record.notices
    assert "eps" in notice
    assert "--" not in notice


def test_transient_error_is_retried_with_backoff(dsn, db):
    execute_query(
        dsn,
        """
        CREATE FUNCTION raise_conflict() RETURNS boolean LANGUAGE plpgsql
        AS 'BEGIN RAISE serialization_failure; END'
        """,
    )
    run_id = submit_job(dsn, "transient", t"where_sql => 'raise_conflict()'")
    for attempt_count, expected_delay in [(1, 30), (2, 60)]:
        assert db.work(once=True) == {"done": 0, "failed": 1}
        assert fetch_job_state(dsn, run_id) == ("queued", attempt_count)
        delay_query = t"SELECT extract(epoch FROM retry_at - heartbeat_at) FROM optics.run WHERE id = {run_id}"
        assert round(fetch_scalar(dsn, delay_query)) == expected_delay
        assert db.check("transient").problem == "it failed: serialization_failure"
        execute_query(dsn, t"UPDATE optics.run SET retry_at = now() WHERE id = {run_id}")
    db.work(once=True)
    assert fetch_job_state(dsn, run_id) == ("failed", 3)


@pytest.mark.slow
def test_killed_worker_counts_as_attempt(dsn, db):
    run_id = submit_job(dsn, "killed", t"max_attempts => 2")
    for attempt_count in (1, 2):
        with start_command(dsn, "worker", pause_stage="write"):
            assert fetch_job_state(dsn, run_id) == ("running", attempt_count)
        wait_until(lambda: fetch_status(dsn, "killed")[0] == "died")
    assert db.work(once=True) == {"done": 0, "failed": 0}
    assert fetch_job_state(dsn, run_id) == ("failed", 2)
    wait_until(lambda: db.prune(100) == list_orphaned_tables(dsn) == [], 10)


def test_orphaned_job_is_superseded_by_newer_job(dsn, db):
    orphaned_id = submit_job(dsn, "superseded")
    with start_command(dsn, "worker", pause_stage="walk"):
        newer_id = submit_job(dsn, "superseded")
        assert db.work(once=True) == {"done": 0, "failed": 0}  # the name is locked
    wait_until(lambda: fetch_status(dsn, "superseded")[0] == "died")
    db.work(once=True)
    assert (fetch_job_state(dsn, orphaned_id), fetch_job_state(dsn, newer_id)) == (("failed", 1), ("done", 1))
    assert fetch_status(dsn, "superseded") == ("done", None)


def test_sigterm_requeues_job(dsn, db):
    run_id = submit_job(dsn, "requeued")
    with start_command(dsn, "worker", pause_stage="write") as worker:
        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0
    assert fetch_job_state(dsn, run_id) == ("queued", 0)
    assert list_orphaned_tables(dsn) == []
    assert db.work(once=True) == {"done": 1, "failed": 0}


def test_cancelled_token_stops_worker_and_requeues_job(dsn, db):
    run_id = submit_job(dsn, "stopped")
    reporter = StageCallbackReporter("write", lambda: database.cancellation.cancel(pgoptics.PgopticsError("shutdown")))
    database = pgoptics.connect(dsn, reporter=reporter)
    with pytest.raises(pgoptics.PgopticsError, match="shutdown"):
        database.work()
    assert fetch_job_state(dsn, run_id) == ("queued", 0)
    assert db.work(once=True) == {"done": 1, "failed": 0}


@pytest.mark.slow
def test_worker_reconnects(dsn):
    terminate_workers = """
    SELECT count(pg_terminate_backend(pid))
    FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = 'pgoptics worker'
    """
    with start_command(dsn, "worker") as worker:
        wait_until(lambda: fetch_scalar(dsn, terminate_workers))
        run_id = submit_job(dsn, "after reconnect")
        wait_until(lambda: fetch_job_state(dsn, run_id) == ("done", 1))
        worker.terminate()
        exit_status, stderr = finish_command(worker)
    assert exit_status == 0
    assert "retrying in" in stderr


@pytest.mark.parametrize("keyword", ["spool", "source_dsn", "scheduler"])
def test_job_with_resource_option_is_rejected(dsn, db, tmp_path, keyword):
    run_id = submit_job(dsn, "edited")
    extra_option = t"jsonb_build_object({keyword}::text, {str(tmp_path / 'absent')}::text)"
    execute_query(dsn, t"UPDATE optics.run SET options = options || {extra_option:q} WHERE id = {run_id}")
    db.work(once=True)
    assert "cannot read the job" in fetch_status(dsn, "edited")[1]


@pytest.mark.slow
def test_concurrent_workers_finish_each_job_once_despite_kill(dsn, db):
    db.run("trips", "200m", name="job 0", into="contended", cut="100m")
    execute_query(
        dsn,
        """
        CREATE TABLE finished_runs (id bigint);
        CREATE FUNCTION record_finish() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO finished_runs VALUES (NEW.id); RETURN NULL; END';
        CREATE TRIGGER record_finish AFTER UPDATE OF state ON optics.run
        FOR EACH ROW WHEN (NEW.state = 'done') EXECUTE FUNCTION record_finish()
        """,
    )
    publish_arguments = t"keep => 1, publish_into => 'contended', cut => '100m'"
    run_ids = [
        submit_job(dsn, f"job {index}") if index % 5 else submit_job(dsn, f"job {index}", publish_arguments)
        for index in range(50)
    ]
    stop_reading = Event()

    def read_results():
        read_count = 0
        with psycopg.connect(dsn, autocommit=True) as reader:
            while not stop_reading.wait(0.01):
                for relation in (t"optics.dbscan(optics.latest('job 0'), 100)", t"contended"):
                    counts = execute_query(reader, t"SELECT count(*), count(DISTINCT cluster_id) FROM {relation:q}")
                    assert counts == [(300, 3)]
                reader.execute("TABLE optics.status")
                read_count += 1
        return read_count

    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        stack.callback(stop_reading.set)
        read_future = pool.submit(read_results)
        paused_worker = stack.enter_context(start_command(dsn, "worker", pause_stage="write"))
        workers = [stack.enter_context(start_command(dsn, "worker")) for _ in range(2)]
        log_futures = [pool.submit(worker.stderr.read) for worker in workers]
        wait_until(lambda: fetch_scalar(dsn, "SELECT count(*) FROM finished_runs") >= 10)
        paused_worker.kill()
        pending_count_query = "SELECT count(*) FROM optics.run WHERE state IN ('queued', 'running')"
        wait_until(lambda: fetch_scalar(dsn, pending_count_query) == 0)
        for worker in workers:
            worker.terminate()
        assert [worker.wait(60) for worker in workers] == [0, 0]
    assert read_future.result() > 0
    assert all(" is done" in log.result() and " failed: " not in log.result() for log in log_futures)
    assert execute_query(dsn, "TABLE finished_runs ORDER BY id") == [(run_id,) for run_id in run_ids]
    assert [fetch_job_state(dsn, run_id) for run_id in run_ids] == [("done", 2)] + [("done", 1)] * 49
    db.prune(100)
    assert list_orphaned_tables(dsn) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ['"; DROP TABLE trips; --', "it's 100%s %(x)s :y", "$$ \\ {0} {{a}} Ünï,x", "%I $1 \x1b[2J\n"]
)
def test_metacharacters_in_names_and_keys_are_escaped(dsn, db, run_cli, text):
    schema, key, geom, by, weight = (f"{prefix}{text}" for prefix in ("schema", "key", "geom", "by", "weight"))
    source, target = sql.Identifier(schema, f"table{text}"), sql.Identifier(schema, f"into{text}")
    create_source = t"""
    CREATE SCHEMA {schema:i};
    CREATE TABLE {source:i} AS
    SELECT {text:l} || id AS {key:i}, geom AS {geom:i}, {text:l} AS {by:i}, 1 AS {weight:i} FROM trips;
    CREATE INDEX ON {source:i} USING gist ({geom:i})
    """
    execute_query(dsn, create_source)
    table, into, where = source.as_string(), target.as_string(), sql.as_string(t"{by:i} = {text:l}")
    submit_call = t"""
    SELECT optics.submit({table:l}, {text:l}, '200m', key => {[key]:l}, geom => {geom:l}, group_by => {by:l},
        weight => {weight:l}, where_sql => {where:l}, publish_into => {into:l}, cut => '100m', keep => 1)
    """
    execute_query(dsn, submit_call)
    db.work(once=True)
    assert fetch_status(dsn, text) == ("done", None)

    quoted_key = sql.Identifier(key).as_string()
    flags = (f"--name={text}", f"--key={quoted_key}", f"--by={by}", f"--where={where}", f"--into={into}", "--keep=1")
    processes = [run_cli("run", table, *flags), run_cli("runs"), run_cli("check", "--", text)]
    assert not any("\x1b" in process.stdout + process.stderr for process in processes)
    expected_keys = {(f"{text}{number}",) for number in range(1, 301)}
    stored_keys = execute_query(dsn, t"SELECT point_key FROM optics.ordering WHERE run_id = optics.latest({text})")
    assert set(stored_keys) == expected_keys
    assert set(execute_query(dsn, t"SELECT {key:i} FROM {target:i}")) == expected_keys
    assert len(db.runs(text)) == 1


@pytest.mark.parametrize("flag", ["--memory=1MB", "--spool=/no/such/directory", "--source-dsn=nonsense"])
def test_invalid_worker_option_leaves_queue_unchanged(dsn, run_cli, flag):
    run_id = submit_job(dsn, "unaffected")
    run_cli("worker", "--once", flag, status=2)
    assert fetch_job_state(dsn, run_id) == ("queued", 0)
    execute_query(dsn, t"SELECT optics.cancel({run_id})")
