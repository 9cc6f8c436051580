"""A source table as SQL: the rows that a run reads, and the status of each."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum
from string.templatelib import Template

from psycopg import sql

from pgoptics.db.catalog import Relation
from pgoptics.db.columnar_fetch import MAX_TEXT_BYTES
from pgoptics.db.columns import INTEGER_TYPES, Column
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.metrics.base import SqlMetric
from pgoptics.metrics.selection import choose_metric
from pgoptics.model.crs import MAX_COORDINATE
from pgoptics.model.templates import join_templates
from pgoptics.source.aliases import SourceColumns, make_axis_alias
from pgoptics.source.coordinates.base import CoordinateSource, build_magnitude_condition
from pgoptics.source.coordinates.geometry import GeometryCoordinates
from pgoptics.source.key_encoding import GroupEquality, build_encoded_group_sql, build_key_text_sql
from pgoptics.source.time_axis import TimeAxis

MAX_WEIGHT = 10**15
MAX_TOTAL_WEIGHT = 9e18  # the kernels and the SQL functions add weights as int64
ALL_ROWS = t"true"


class RowStatus(IntEnum):
    """Whether a row is usable. Of the other statuses, those in `SKIP_REASONS` skip the row and the rest are fatal."""

    USABLE = 0
    INVALID_COORDINATES = 1
    INVALID_TIME = 2
    MISSING_WEIGHT = 3
    NULL_KEY = 4
    TEXT_TOO_LONG = 5
    INVALID_WEIGHT = 6


SKIP_REASONS = frozendict(
    {
        RowStatus.INVALID_COORDINATES: "the coordinates are missing, not finite or out of range",
        RowStatus.INVALID_TIME: "the time is missing or infinite",
        RowStatus.MISSING_WEIGHT: "the weight is missing or zero",
    }
)

IS_USABLE = t"{SourceColumns.STATUS:i} = {RowStatus.USABLE.value:l}"
"""The condition that a row of `Source.build_validated_query` is usable."""

type StatusCounts = Counter[RowStatus]


@dataclass(frozen=True)
class Source:
    """A table with the roles of its columns. Its queries select `SourceColumns` and `axis_aliases`.

    A `condition` parameter is SQL over the table's own columns.
    """

    relation: Relation
    key_columns: tuple[Column, ...]
    coordinates: CoordinateSource
    time: TimeAxis | None = None
    weight_column: Column | None = None
    group_column: Column | None = None
    group_equality: GroupEquality | None = None
    where_sql: str | None = None
    """The user's filter, as `prepare_where_clause` returns it."""
    partition_oids: tuple[int, ...] = ()
    """For a table with partitions or children: its own oid, and theirs at the start of the run."""

    @property
    def has_integer_key(self) -> bool:
        """Whether keys are stored as int8, as opposed to text."""
        return len(self.key_columns) == 1 and self.key_columns[0].type_name in INTEGER_TYPES

    @property
    def geometry(self) -> GeometryCoordinates | None:
        """The coordinates, if they come from a geometry or geography column."""
        return self.coordinates if isinstance(self.coordinates, GeometryCoordinates) else None

    @property
    def has_ewkb(self) -> bool:
        """Whether each row's geometry is fetched as EWKB, because it cannot be made from the axes."""
        return self.geometry is not None and not self.geometry.has_only_xy

    @property
    def ewkb_bytes(self) -> int:
        """The approximate mean size of the EWKB that is fetched with a row."""
        return self.geometry.profile.mean_bytes if self.geometry is not None and self.has_ewkb else 0

    @property
    def stored_word_count(self) -> int:
        """The number of 64-bit words that locate a row's EWKB or hold its x and y, and that hold its time."""
        return (1 if self.has_ewkb else 2) + (0 if self.time is None else 1)

    @property
    def axis_count(self) -> int:
        """The number of axes. If there is a time axis, it is the last."""
        return self.coordinates.axis_count + (0 if self.time is None else 1)

    @property
    def axis_aliases(self) -> list[str]:
        """The aliases of the axes. That of the time axis is scaled to a distance."""
        return [make_axis_alias(axis) for axis in range(self.axis_count)]

    @property
    def metric(self) -> SqlMetric:
        """The metric for these axes."""
        return choose_metric(self.coordinates.coordinate_system, self.axis_count)

    def build_from_sql(self, condition: Template = ALL_ROWS) -> Template:
        """Return the FROM and WHERE clauses. The table has no alias, so the user's filter can refer to its name."""
        conditions = [t"({condition:q})"]
        if self.partition_oids:  # nullif hides the test from the planner, which would estimate it as very selective
            oids = list(self.partition_oids)
            conditions.append(t"nullif(tableoid = ANY({oids:l}::oid[]), false) IS NOT NULL")
        if self.where_sql:  # the line break ends any comment in the filter
            conditions.append(t"({sql.SQL(self.where_sql):q}\n)")
        return t"FROM {self.relation.identifier:i} WHERE {join_templates(' AND ', conditions):q}"

    def build_validated_query(self, condition: Template = ALL_ROWS, row_limit: int | None = None) -> Template:
        """Return a query for the rows that satisfy `condition`, each with its status."""
        # Either clause is an optimization fence, without which the server would compute each axis twice.
        fence = t"OFFSET 0" if row_limit is None else t"LIMIT {row_limit:l}"
        return t"""
        SELECT *, {self._build_status_sql():q} AS {SourceColumns.STATUS:i}
        FROM (
            SELECT {self._build_output_sql():q}
            {self.build_from_sql(condition):q}
            {fence:q}
        ) AS source_rows
        """

    def build_usable_query(self, condition: Template = ALL_ROWS) -> Template:
        """Return a query for the usable rows. It is fenced, so no outer expression is evaluated on any other row."""
        return t"""
        SELECT *
        FROM ({self.build_validated_query(condition):q}) AS validated_rows
        WHERE {IS_USABLE:q}
        OFFSET 0
        """

    def raise_if_fatal(self, status_counts: StatusCounts) -> None:
        """Raise `InputError` if any row has a status that fails the run."""
        key_names = ", ".join(column.name for column in self.key_columns)
        if status_counts[RowStatus.NULL_KEY]:
            raise InputError(
                f"key ({key_names}) must not be NULL, but is NULL in some rows",
                hint=t"set those keys, exclude the rows with {Option.WHERE}, or choose another {Option.KEY}",
            )
        if status_counts[RowStatus.TEXT_TOO_LONG]:
            group = "" if self.group_column is None else f" and group column {self.group_column.name!r}"
            raise InputError(
                f"values of key ({key_names}){group} must be at most {MAX_TEXT_BYTES} bytes, but some are longer",
                hint="choose a column with shorter values",
            )
        if self.weight_column is not None and status_counts[RowStatus.INVALID_WEIGHT]:
            raise InputError(
                f"weight column {self.weight_column.name!r} must hold integers from 0 to 1e15,"
                " but some values are negative, fractional or larger",
                hint="round or clamp them in a view",
            )

    def validate_total_weight(self, total_weight: float) -> None:
        """Raise `InputError` if the weights of the usable rows could overflow when they are added."""
        if self.weight_column is not None and total_weight > MAX_TOTAL_WEIGHT:
            raise InputError(
                f"weight column {self.weight_column.name!r} must total at most {MAX_TOTAL_WEIGHT:g},"
                f" got {total_weight:g}",
                hint="scale the weights down in a view",
            )

    def _build_output_sql(self) -> Template:
        key = t"{self.key_columns[0].name:i}::int8" if self.has_integer_key else build_key_text_sql(self.key_columns)
        has_null_key = join_templates(" OR ", (t"{column.name:i} IS NULL" for column in self.key_columns))
        outputs = [
            t"{key:q} AS {SourceColumns.KEY:i}",
            t"{has_null_key:q} AS {SourceColumns.HAS_NULL_KEY:i}",
            *self.coordinates.build_output_sql(),
        ]
        if self.time is not None:
            time_value = self.time.build_value_sql()
            outputs.append(t"{self.time.build_scaled_sql(time_value):q} AS {self.axis_aliases[-1]:i}")
            outputs.append(t"{time_value:q} AS {SourceColumns.TIME:i}")
            if self.time.is_timestamp:
                outputs.append(t"{self.time.build_timestamp_sql():q} AS {SourceColumns.TIMESTAMP:i}")
        if self.weight_column is not None:
            weight_type = t"numeric" if self.weight_column.type_name == "numeric" else t"float8"
            outputs.append(t"{self.weight_column.name:i}::{weight_type:q} AS {SourceColumns.WEIGHT:i}")
        if self.group_column is not None:
            group_text = build_encoded_group_sql(self.group_column, self.group_equality)
            outputs.append(t"{group_text:q} AS {SourceColumns.GROUP_TEXT:i}")
            outputs.append(t"{self.group_column.name:i} AS {SourceColumns.GROUP_VALUE:i}")
        return join_templates(", ", outputs)

    def _build_status_sql(self) -> Template:
        # The first condition that holds determines the status.
        conditions = {RowStatus.NULL_KEY: t"{SourceColumns.HAS_NULL_KEY:i}"}
        text_aliases = [] if self.has_integer_key else [SourceColumns.KEY]
        if self.group_column is not None:
            text_aliases.append(SourceColumns.GROUP_TEXT)
        if text_aliases:
            length_conditions = (t"octet_length({alias:i}) > {MAX_TEXT_BYTES:l}" for alias in text_aliases)
            conditions[RowStatus.TEXT_TOO_LONG] = join_templates(" OR ", length_conditions)
        are_in_range = join_templates(" AND ", self.coordinates.build_range_conditions())
        conditions[RowStatus.INVALID_COORDINATES] = t"({are_in_range:q}) IS NOT TRUE"
        if self.time is not None:
            is_in_range = build_magnitude_condition(self.axis_aliases[-1], MAX_COORDINATE)
            conditions[RowStatus.INVALID_TIME] = t"({is_in_range:q}) IS NOT TRUE"
        if self.weight_column is not None:
            weight = t"{SourceColumns.WEIGHT:i}"
            conditions[RowStatus.MISSING_WEIGHT] = t"{weight:q} IS NULL OR {weight:q} = 0"
            conditions[RowStatus.INVALID_WEIGHT] = (
                t"{weight:q} < 0 OR {weight:q} > {MAX_WEIGHT:l} OR {weight:q} <> trunc({weight:q})"
            )
        branches = (t"WHEN {condition:q} THEN {status.value:l}" for status, condition in conditions.items())
        return t"CASE {join_templates(' ', branches):q} ELSE {RowStatus.USABLE.value:l} END"
