"""Matching the clusters of successive publications."""

import pytest

from support.queries import fetch_scalar
from support.tables import create_point_table


def test_stable_ids_across_inserts_merges_and_splits(db, connection, two_clusters):
    def publish_points(x_values):
        """Return the stable id of each point, and the previous ids of each cluster."""
        source = create_point_table(connection, x_values, keys=x_values)
        db.run(source, eps=2, min_pts=3, min_rows=0, into="nightly", cut=2)
        stable_ids = dict(connection.execute("SELECT ST_X(geom)::int, stable_id FROM nightly"))
        return stable_ids, dict(connection.execute("SELECT stable_id, previous_ids FROM nightly_clusters"))

    assert publish_points(two_clusters) == (dict(zip(two_clusters, [0, 0, 0, 1, 1, 1], strict=True)), {0: [], 1: []})

    stable_ids, previous_ids = publish_points([-50, -49, -48, *two_clusters])
    assert (stable_ids[-50], stable_ids[0], stable_ids[50], previous_ids) == (2, 0, 1, {0: [0], 1: [1], 2: []})

    # In a merge with equal overlaps, the lowest id is kept.
    stable_ids, previous_ids = publish_points(list(range(53)))
    assert (set(stable_ids.values()), previous_ids) == ({0}, {0: [0, 1]})

    # In a split, the larger part keeps the id. The retired ids 1 and 2 are not reused.
    stable_ids, previous_ids = publish_points([0, 1, 2, 49, 50, 51, 52])
    assert (stable_ids[0], stable_ids[50], previous_ids) == (3, 0, {0: [0], 3: [0]})

    assert publish_points([]) == ({}, {})
    assert publish_points([0, 1, 2])[1] == {4: []}


@pytest.mark.parametrize(
    ("cluster_ids", "stable_ids", "expected"),
    [
        pytest.param(None, None, [10, 11, 12], id="no candidates"),
        pytest.param([2, 0], [7, 7], [10, 11, 7], id="split"),
        pytest.param([1, 1, 0], [7, 3, 3], [3, 7, 10], id="merge frees the second id"),
    ],
)
def test_assign_stable_ids_matches_greedily_one_to_one(connection, cluster_ids, stable_ids, expected):
    query = t"SELECT optics._assign_stable_ids(3, 10, {cluster_ids}::integer[], {stable_ids}::bigint[])"
    assert fetch_scalar(connection, query) == expected
