"""The interface of a coordinate source."""

from string.templatelib import Template
from typing import Protocol

from pgoptics.db.columns import Column
from pgoptics.metrics.base import SqlMetric
from pgoptics.model.crs import CoordinateSystem
from pgoptics.source.aliases import make_axis_alias


class CoordinateSource(Protocol):
    """The table columns that locate a row, as SQL. Time is not among them.

    A `*_alias` parameter is the table alias of a subquery that selects `SourceColumns` and the axis aliases.
    """

    @property
    def coordinate_system(self) -> CoordinateSystem:
        """The space that the coordinates lie in."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The table columns that are read."""

    @property
    def axis_count(self) -> int:
        """The number of coordinates of a row."""

    def build_output_sql(self) -> list[Template]:
        """Return select-list items over the table: one per axis alias, and any that the other methods refer to."""

    def build_range_conditions(self) -> list[Template]:
        """Return conditions on those outputs that are all true if the row's coordinates are valid."""

    def build_distance_sql(
        self, left_alias: str, right_alias: str, metric: SqlMetric, extra_differences: list[Template]
    ) -> Template:
        """Return the distance between two rows that also differ by `extra_differences` on further axes."""

    def build_proximity_sql(self, center_alias: str, radius: Template, metric: SqlMetric) -> Template:
        """Return a condition on the table that holds for at least every row within `radius` of the center row."""


def build_axis_differences(left_alias: str, right_alias: str, axes: range) -> list[Template]:
    """Return the difference between two rows on each of `axes`."""
    return [t"({left_alias:i}.{alias:i} - {right_alias:i}.{alias:i})" for alias in map(make_axis_alias, axes)]


def build_float_sql(column: Column) -> Template:
    """Return a numeric column as float8. A value too large to cast becomes NULL, so that its row is skipped."""
    if column.type_name == "numeric":
        return t"CASE WHEN abs({column.name:i}) < 1e200 THEN {column.name:i}::float8 END"
    return t"{column.name:i}::float8"


def build_magnitude_condition(alias: str, max_magnitude: float) -> Template:
    """Return a range check on the column `alias`. NaN fails it too, because NaN sorts above every number."""
    return t"abs({alias:i}) <= {max_magnitude:l}::float8"
