"""Publishing into existing tables, alone and concurrently with other sessions."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgoptics import InputError
from support.processes import wait_until
from support.queries import execute_query, fetch_scalar
from support.tables import create_point_table


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.dictionaries(st.integers(0, 15), st.integers(0, 20)), min_size=2, max_size=3))
def test_republishing_equals_first_publication(db, connection, source_versions):
    for x_by_key in source_versions:
        source = create_point_table(connection, list(x_by_key.values()), keys=list(x_by_key))
        run = db.run(source, name="repeated", min_pts=2, min_rows=0)
        run.publish("repeated", cut=1)
    new_table = run.publish(f"first_{run.id}", cut=1)["labels_table"]

    def fetch_labels(table):
        return execute_query(connection, t"SELECT id, cluster_id, is_core, geom FROM {table:i} ORDER BY id")

    def fetch_id_pairs(table):
        query = t"SELECT cluster_id, stable_id FROM {table:i} WHERE cluster_id IS NOT NULL OR stable_id IS NOT NULL"
        return set(connection.execute(query))

    assert fetch_labels("repeated") == fetch_labels(new_table)
    assert fetch_id_pairs("repeated") == fetch_id_pairs("repeated_clusters")


def test_republishing_writes_only_changed_rows_with_hot_updates(db, connection):
    old_x = [x for x in range(3000) if x % 10]
    new_x = [-6, -5, *old_x[:-1]]
    db.run(create_point_table(connection, old_x, keys=old_x), min_pts=2, into="incremental", cut=1)
    run = db.run(create_point_table(connection, new_x, keys=new_x), min_pts=2)
    write_counts_query = """
    SELECT n_tup_ins, n_tup_del, n_tup_upd, n_tup_hot_upd
    FROM pg_stat_xact_user_tables
    WHERE relname = 'incremental'
    """
    for expected in [(2, 1, len(old_x) - 1, len(old_x) - 1), (0, 0, 0, 0)]:
        with connection.transaction():
            [counts_before] = connection.execute(write_counts_query)
            connection.execute(t"SELECT optics.publish({run.id}, 'incremental', 1)")
            [counts_after] = connection.execute(write_counts_query)
            assert tuple(np.subtract(counts_after, counts_before)) == expected


def test_concurrently_updated_row_never_keeps_stale_label(db, connection, dsn, two_clusters):
    run = db.run(create_point_table(connection, two_clusters), min_pts=3, into="edited", cut=2)
    with psycopg.connect(dsn) as editor, ThreadPoolExecutor(1) as pool:
        editor.execute("UPDATE edited SET is_core = is_core WHERE id = 5")
        future = pool.submit(run.publish, "edited", cut=100)
        query = (
            t"SELECT count(*) > 0 FROM pg_stat_activity WHERE {editor.info.backend_pid} = ANY (pg_blocking_pids(pid))"
        )
        wait_until(lambda: future.done() or fetch_scalar(connection, query))
        editor.commit()
        future.result()
    assert fetch_scalar(connection, "SELECT array_agg(cluster_id ORDER BY id) FROM edited") == [0] * 6


def test_readers_see_consistent_tables_and_keep_views_and_grants(db, connection, dsn):
    runs = [db.run(create_point_table(connection, range(row_count)), eps=1, min_pts=2) for row_count in (300, 500)]
    runs[0].publish("polled", cut=1)
    connection.execute("CREATE VIEW totals AS SELECT count(*), (SELECT sum(n_points) FROM polled_clusters) FROM polled")
    connection.execute("GRANT SELECT ON polled TO pg_monitor")
    with psycopg.connect(dsn) as earlier_snapshot:
        earlier_snapshot.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        runs[1].publish("polled", cut=1)
        assert earlier_snapshot.execute("SELECT * FROM totals").fetchone() == (300, 300)

    results, observed_totals = [], set()

    def publish_repeatedly(run):
        results.extend(run.publish("polled", cut=1) for _ in range(5))

    writers = [threading.Thread(target=publish_repeatedly, args=[run]) for run in runs]
    for writer in writers:
        writer.start()
    while any(writer.is_alive() for writer in writers):
        observed_totals.add(connection.execute("SELECT * FROM totals").fetchone())
    assert len(results) == 10
    assert observed_totals == {(300, 300), (500, 500)}
    assert fetch_scalar(connection, "SELECT has_table_privilege('pg_monitor', 'polled', 'SELECT')")


def test_run_with_other_srid_is_rejected_and_keeps_old_rows(db, connection, two_clusters):
    db.run(create_point_table(connection, two_clusters, srid=27700), min_pts=3).publish("typed")
    with pytest.raises(InputError, match="incompatible with table typed"):
        db.run(create_point_table(connection, [0, 1], srid=2154), min_pts=3).publish("typed")
    assert fetch_scalar(connection, "SELECT count(DISTINCT ST_X(geom)) FROM typed") == 6


def test_empty_run_is_compatible_with_any_srid(db, connection):
    connection.execute("CREATE TABLE untyped (id int PRIMARY KEY, geom geometry)")
    insert = "INSERT INTO untyped SELECT n, ST_Point(n, 0, 27700) FROM generate_series(1, 3) AS n"
    for target, statements in [("starts_empty", ["", insert]), ("ends_empty", ["", "TRUNCATE untyped"])]:
        for statement in statements:
            connection.execute(statement)
            db.run("untyped", min_pts=2, min_rows=0, into=target, cut=np.inf)
            source_row_count = fetch_scalar(connection, "SELECT count(*) FROM untyped")
            assert fetch_scalar(connection, t"SELECT count(*) FROM {target:i}") == source_row_count
