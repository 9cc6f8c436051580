"""Dropping and pruning runs concurrently with their readers."""

import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.processes import wait_until
from support.queries import execute_query, fetch_scalar, is_waiting_for_lock, list_orphaned_tables
from support.reporters import RecordingReporter
from support.servers import start_temporary_server
from support.tables import create_blob_table

DEDICATED_ROW_COUNT = 10_000


@pytest.fixture(scope="module", autouse=True)
def trips_table(dsn):
    create_blob_table(dsn, "trips")
    create_blob_table(dsn, "large", DEDICATED_ROW_COUNT)


def create_run(db, name, **options):
    return db.run("trips", "200m", name=name, **options).id


def create_dedicated_run(db, name, **options):
    return db.run("large", "5m", name=name, **options).id


def create_failed_run(db, name):
    with pytest.raises(pgoptics.InputError):
        db.run("absent", name=name)
    return db.runs(name)[-1].id


def list_run_ids(db, name):
    return [record.id for record in db.runs(name)]


@pytest.mark.slow
def test_prune_keeps_latest_and_published_runs_per_name(dsn, db, run_cli):
    published_id = create_run(db, "a", into="published")
    expired_ids = [create_failed_run(db, "a"), create_run(db, "a")]
    latest_ids = [create_run(db, "a"), create_run(db, "a")]
    only_success_id = create_run(db, "b")
    expired_ids.append(create_failed_run(db, "b"))
    latest_failure_ids = [create_failed_run(db, "b"), create_failed_run(db, "b")]

    assert json.loads(run_cli("prune", "--keep", 2, "--json").stdout) == {"dropped": expired_ids}
    assert list_run_ids(db, "a") == [published_id, *latest_ids]
    assert list_run_ids(db, "b") == [only_success_id, *latest_failure_ids]
    assert list_orphaned_tables(dsn) == []
    assert "at least 1" in run_cli("prune", "--keep", 0, status=2).stderr


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["done", "failed"]), st.integers(0, 5)), max_size=8), st.integers(1, 4))
def test_prune_ranks_by_finish_time_and_preserves_status(db, connection, history, keep):
    def insert_run(state, finish_time):
        statement = t"""
        INSERT INTO optics.run (name, state, finished_at, error)
        VALUES ('history', {state}, to_timestamp({finish_time}), nullif({state}, 'done'))
        RETURNING id
        """
        return fetch_scalar(connection, statement)

    connection.execute("DELETE FROM optics.run WHERE name = 'history'")
    runs = [(finish_time, insert_run(state, finish_time), state) for state, finish_time in history]
    latest_ids = [run_id for _, run_id, _ in sorted(runs, reverse=True)]
    latest_done_ids = [run_id for _, run_id, state in sorted(runs, reverse=True) if state == "done"]
    status_query = "SELECT * FROM optics.status WHERE name = 'history'"
    original_status = execute_query(connection, status_query)
    db.prune(keep, "history")
    assert set(list_run_ids(db, "history")) == {*latest_ids[:keep], *latest_done_ids[:keep]}
    assert execute_query(connection, status_query) == original_status


def test_drop_rejects_digits_matching_id_and_name(db, run_cli):
    by_id = db.run("trips", name="unrelated").id
    by_name = db.run("trips", name=str(by_id)).id
    assert f"give 0{by_id} for that id, or 0{by_name} for" in run_cli("drop", by_id, status=2).stderr
    assert [db.get_run(run).id for run in (by_id, f"0{by_id}", f"0{by_name}")] == [by_id, by_id, by_name]
    run_cli("drop", f"0{by_id}")
    assert db.get_run(str(by_id)).id == by_name


def test_keep_prunes_only_own_name(dsn, db):
    other_ids = [create_run(db, "other"), create_run(db, "other")]
    own_ids = [create_run(db, "own", keep=1, into="own") for _ in range(3)]
    assert (list_run_ids(db, "own"), list_run_ids(db, "other")) == (own_ids[-1:], other_ids)
    assert list_orphaned_tables(dsn) == []


def test_drop_rejects_published_run_until_tables_are_dropped(dsn, db, run_cli):
    earlier_id, published_id = create_run(db, "c"), create_run(db, "c", into="c")
    assert "is published" in run_cli("drop", "c", status=2).stderr
    execute_query(dsn, "DROP TABLE c, c_clusters")
    assert run_cli("drop", "c").stdout == f"dropped run {published_id}\n"
    assert db.get_run("c").id == earlier_id
    assert list_orphaned_tables(dsn) == []


@pytest.mark.parametrize(("table", "row_count"), [("trips", 300), ("large", DEDICATED_ROW_COUNT)])
def test_drop_keeps_rows_for_older_snapshot(dsn, db, monkeypatch, table, row_count):
    monkeypatch.setattr("pgoptics.store.retention.READER_TIMEOUT_SECONDS", 0.2)
    run_id = db.run(table, "5m", name=table).id
    with psycopg.connect(dsn, autocommit=True) as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        db.drop(run_id)
        assert list_run_ids(db, table) == []
        assert fetch_scalar(reader, t"SELECT count(*) FROM optics.dbscan(optics.latest({table}), 5)") == row_count
    create_run(db, "d")
    assert list_orphaned_tables(dsn) == []


def test_user_tables_named_like_partitions_are_never_dropped(dsn, db):
    next_id = create_run(db, "f") + 1
    user_tables = ["ordering_20270106", f"ordering_{next_id}", f"ordering_{next_id}_0"]
    for table in user_tables:
        execute_query(dsn, t"CREATE TABLE optics.{table:i} AS SELECT 1 AS value")
    db.drop(create_dedicated_run(db, "f"))
    db.prune(1)
    for table in user_tables:
        assert fetch_scalar(dsn, t"TABLE optics.{table:i}") == 1
        execute_query(dsn, t"DROP TABLE optics.{table:i}")


