import numpy as np
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.point_generators import build_grid_strategy, build_per_point_strategy
from support.queries import fetch_scalar
from support.runs import fetch_ordering, store_reference_run


@given(build_grid_strategy(1, max_size=15), st.integers(0, 100), st.data())
def test_core_percentile_counts_weights_as_repeated_rows(connection, points, percent, data):
    weights = data.draw(build_per_point_strategy(points, st.integers(1, 4)))
    weighted_run_id = store_reference_run(connection, points, 4, 3, weights)
    repeated_run_id = store_reference_run(connection, np.repeat(points, weights, axis=0), 4, 3)
    core_distances = fetch_ordering(connection, repeated_run_id).core_distance
    expected = np.quantile(core_distances, percent / 100, method="inverted_cdf")
    for run_id in (weighted_run_id, repeated_run_id):
        assert fetch_scalar(connection, t"SELECT optics.core_percentile({run_id}, {percent})") == expected


@pytest.mark.parametrize("percent", [-1, 101, np.nan, None])
def test_core_percentile_rejects_invalid_percent(connection, percent):
    run_id = store_reference_run(connection, [0, 1], 2)
    with pytest.raises(psycopg.DataError, match="percent must be a percentile from 0 to 100, got"):
        connection.execute(t"SELECT optics.core_percentile({run_id}, {percent})")
