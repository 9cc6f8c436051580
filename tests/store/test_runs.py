"""Looking up runs."""

import pytest

from pgoptics.errors import InputError
from pgoptics.store.runs import fetch_job_status, find_run
from support.queries import fetch_scalar


def insert_run(connection, name, state, finish_time):
    statement = t"""
    INSERT INTO optics.run (name, state, finished_at)
    VALUES ({name}, {state}, to_timestamp({finish_time}))
    RETURNING id
    """
    return fetch_scalar(connection, statement)


def test_latest_run_agrees_in_python_function_and_view(connection):
    history = [("done", 2), ("done", 2), ("done", 1), ("failed", 3)]
    run_ids = [insert_run(connection, "a", state, finish_time) for state, finish_time in history]
    insert_run(connection, "b", "done", 4)
    expected_id = run_ids[1]  # the latest finish time, and then the highest id
    assert find_run(connection, "a").id == expected_id
    assert fetch_scalar(connection, "SELECT optics.latest('a')") == expected_id
    assert fetch_job_status(connection, "a").last_success_id == expected_id


@pytest.mark.parametrize("run", ["absent", "only failed", 10**9, 10**30, -1, "9" * 19])
def test_find_run_without_match_raises(connection, run):
    insert_run(connection, "only failed", "failed", 1)
    with pytest.raises(InputError, match="there is no finished run"):
        find_run(connection, run)
