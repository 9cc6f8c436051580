"""Ranges of an ordering's positions, and the groups of a run."""

from dataclasses import dataclass, replace
from string.templatelib import Template
from typing import Self

import numpy as np

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.run_record import RunRecord
from pgoptics.runtime.allocator import Array

_MAX_LISTED_GROUPS = 10


@dataclass(frozen=True)
class PositionRange:
    """The positions from `start` up to `stop`, in blocks of `block_size`. A block's last point represents it."""

    start: int
    stop: int
    block_size: int = 1

    @property
    def point_count(self) -> int:
        """The number of positions."""
        return self.stop - self.start

    @property
    def block_count(self) -> int:
        """The number of blocks, of which the last may be short."""
        return -(-self.point_count // self.block_size)

    @property
    def is_downsampled(self) -> bool:
        """Whether a block has more than one point."""
        return self.block_size > 1

    @property
    def block_boundaries(self) -> Array:
        """The first position of each block, followed by `stop`."""
        return np.minimum(self.start + self.block_size * np.arange(self.block_count + 1), self.stop)

    def split_into_blocks(self, max_block_count: int) -> Self:
        """Return the same positions in the smallest blocks that number at most `max_block_count`."""
        return replace(self, block_size=max(1, -(-self.point_count // max_block_count)))

    def build_range_condition(self, position: Template = t"position") -> Template:
        """Build the SQL condition that `position` is in the range."""
        return t"{position:q} BETWEEN {self.start:l} AND {self.stop - 1:l}"

    def build_sample_condition(self) -> Template:
        """Build the SQL condition that the column `position` represents its block."""
        return t"((position - {self.start - 1:l}) % {self.block_size:l} = 0 OR position = {self.stop - 1:l})"

    def build_block_index_sql(self, position: Template = t"position") -> Template:
        """Build the SQL expression for the index of the block that contains `position`."""
        return t"({position:q} - {self.start:l}) / {self.block_size:l}"

    def build_ordering_query(self, run_id: int) -> Template:
        """Build a query for the rows of `optics.ordering` in the range."""
        return t"""
            SELECT *
            FROM optics.ordering
            WHERE run_id = {run_id:l} AND {self.build_range_condition():q}
        """

    def build_sample_query(self, run_id: int) -> Template:
        """Build a query for the rows of `optics.ordering` that represent the blocks."""
        return t"{self.build_ordering_query(run_id):q} AND {self.build_sample_condition():q}"


@dataclass(frozen=True)
class GroupRange:
    """A group of a run, with its positions from `start` up to `stop`. A NULL `value` is the text "NULL"."""

    value: str
    start: int
    stop: int


def find_position_range(connection: Connection, record: RunRecord, group: str | None) -> PositionRange:
    """Return the positions of a run, or of one `group`. "NULL" selects the NULL group, unless a group has that text."""
    if group is None:
        return PositionRange(0, record.n_points or 0)
    if record.group_column is None:
        raise InputError(
            t"run {record.id} has no groups, got {Option.GROUP.with_value(group)}",
            hint=t"omit {Option.GROUP}, or run again with {Option.BY}",
        )
    query = t"""
        SELECT first_position, last_position + 1
        FROM optics.run_group
        WHERE run_id = {record.id} AND coalesce(value, 'NULL') = {group}
        ORDER BY value IS NULL
        LIMIT 1
    """
    if row := connection.execute(query).fetchone():
        return PositionRange(*row)
    raise InputError(f"run {record.id} has no group {group!r}", hint=_describe_groups(connection, record))


def fetch_groups(connection: Connection, record: RunRecord, limit: int) -> list[GroupRange]:
    """Return the first `limit` groups of a run, in position order."""
    query = t"""
        SELECT coalesce(value, 'NULL'), first_position, last_position + 1
        FROM optics.run_group
        WHERE run_id = {record.id}
        ORDER BY group_id
        LIMIT {limit:l}
    """
    return [GroupRange(*row) for row in connection.execute(query)]


def _describe_groups(connection: Connection, record: RunRecord) -> str:
    groups = fetch_groups(connection, record, _MAX_LISTED_GROUPS + 1)
    if not groups:
        return "the run is empty"
    values = [repr(group.value) for group in groups[:_MAX_LISTED_GROUPS]]
    if len(groups) > _MAX_LISTED_GROUPS:
        values.append("... (optics.run_group lists all of them)")
    return f"choose from {', '.join(values)}"
