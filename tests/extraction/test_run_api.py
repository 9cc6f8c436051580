"""Extraction through the methods of `Run`."""

import datetime

import pandas as pd

from pgoptics import Choice
from support.tables import create_point_table


def test_frames_are_indexed_by_key(run):
    expected = pd.Series([0] * 4 + [1] * 4 + [None], pd.Index(range(10, 19), name="id"), "Int64", "cluster_id")
    for frame in (run.dbscan("2m"), run.dbscan("p75"), run.xi(0.1), run.hdbscan()):
        pd.testing.assert_series_equal(frame["cluster_id"], expected, check_index_type=False)
    assert run.ordering().loc[14].tolist() == [4, 17, 2, 3, 5, 1, 1]
    assert run.xi(0.1, leaves_only=False)["cluster_id"].notna().all()
    assert run.xi_tree(0.1).loc[1, ["first_position", "last_position"]].tolist() == [4, 7]
    assert run.hdbscan_tree()["selected"].to_dict() == {0: True, 1: True, 2: False}


def test_frames_with_typed_and_composite_keys(db, connection):
    days = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
    table = create_point_table(connection, [0, 1, 9], day=days, position=['a,"b', "c", ""])
    labels = db.run(table, min_pts=2, key="day").dbscan(1)
    assert labels["is_core"].to_dict() == {days[0]: True, days[1]: True, days[2]: False}
    ordering = db.run(table, min_pts=2, key=["position", "day"]).ordering()
    assert ordering.index.names == ["position", "day"]
    assert ordering["core_distance"].to_dict() == {('a,"b', days[0]): 1, ("c", days[1]): 1, ("", days[2]): 8}


def test_batches_concatenate_to_full_frame(run):
    batches = list(run.iter_labels(Choice(xi=0.1), rows=4))
    assert [len(batch) for batch in batches] == [4, 4, 1]
    pd.testing.assert_frame_equal(pd.concat(batches), run.xi(0.1))


def test_closed_iterator_releases_locks(run, connection):
    batches = run.iter_ordering(rows=1)
    next(batches)
    batches.close()
    with connection.transaction():
        connection.execute("SET LOCAL lock_timeout = '5s'; LOCK optics.ordering")


def test_empty_run_gives_empty_results(db, connection, tmp_path):
    empty_run = db.run(create_point_table(connection, []))
    assert list(empty_run.hdbscan()) == ["position", "cluster_id", "membership", "outlier_score"]
    assert len(empty_run.dbscan("p50")) == len(empty_run.xi_tree()) == len(empty_run.tree()) == 0
    assert {suggestion["n_clusters"] for suggestion in empty_run.suggest()} == {0}
    assert empty_run.export(tmp_path / "empty.csv", clusters=tmp_path / "empty.gpkg")["n_points"] == 0


def test_html_repr_escapes_run_name(run):
    assert "&lt;b&gt;pairs" in run._repr_html_()
    assert "eps 1000 m" in repr(run)
