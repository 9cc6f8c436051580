import pytest

from support.queries import fetch_scalar


@pytest.fixture(scope="session")
def two_clusters():
    """The x coordinates of two clusters of three points."""
    return (0, 1, 2, 50, 51, 52)


@pytest.fixture(scope="module")
def count_uncovered_points(connection):
    """Count the points of a publication whose cluster's outline excludes them, is invalid or has no area."""

    def count_points(label_table):
        query = f"""
        SELECT count(*)
        FROM {label_table} AS labels
        JOIN {label_table}_clusters AS clusters USING (cluster_id)
        WHERE NOT ST_Covers(clusters.geom, labels.geom) OR NOT ST_IsValid(clusters.geom) OR NOT clusters.area > 0
        """
        return fetch_scalar(connection, query)

    return count_points
