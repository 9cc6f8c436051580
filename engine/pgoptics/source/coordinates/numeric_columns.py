"""Coordinates from numeric columns, one per axis."""

from dataclasses import dataclass
from string.templatelib import Template

from pgoptics.db.columns import Column
from pgoptics.metrics.base import SqlMetric
from pgoptics.model.crs import FEATURE_SPACE, MAX_COORDINATE, CoordinateSystem
from pgoptics.source.aliases import make_axis_alias
from pgoptics.source.coordinates.base import build_axis_differences, build_float_sql, build_magnitude_condition

MAX_COLUMN_COUNT = 1500  # PostgreSQL allows 1,664 items in a select list


@dataclass(frozen=True)
class NumericCoordinates:
    """Implements `CoordinateSource`."""

    columns: tuple[Column, ...]
    scales: tuple[float, ...] | None = None
    """The divisor of each column, if the columns are standardized."""
    coordinate_system: CoordinateSystem = FEATURE_SPACE

    @property
    def axis_count(self) -> int:
        """The number of columns."""
        return len(self.columns)

    def build_output_sql(self) -> list[Template]:
        """Return each column, divided by its scale."""
        values = [build_float_sql(column) for column in self.columns]
        if self.scales:
            values = [t"{value:q} / {scale:l}::float8" for value, scale in zip(values, self.scales, strict=True)]
        return [t"{value:q} AS {make_axis_alias(axis):i}" for axis, value in enumerate(values)]

    def build_range_conditions(self) -> list[Template]:
        """Return conditions that no coordinate can overflow a squared distance."""
        return [build_magnitude_condition(make_axis_alias(axis), MAX_COORDINATE) for axis in range(self.axis_count)]

    def build_distance_sql(
        self, left_alias: str, right_alias: str, metric: SqlMetric, extra_differences: list[Template]
    ) -> Template:
        """Return the norm of the per-axis differences."""
        differences = build_axis_differences(left_alias, right_alias, range(self.axis_count))
        return metric.build_norm_sql([*differences, *extra_differences])

    def build_proximity_sql(self, center_alias: str, radius: Template, metric: SqlMetric) -> Template:
        """Return true, because no index can select the neighbours."""
        return t"true"
