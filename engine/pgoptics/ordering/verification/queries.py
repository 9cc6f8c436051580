"""Queries that compare a stored ordering with the distances of PostGIS."""

from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template
from typing import NamedTuple

from psycopg.rows import class_row

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import override_settings
from pgoptics.model.run_record import RunRecord
from pgoptics.model.templates import join_templates
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.pair_query import CENTER_ALIAS, build_neighbour_query
from pgoptics.source.query import Source

_MAX_CHECKS_PER_SITE = 12  # each check costs as many pairs as the site has duplicates, which can be millions

# The ordering has no index on keys, so a misestimated nested loop would scan it once per pair.
_HASH_JOIN_SETTINGS = frozendict(enable_nestloop="off", enable_mergejoin="off")
_HASH_AGGREGATE_SETTINGS = frozendict(enable_sort="off")


@dataclass(frozen=True)
class NeighbourhoodCheck:
    """A point's stored values, and the bounds on them that its neighbours imply.

    The bounds allow for the metric's tolerance. None means that no neighbour gives a bound.
    """

    position: int
    reachability: float
    core_distance: float
    predecessor: int | None
    border_distance: float
    has_source_values: bool
    """Whether the geometry and the time, as far as the run stores them, equal those of the source's row."""
    is_checked: bool
    """False if the point was left out because its site had enough checks. The remaining fields then mean nothing."""
    unknown_neighbour_count: int
    """The neighbours in the source that are not in the ordering."""
    has_underflow: bool
    """Whether a distinct neighbour's distance is 0, because its square underflows in PostGIS as in the engine."""
    max_weight_within_core: float
    """The weight that may be at or within the core distance."""
    min_weight_below_core: float
    """The weight that is certainly nearer than the core distance."""
    min_reachability: float | None
    """From the stored predecessor."""
    max_reachability: float | None
    """From the best of the earlier neighbours."""
    min_border_distance: float | None
    """From the stored border position."""
    max_border_distance: float | None
    """From the best of all neighbours."""


class RangeSummary(NamedTuple):
    """Aggregates over a range of positions."""

    row_count: int
    position_sum: int
    max_reachability: float


