"""The clusters of an extraction in a range of positions: exact counts, a label per block, and the hierarchy."""

from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from pgoptics.db.connection import Connection
from pgoptics.extraction.methods import Extraction, HdbscanExtraction, XiExtraction
from pgoptics.extraction.trees import fetch_hdbscan_relations
from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.position_range import PositionRange

NOISE = -1
MAX_INTERVALS = 4000


@dataclass(frozen=True)
class ClusterInterval:
    """A node of a cluster hierarchy, whose valley begins at position `start`.

    A ξ cluster has a `stop`. An HDBSCAN cluster ends before the next reachability of at least `boundary_reachability`.
    """

    label: int
    """`NOISE` unless points have this cluster as their label."""
    start: int
    size: int
    stop: int | None = None
    boundary_reachability: float | None = None


@dataclass(frozen=True)
class BlockLabels:
    """The label of the point that represents each block, and exact counts for all points in the range."""

    values: Array
    cluster_count: int
    noise_count: int
    hdbscan_intervals: list[ClusterInterval]
    """The largest clusters of HDBSCAN's hierarchy, which its label query returns too. Empty for other methods."""


def fetch_labels(connection: Connection, extraction: Extraction, positions: PositionRange) -> BlockLabels:
    """Count the clusters and the noise in `positions`, and sample the labels, in one statement."""
    if isinstance(extraction, HdbscanExtraction):
        # Building the condensed tree takes most of a plot's time, and each public function would repeat it.
        relations = fetch_hdbscan_relations(connection, extraction)
        with_clause, label_relation = relations.with_clause, relations.labels
        interval_query = _build_hdbscan_interval_query(relations.clusters, positions)
    else:
        with_clause, label_relation = t"", extraction.build_label_call()
        interval_query = t"SELECT NULL"
    block_index = positions.build_block_index_sql(t"position::int8")
    # Cluster ids are consecutive and ascend with position, so the length of their range is their count.
    query = t"""
        {with_clause:q}
        SELECT coalesce(max(cluster_id) - min(cluster_id) + 1, 0),
            count(*) - count(cluster_id),
            string_agg(int8send({block_index:q}) || int8send(coalesce(cluster_id, {NOISE:l})), NULL)
                FILTER (WHERE {positions.build_sample_condition():q}),
            ({interval_query:q})
        FROM {label_relation:q} AS labels
        WHERE {positions.build_range_condition():q}
    """
    [(cluster_count, noise_count, encoded_sample, interval_rows)] = connection.execute(query, binary=True)
    block_indexes, sampled_labels = np.frombuffer(encoded_sample or b"", ">i8").reshape(-1, 2).T
    values = np.full(positions.block_count, NOISE, np.int32)
    values[block_indexes] = sampled_labels
    intervals = [
        ClusterInterval(label, start, size, boundary_reachability=float(birth_level))
        for label, start, size, birth_level in interval_rows or ()
    ]
    return BlockLabels(values, cluster_count, noise_count, intervals)


def fetch_xi_intervals(
    connection: Connection, extraction: XiExtraction, positions: PositionRange
) -> list[ClusterInterval]:
    """Return the widest `MAX_INTERVALS` of the ξ clusters that start in `positions`."""
    query = t"""
        SELECT CASE WHEN is_leaf THEN cluster_id ELSE {NOISE:l} END, first_position, size, last_position + 1
        FROM {extraction.build_tree_call():q} AS clusters
        WHERE {positions.build_range_condition(t"first_position"):q}
        ORDER BY last_position - first_position DESC, first_position
        LIMIT {MAX_INTERVALS:l}
    """
    return [ClusterInterval(*row) for row in connection.execute(query)]


def _build_hdbscan_interval_query(cluster_relation: Template, positions: PositionRange) -> Template:
    """Build a query for one JSON array of intervals. `birth_level` is text, because it can be infinite."""
    return t"""
        SELECT json_agg(json_build_array(
            CASE WHEN is_selected THEN cluster_id ELSE {NOISE:l} END, first_position, size, birth_level::text
        ))
        FROM (
            SELECT *
            FROM {cluster_relation:q} AS clusters
            WHERE depth > 0 AND {positions.build_range_condition(t"first_position"):q}
            ORDER BY is_selected DESC, size DESC, cluster_id
            LIMIT {MAX_INTERVALS:l}
        ) AS largest_clusters
    """