def test_prune_skips_table_with_dependent_view(dsn, db):
    viewed_id, other_id, _ = (create_dedicated_run(db, "g") for _ in range(3))
    table = fetch_scalar(dsn, t"SELECT table_name FROM optics._ordering_table WHERE run_id = {viewed_id}")
    execute_query(dsn, t"CREATE VIEW partition_view AS TABLE optics.{table:i}")
    reporter = RecordingReporter()
    assert pgoptics.connect(dsn, reporter=reporter).prune(1, "g") == [viewed_id, other_id]
    [notice] = reporter.notices
    assert f"view public.partition_view depends on table optics.{table}" in notice
    db.drop("g")
    assert list_orphaned_tables(dsn) == [(table,)]
    assert fetch_scalar(dsn, "SELECT count(*) FROM partition_view") == DEDICATED_ROW_COUNT
    execute_query(dsn, "DROP VIEW partition_view")
    db.prune(1, "g")
    assert list_orphaned_tables(dsn) == []


def test_protected_run_is_neither_pruned_nor_dropped(dsn, db, run_cli):
    protected_ids = [create_run(db, "h") for _ in range(3)]
    execute_query(dsn, t"SELECT optics.protect({protected_ids[0]})")
    assert db.protect(protected_ids[1]) == protected_ids[1]
    assert run_cli("protect", "h").stdout == f"run {protected_ids[2]} is protected\n"
    latest_id = create_run(db, "h", keep=1)
    assert list_run_ids(db, "h") == [*protected_ids, latest_id]
    assert [record.is_protected for record in db.runs("h")] == [True, True, True, False]
    with pytest.raises(pgoptics.InputError, match=f"is protected.*protect {protected_ids[0]} --off"):
        db.drop(protected_ids[0])
    run_cli("protect", protected_ids[0], "--off")
    assert db.prune(1, "h") == protected_ids[:1]
    with pytest.raises(psycopg.errors.NoDataFound, match="there is no run 0"):
        execute_query(dsn, "SELECT optics.protect(0)")


@pytest.mark.slow
def test_retention_touches_only_runs_of_caller():
    with start_temporary_server(install_binaries()) as instance:
        create_blob_table(instance.url, "large", DEDICATED_ROW_COUNT)
        execute_query(instance.url, "CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN; GRANT SELECT ON large TO PUBLIC")
        administrator = pgoptics.connect(instance.url)
        administrator.migrate(grant_write=["alice", "bob"])
        alice, bob = (pgoptics.connect(make_conninfo(instance.url, user=role)) for role in ("alice", "bob"))
        alice_ids = [create_dedicated_run(alice, None) for _ in range(2)]
        bob_ids = [create_dedicated_run(bob, None, keep=1) for _ in range(2)]
        assert bob.prune(1) == administrator.prune(1) == []
        assert list_run_ids(administrator, "large") == [*alice_ids, bob_ids[1]]
        for operation in (bob.drop, bob.protect):
            with pytest.raises(pgoptics.DatabaseError, match="permission denied"):
                operation(alice_ids[0])
        assert administrator.drop(bob_ids[1]) == bob_ids[1]
        assert alice.prune(1) == alice_ids[:1]
        assert list_orphaned_tables(instance.url) == []


def test_drop_without_detach_never_queues_behind_reader(dsn, db):
    run_id = create_dedicated_run(db, "i")
    table = fetch_scalar(dsn, t"SELECT table_name FROM optics._ordering_table WHERE run_id = {run_id}")
    drop_table = t"SELECT optics._drop_obsolete_table({table})"
    execute_query(dsn, drop_table)
    assert fetch_scalar(dsn, t"SELECT count(*) FROM optics.{table:i}") == DEDICATED_ROW_COUNT
    with psycopg.connect(dsn, autocommit=True) as reader:
        reader.execute("BEGIN; SELECT count(*) FROM optics.ordering")
        execute_query(dsn, t"SELECT optics._drop_run({run_id})")
        assert fetch_scalar(dsn, drop_table) is False
    wait_until(lambda: fetch_scalar(dsn, drop_table), 10)
    assert list_orphaned_tables(dsn) == []


@pytest.mark.slow
def test_prune_during_long_transaction_blocks_no_reader_or_run(dsn, db):
    create_dedicated_run(db, "e")
    create_run(db, "e")
    short_timeout_dsn = make_conninfo(dsn, options="-c lock_timeout=100ms")
    with psycopg.connect(dsn, autocommit=True) as long_reader, ThreadPoolExecutor() as pool:
        long_reader.execute("BEGIN; SELECT count(*) FROM optics.ordering")
        prune_future = pool.submit(db.prune, 1, "e")
        wait_until(lambda: is_waiting_for_lock(dsn))
        while not prune_future.done():
            assert fetch_scalar(short_timeout_dsn, "SELECT count(*) FROM optics.dbscan(optics.latest('e'), 100)") == 300
        assert len(prune_future.result()) == 1
        assert fetch_scalar(dsn, "SELECT count(*) FROM pg_inherits WHERE inhdetachpending") == 1
        latest_id = create_dedicated_run(db, "e", keep=1)
    db.prune(1, "e")
    assert list_run_ids(db, "e") == [latest_id]
    assert list_orphaned_tables(dsn) == []