def fetch_neighbourhood_checks(
    connection: Connection, source: Source, record: RunRecord, positions: Sequence[int]
) -> list[NeighbourhoodCheck]:
    """Return a check for each of `positions` whose row is still in the source, in order."""
    eps = t"{record.eps:l}::float8"
    stored_key = "point_id" if source.has_integer_key else "point_key"
    site_aliases = source.axis_aliases + ([] if source.group_column is None else [SourceColumns.GROUP_TEXT])
    site = join_templates(", ", (t"{alias:i}" for alias in site_aliases))
    radius = t"{CENTER_ALIAS:i}.pgoptics_radius"
    has_non_points = source.geometry is not None and source.geometry.has_non_points
    radius_tolerance = source.metric.build_tolerance_sql(radius, has_non_points=has_non_points)
    padded_radius = t"({radius:q} + 2 * {radius_tolerance:q})"
    tolerance = source.metric.build_tolerance_sql(t"neighbour.distance", has_non_points=has_non_points)
    # Elsewhere, rows with different coordinates can touch, or lie on a pole or the antimeridian.
    is_planar_points = not (has_non_points or source.coordinates.coordinate_system.is_geographic)
    # The user's filter can see the first two CTEs and the columns of the second, so their new names have a prefix.
    query = t"""
    WITH pgoptics_ordering AS NOT MATERIALIZED (
        SELECT *
        FROM optics.ordering
        WHERE run_id = {record.id:l}
    ),
    pgoptics_sample AS MATERIALIZED (
        SELECT usable_rows.*, position, reachability, core_distance, predecessor, border_position, border_distance,
            {_build_stored_value_condition(source, record):q} AS pgoptics_has_source_values,
            coalesce(
                nullif(least(greatest(reachability, core_distance), {eps:q}), 'Infinity'),
                nullif(core_distance, 'Infinity'),
                0
            ) AS pgoptics_radius,
            row_number() OVER (PARTITION BY {site:q} ORDER BY position) AS pgoptics_rank_in_site
        FROM pgoptics_ordering
        JOIN ({source.build_usable_query():q}) AS usable_rows ON {SourceColumns.KEY:i} = {stored_key:i}
        WHERE position = ANY({list(positions):l}::int8[])
    ),
    pairs AS MATERIALIZED (
        SELECT position, core_distance, predecessor, border_position, neighbour.key, neighbour.weight,
            {is_planar_points:l} AND neighbour.distance = 0 AND NOT neighbour.is_coincident AS is_underflow,
            neighbour.distance - {tolerance:q} AS min_distance,
            neighbour.distance + {tolerance:q} AS max_distance
        FROM (
            SELECT *
            FROM pgoptics_sample
            WHERE pgoptics_rank_in_site <= {_MAX_CHECKS_PER_SITE:l}
            OFFSET 0
        ) AS {CENTER_ALIAS:i}
        CROSS JOIN LATERAL ({build_neighbour_query(source, padded_radius):q}) AS neighbour
    ),
    candidates AS (
        SELECT pairs.*, neighbour.position AS neighbour_position,
            CASE WHEN min_distance <= {eps:q} THEN greatest(neighbour.core_distance, min_distance) ELSE 'Infinity' END
                AS min_candidate,
            CASE WHEN max_distance <= {eps:q} THEN greatest(neighbour.core_distance, max_distance) ELSE 'Infinity' END
                AS max_candidate
        FROM pairs
        LEFT JOIN pgoptics_ordering AS neighbour ON neighbour.{stored_key:i} = pairs.key
    ),
    bounds AS (
        SELECT position,
            count(*) FILTER (WHERE neighbour_position IS NULL) AS unknown_neighbour_count,
            bool_or(is_underflow) AS has_underflow,
            coalesce(sum(weight) FILTER (WHERE min_distance <= least(core_distance, {eps:q})), 0)
                AS max_weight_within_core,
            coalesce(sum(weight) FILTER (WHERE max_distance < least(core_distance, {eps:q})), 0)
                AS min_weight_below_core,
            min(min_candidate) FILTER (WHERE neighbour_position = predecessor AND predecessor < position)
                AS min_reachability,
            min(max_candidate) FILTER (WHERE neighbour_position < position) AS max_reachability,
            min(min_candidate) FILTER (WHERE neighbour_position = border_position) AS min_border_distance,
            min(max_candidate) AS max_border_distance
        FROM candidates
        GROUP BY position
    )
    SELECT position, reachability, core_distance, predecessor, border_distance,
        pgoptics_has_source_values AS has_source_values,
        bounds.position IS NOT NULL AS is_checked,
        unknown_neighbour_count, has_underflow, max_weight_within_core, min_weight_below_core,
        min_reachability, max_reachability, min_border_distance, max_border_distance
    FROM pgoptics_sample
    LEFT JOIN bounds USING (position)
    ORDER BY position
    """
    with override_settings(connection, _HASH_JOIN_SETTINGS):
        return connection.cursor(row_factory=class_row(NeighbourhoodCheck)).execute(query).fetchall()


def _build_stored_value_condition(source: Source, record: RunRecord) -> Template:
    """Return the condition that a row of the ordering has the geometry and the time of a row of the source."""
    if record.format_version == 1:
        return t"true"
    conditions = [t"geom IS NOT NULL"]
    if source.geometry is not None:
        conditions.append(t"ST_AsEWKB(geom) = ST_AsEWKB({SourceColumns.GEOMETRY:i}::geometry)")
    if source.time is not None:
        if source.time.is_timestamp:
            conditions.append(t"time_at = {SourceColumns.TIMESTAMP:i}")
        else:
            conditions.append(t"time_value = {SourceColumns.TIME:i} / {source.time.values_per_second:l}::float8")
    return t"({join_templates(' AND ', conditions):q}) IS TRUE"


def fetch_range_summaries(connection: Connection, run_id: int, boundaries: Sequence[int]) -> dict[int, RangeSummary]:
    """Summarize the positions between sorted `boundaries`. A position's key is `bisect_right(boundaries, position)`."""
    query = t"""
    SELECT width_bucket(position, {list(boundaries):l}::int8[]), count(*), sum(position), max(reachability)
    FROM optics.ordering
    WHERE run_id = {run_id:l}
    GROUP BY 1
    """
    with override_settings(connection, _HASH_AGGREGATE_SETTINGS):
        rows = connection.execute(query).fetchall()
    return {
        bucket: RangeSummary(row_count, int(position_sum), max_reachability)
        for bucket, row_count, position_sum, max_reachability in rows
    }
