"""Counting a source's rows by status."""

from collections import Counter
from collections.abc import Sequence
from string.templatelib import Template
from typing import NamedTuple

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import override_settings
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.source.access_path import AccessPath
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.query import IS_USABLE, RowStatus, Source, StatusCounts
from pgoptics.source.row_checksum import CHECKSUM_MODULUS, build_row_hash_sql
from pgoptics.source.snapshot import SnapshotConnectionPool

AGGREGATE_SLICE_ROWS = 2**20
"""The rows per query in a scan that returns few of them."""

# There are only a few statuses, whatever the planner estimates, so hashing is faster than sorting.
_HASH_AGGREGATE_SETTINGS = frozendict(enable_sort="off")


class RowStatistics(NamedTuple):
    """Exact statistics of a source."""

    status_counts: StatusCounts
    extent: BoundingBox | None
    """The bounds of the usable rows on the first two axes, or None if there are none."""
    total_weight: float
    """The weight of the usable rows."""
    checksum: int = 0
    """The checksum of the usable rows, if the source has a spatial index and so may be read in tiles."""

    @property
    def usable_count(self) -> int:
        """The number of usable rows."""
        return self.status_counts[RowStatus.USABLE]


def collect_row_statistics(
    connections: SnapshotConnectionPool, source: Source, access_path: AccessPath
) -> RowStatistics:
    """Scan `source` once, in parallel if it can be sliced."""
    hash_sum = t"sum({build_row_hash_sql(source):q})" if access_path.has_spatial_index else t"0"
    slice_statistics = connections.map_tasks(
        lambda connection, condition: _collect_slice_statistics(connection, source, condition, hash_sum),
        access_path.build_slice_conditions(AGGREGATE_SLICE_ROWS),
    )
    return _merge_statistics(slice_statistics)


def _collect_slice_statistics(
    connection: Connection, source: Source, condition: Template, hash_sum: Template
) -> RowStatistics:
    x = source.axis_aliases[0]
    y = source.axis_aliases[1] if source.axis_count > 1 else x
    if source.weight_column is None:
        total_weight = t"count(*)"
    else:
        total_weight = t"sum({SourceColumns.WEIGHT:i}) FILTER (WHERE {IS_USABLE:q})::float8"
    query = t"""
    SELECT {SourceColumns.STATUS:i}, count(*), {total_weight:q}, {hash_sum:q},
        min({x:i}), min({y:i}), max({x:i}), max({y:i})
    FROM ({source.build_validated_query(condition):q}) AS validated_rows
    GROUP BY {SourceColumns.STATUS:i}
    """
    with override_settings(connection, _HASH_AGGREGATE_SETTINGS):
        rows = connection.execute(query).fetchall()
    status_counts = Counter({RowStatus(status): row_count for status, row_count, *_ in rows})
    for status, _, weight, checksum, *bounds in rows:
        if status == RowStatus.USABLE:
            return RowStatistics(status_counts, BoundingBox(*bounds), weight, int(checksum))
    return RowStatistics(status_counts, None, 0)


def _merge_statistics(parts: Sequence[RowStatistics]) -> RowStatistics:
    extent = None
    if extents := [part.extent for part in parts if part.extent is not None]:
        wests, souths, easts, norths = zip(*extents, strict=True)
        extent = BoundingBox(min(wests), min(souths), max(easts), max(norths))
    status_counts: StatusCounts = sum((part.status_counts for part in parts), Counter())
    checksum = sum(part.checksum for part in parts) % CHECKSUM_MODULUS
    return RowStatistics(status_counts, extent, sum(part.total_weight for part in parts), checksum)
