"""Distances and keys of an ordering, aggregated or sampled in SQL to one value per block."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np

from pgoptics.db.columnar_fetch import Field, FieldType, fetch_arrays, make_float_field
from pgoptics.db.connection import Connection
from pgoptics.model.run_record import RunRecord
from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.position_range import PositionRange

MAX_KEY_LENGTH = 80


@dataclass(frozen=True)
class ReachabilityBins:
    """Statistics of each block's defined reachabilities, NaN if it has none, and its number of undefined ones."""

    minimum: Array
    mean: Array
    maximum: Array
    undefined_counts: Array


@dataclass(frozen=True)
class PointDistances:
    """The values that a DBSCAN cut reads, for the point that represents each block."""

    reachability: Array
    core_distance: Array
    border_distance: Array
    border_index: Array
    """The index of the block that contains `border_position`."""


@dataclass(frozen=True)
class CutCounts:
    """The exact numbers of DBSCAN clusters and of noise points at each of the ascending `cut_levels`."""

    cut_levels: Array
    cluster_counts: Array
    noise_counts: Array


def fetch_reachability_bins(connection: Connection, record: RunRecord, positions: PositionRange) -> ReachabilityBins:
    """Aggregate each block's reachabilities. The extremes are kept, so every peak and valley stays visible."""
    query = t"""
        SELECT block_index,
            min(defined_value) AS minimum,
            sum(defined_value) / nullif(count(defined_value), 0) AS mean,
            max(defined_value) AS maximum,
            count(*) - count(defined_value) AS undefined_count
        FROM (
            SELECT {positions.build_block_index_sql():q} AS block_index,
                nullif(reachability, 'Infinity') AS defined_value
            FROM ({positions.build_ordering_query(record.id):q}) AS ordering
        ) AS reachabilities
        GROUP BY block_index
    """
    fields = [
        make_float_field("minimum", t"minimum"),
        make_float_field("mean", t"mean"),
        make_float_field("maximum", t"maximum"),
        Field("undefined_count", FieldType.INTEGER, t"undefined_count"),
    ]
    return ReachabilityBins(*_fetch_sorted_arrays(connection, query, fields, t"block_index", positions.block_count))


def fetch_keys(connection: Connection, record: RunRecord, positions: PositionRange) -> Array:
    """Return the key of the point that represents each block, as text of at most `MAX_KEY_LENGTH` characters."""
    field = Field("key", FieldType.TEXT, t"coalesce(point_id::text, left(point_key, {MAX_KEY_LENGTH:l}))")
    query = positions.build_sample_query(record.id)
    [keys] = _fetch_sorted_arrays(connection, query, [field], t"position", positions.block_count)
    return keys


def fetch_point_distances(connection: Connection, record: RunRecord, positions: PositionRange) -> PointDistances:
    """Return the distances of the point that represents each block."""
    fields = [
        make_float_field("reachability", t"reachability"),
        make_float_field("core_distance", t"core_distance"),
        make_float_field("border_distance", t"border_distance"),
        Field("border_index", FieldType.INTEGER, positions.build_block_index_sql(t"border_position")),
    ]
    query = positions.build_sample_query(record.id)
    return PointDistances(*_fetch_sorted_arrays(connection, query, fields, t"position", positions.block_count))


def fetch_cut_counts(
    connection: Connection, record: RunRecord, positions: PositionRange, cut_levels: Array
) -> CutCounts:
    """Compute the counts of `optics.dbscan` at thousands of ascending `cut_levels`, in one scan.

    A point starts a cluster at the cuts from its core distance up to its reachability, and is noise at the cuts below
    its border distance. Each of those distances changes a count by 1, and the counts are cumulative sums.
    """
    # With both arguments negated, width_bucket returns the number of cuts that are at or above a distance.
    query = t"""
        SELECT affected_cut_count, sum(cluster_delta)::int8, sum(member_delta)::int8
        FROM ({positions.build_ordering_query(record.id):q}) AS ordering,
            LATERAL (
                VALUES (border_distance, 0, 1),
                    (CASE WHEN core_distance < reachability THEN core_distance END, 1, 0),
                    (CASE WHEN core_distance < reachability THEN reachability END, -1, 0)
            ) AS deltas (distance, cluster_delta, member_delta),
            width_bucket(-distance, {(-cut_levels[::-1]).tolist()}::float8[]) AS affected_cut_count
        WHERE distance < 'Infinity'
        GROUP BY affected_cut_count
    """
    deltas = np.zeros((len(cut_levels) + 1, 2), np.int64)
    for affected_cut_count, cluster_delta, member_delta in connection.execute(query):
        deltas[len(cut_levels) - affected_cut_count] = cluster_delta, member_delta
    cluster_counts, member_counts = deltas[:-1].cumsum(axis=0).T
    return CutCounts(cut_levels, cluster_counts, positions.point_count - member_counts)


def _fetch_sorted_arrays(
    connection: Connection, query: Template, fields: Sequence[Field], sort_key: Template, max_rows: int
) -> list[Array]:
    """Return one array per field, in the order of the integer expression `sort_key`."""
    sort_field = Field("sort_key", FieldType.INTEGER, sort_key)
    sort_keys, *arrays = fetch_arrays(connection, query, [sort_field, *fields], max_rows)
    order = np.argsort(sort_keys)
    return [array[order] for array in arrays]
