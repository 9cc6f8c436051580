"""A time column as an additional axis."""

import re
from dataclasses import dataclass, replace
from string.templatelib import Template

from pgoptics.db.columns import NUMBER_TYPES, Column
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.units import parse_distance, parse_seconds
from pgoptics.source.coordinates.base import build_float_sql

_MAX_SCALE_DISTANCE = 1e100


@dataclass(frozen=True)
class TimeAxis:
    """A time column in which `scale_seconds` count as `scale_distance`."""

    column: Column
    scale_distance: float = 1.0
    scale_seconds: float = 1.0

    @property
    def is_numeric(self) -> bool:
        """Whether the column holds numbers, as opposed to dates, times or intervals."""
        return self.column.type_name in NUMBER_TYPES

    @property
    def is_timestamp(self) -> bool:
        """Whether the column holds timestamps or dates."""
        return self.column.type_name in ("timestamptz", "timestamp", "date")

    @property
    def values_per_second(self) -> float:
        """The result of `build_value_sql` for one second."""
        return 1.0 if self.is_numeric else 1e6

    @property
    def scale_duration(self) -> float:
        """`scale_seconds` in the unit of `build_value_sql`."""
        return self.scale_seconds if self.is_numeric else round(self.scale_seconds * 1e6, 3)

    def build_value_sql(self) -> Template:
        """Return a number as float8, and a time in epoch microseconds.

        float64 holds those exactly, so equal intervals give equal differences.
        """
        if self.is_numeric:
            return build_float_sql(self.column)
        return t"round(date_part('epoch', {self.column.name:i}) * 1e6)"

    def build_timestamp_sql(self) -> Template:
        """Return a timestamp or a date as timestamptz. Without a time zone it is in UTC, as in `build_value_sql`."""
        if self.column.type_name == "timestamptz":
            return t"{self.column.name:i}::timestamptz"
        return t"({self.column.name:i}::timestamp AT TIME ZONE 'UTC')"

    def build_scaled_sql(self, value: Template) -> Template:
        """Convert a result of `build_value_sql`, or a difference of two, to a distance."""
        return t"({value:q} / {self.scale_duration:l}::float8 * {self.scale_distance:l}::float8)"

    def parse_scale(self, time_scale: str, metres_per_unit: float | None) -> TimeAxis:
        """Return the axis with `time_scale`, which has the form DURATION=DISTANCE.

        A numeric column is in seconds if the duration has a unit, and otherwise in the same unit as the duration.
        """
        duration_text, _, distance_text = time_scale.partition("=")
        if not distance_text:
            raise InputError(
                t"{Option.TIME_SCALE} must have the form DURATION=DISTANCE, got {time_scale!r}",
                hint="write it like 10min=50m",
            )
        if self.is_numeric and re.fullmatch(r"[\d.\s]+", duration_text):
            duration_text += "s"
        distance = parse_distance(distance_text, metres_per_unit, t"the distance in {Option.TIME_SCALE}")
        if not 0 < distance < _MAX_SCALE_DISTANCE:
            raise InputError(t"the distance in {Option.TIME_SCALE} must be above 0 and finite, got {distance_text}")
        seconds = parse_seconds(duration_text, t"the duration in {Option.TIME_SCALE}")
        return replace(self, scale_distance=distance, scale_seconds=seconds)
