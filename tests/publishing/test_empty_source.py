"""An empty source replaces a result only with min_rows=0."""

import pytest

from pgoptics import InputError, PgopticsError
from support.queries import execute_query, fetch_scalar
from support.tables import create_blob_table, create_point_table


@pytest.fixture(scope="module", autouse=True)
def emptied_source(db, dsn):
    create_blob_table(dsn, "points")
    db.run("points", 100, into="hot", cut=50)
    execute_query(dsn, "TRUNCATE points")


@pytest.mark.parametrize("options", [{"into": "hot"}, {"keep": 1}])
def test_empty_run_fails_and_keeps_previous_result(db, dsn, options):
    with pytest.raises(PgopticsError, match=r"0 usable rows.*allow an empty result with min_rows=0"):
        db.run("points", **options)
    assert db.check("points").problem.startswith("it failed")
    assert db.get_run("points").record.n_points == fetch_scalar(dsn, "SELECT count(*) FROM hot") == 300


@pytest.mark.parametrize("options", [{"into": "sparse_labels", "cut": 50}, {"keep": 1}])
def test_min_rows_defaults_to_min_pts_unless_weighted(db, connection, options):
    source = create_point_table(connection, [0, 1, 2], w=[9] * 3)
    with pytest.raises(PgopticsError, match=r"3 usable rows, below min_rows=4.*allow this result with min_rows=3"):
        db.run(source, min_pts=4, **options)
    assert db.check(source).problem.startswith("it failed")
    for allowing_options in ({"weight": "w"}, {"min_rows": 3}):
        assert db.run(source, min_pts=4, **options, **allowing_options).record.n_points == 3


def test_empty_job_fails_unless_min_rows_is_0(db, dsn):
    execute_query(dsn, "SELECT optics.submit('points', 'refused', publish_into => 'hot')")
    execute_query(dsn, "SELECT optics.submit('points', 'allowed', publish_into => 'emptied', min_rows => 0)")
    assert db.work(once=True) == {"done": 1, "failed": 1}
    assert [record.state for record in db.runs("refused")] == ["failed"]


def test_empty_run_succeeds_but_is_published_only_with_min_rows_0(db, dsn):
    with pytest.raises(InputError, match=r"has no points.*--min-rows 0"):
        db.run("points", name="plain").publish("hot")
    run = db.run("points", name="plain", min_rows=0)
    assert run.publish("published_empty")["n_points"] == 0
    execute_query(dsn, t"UPDATE optics.run SET format_version = 1 WHERE id = {run.id}")
    with pytest.raises(InputError, match="has no points"):
        run.publish("hot")


def test_empty_run_fails_check_and_displaces_no_result_unless_min_rows_is_0(db, dsn):
    create_blob_table(dsn, "feed")
    full_run = db.run("feed", 100)
    first_empty_run, last_empty_run = (db.run("feed", 100, where="false") for _ in range(2))
    assert db.check("feed").problem.startswith(f"it is empty: run {last_empty_run.id} has no points")
    assert db.prune(keep=1, name="feed") == [first_empty_run.id]

    db.run("feed", 100, where="false", min_rows=0)
    assert db.check("feed").problem is None
    assert db.prune(keep=1, name="feed") == [full_run.id, last_empty_run.id]
