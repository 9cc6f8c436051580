"""Coordinates from a geometry or geography column."""

from dataclasses import dataclass
from string.templatelib import Template

from pgoptics.db.columns import Column
from pgoptics.metrics.base import SqlMetric
from pgoptics.model.crs import MAX_COORDINATE, CoordinateSystem, SpaceType
from pgoptics.model.geometry import GeometryClass, GeometryProfile
from pgoptics.source.aliases import SourceColumns, make_axis_alias
from pgoptics.source.coordinates.base import build_axis_differences, build_magnitude_condition

_POINT_ACCESSORS = (t"ST_X", t"ST_Y", t"ST_Z")
_MIN_CORNER_ACCESSORS = (t"ST_XMin", t"ST_YMin", t"ST_ZMin")

# A column with no SRID and no rows has no distances to convert, so it accepts a distance in any unit.
_UNDETERMINED_SYSTEM = CoordinateSystem(SpaceType.PLANAR, metres_per_unit=1.0)


@dataclass(frozen=True)
class GeometryCoordinates:
    """Implements `CoordinateSource`. A line or polygon has the coordinates of its bounding box's minimum corner."""

    column: Column
    profile: GeometryProfile
    use_z: bool = False
    coordinate_system: CoordinateSystem = _UNDETERMINED_SYSTEM

    @property
    def columns(self) -> tuple[Column, ...]:
        """The geometry column alone."""
        return (self.column,)

    @property
    def axis_count(self) -> int:
        """Three with Z, and otherwise two."""
        return 3 if self.use_z else 2

    @property
    def has_non_points(self) -> bool:
        """Whether some values are lines, polygons or multipoints with several members."""
        return self.profile.geometry_class is GeometryClass.NON_POINT

    @property
    def has_only_xy(self) -> bool:
        """Whether every value is a point with neither Z nor M, which its two axes and the SRID determine."""
        return self.profile.geometry_class is GeometryClass.POINT and not self.profile.has_z_or_m

    def build_geometry_sql(self) -> Template:
        """Return the column as the geometry type."""
        return t"{self.column.name:i}::geometry" if self.profile.is_geography else t"{self.column.name:i}"

    def build_axis_sql(self, axis: int) -> Template:
        """Return the coordinate on `axis`: 0 for x, 1 for y and 2 for z."""
        geometry = self.build_geometry_sql()
        if self.profile.geometry_class is GeometryClass.POINT:
            return t"{_POINT_ACCESSORS[axis]:q}({geometry:q})"
        return t"CASE WHEN NOT ST_IsEmpty({geometry:q}) THEN {_MIN_CORNER_ACCESSORS[axis]:q}({geometry:q}) END"

    def build_output_sql(self) -> list[Template]:
        """Return the axes, and the column itself as `SourceColumns.GEOMETRY`."""
        axes = [t"{self.build_axis_sql(axis):q} AS {make_axis_alias(axis):i}" for axis in range(self.axis_count)]
        return [*axes, t"{self.column.name:i} AS {SourceColumns.GEOMETRY:i}"]

    def build_range_conditions(self) -> list[Template]:
        """Return conditions that the whole geometry lies within the bounds of its coordinate system."""
        system = self.coordinate_system
        bounds = (system.max_x, system.max_y, MAX_COORDINATE)[: self.axis_count]
        conditions = [build_magnitude_condition(make_axis_alias(axis), bound) for axis, bound in enumerate(bounds)]
        if self.has_non_points:
            conditions.append(t"ST_XMax({SourceColumns.GEOMETRY:i}::geometry) <= {system.max_x:l}::float8")
            conditions.append(t"ST_YMax({SourceColumns.GEOMETRY:i}::geometry) <= {system.max_y:l}::float8")
        return conditions

    def build_distance_sql(
        self, left_alias: str, right_alias: str, metric: SqlMetric, extra_differences: list[Template]
    ) -> Template:
        """Return PostGIS's horizontal distance, combined with the differences on any further axes."""
        horizontal_distance = metric.build_geometry_distance_sql(
            t"{left_alias:i}.{SourceColumns.GEOMETRY:i}", t"{right_alias:i}.{SourceColumns.GEOMETRY:i}", self.profile
        )
        differences = [*build_axis_differences(left_alias, right_alias, range(2, self.axis_count)), *extra_differences]
        return metric.build_norm_sql([horizontal_distance, *differences]) if differences else horizontal_distance

    def build_proximity_sql(self, center_alias: str, radius: Template, metric: SqlMetric) -> Template:
        """Return a condition that the spatial index can serve."""
        center = t"{center_alias:i}.{SourceColumns.GEOMETRY:i}"
        return metric.build_proximity_sql(t"{self.column.name:i}", center, radius, self.profile)
