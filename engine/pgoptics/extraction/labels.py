"""Counting the labels of an extraction."""

from string.templatelib import Template

from pgoptics.db.connection import Connection
from pgoptics.model.results import ExtractionCounts


def count_labels(connection: Connection, relation: Template) -> ExtractionCounts:
    """Count the points and clusters of `relation`, a FROM item with one row per point and a `cluster_id` column."""
    query = t"""
        SELECT coalesce(sum(row_count), 0)::bigint,
            count(cluster_id),
            coalesce(max(row_count) FILTER (WHERE cluster_id IS NULL), 0),
            coalesce(max(row_count) FILTER (WHERE cluster_id IS NOT NULL), 0)
        FROM (
            SELECT cluster_id, count(*) AS row_count
            FROM {relation:q}
            GROUP BY cluster_id
        ) AS cluster_sizes
    """
    [(n_points, n_clusters, n_noise, n_largest)] = connection.execute(query)
    return ExtractionCounts(n_points=n_points, n_clusters=n_clusters, n_noise=n_noise, n_largest=n_largest)
