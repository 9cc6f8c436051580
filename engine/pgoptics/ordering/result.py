"""The values that an ordering contributes to its row of `optics.run`."""

from datetime import datetime
from typing import TypedDict

from pgoptics.model.ellipsoid import WGS_84
from pgoptics.model.run_record import RunStatistics
from pgoptics.source.coordinates.numeric_columns import NumericCoordinates
from pgoptics.source.query import Source


class SourceDescription(TypedDict):
    """The columns of `optics.run` that describe the source."""

    source_schema: str
    source_table: str
    key_columns: list[str]
    key_types: list[str]
    integer_key: bool
    geom_column: str | None
    geom_modifier: str | None
    geom_is_geography: bool | None
    feature_columns: list[str] | None
    feature_scales: list[float] | None
    use_z: bool
    time_column: str | None
    time_type: str | None
    time_scale: float | None
    weight_column: str | None
    group_column: str | None
    group_type: str | None
    group_collation: str | None
    where_sql: str | None
    metric: str
    srid: int | None
    unit: str | None
    metres_per_unit: float | None
    semi_major_axis: float | None
    semi_minor_axis: float | None


class OrderingResult(SourceDescription):
    """All the columns of `optics.run` that `order_table` determines."""

    format_version: int
    display_axes: list[str] | None
    source_is_remote: bool
    read_relations: list[str]
    eps: float
    min_pts: int
    start: str
    method: str
    n_points: int
    n_skipped: int
    n_tiles: int
    notices: list[str]
    snapshot_at: datetime
    stats: RunStatistics


def describe_source(source: Source) -> SourceDescription:
    """Return what later commands need to find the source's rows again."""
    geometry, time, system = source.geometry, source.time, source.coordinates.coordinate_system
    features = source.coordinates if isinstance(source.coordinates, NumericCoordinates) else None
    ellipsoid = None if system.ellipsoid == WGS_84 else system.ellipsoid
    equality = source.group_equality
    return SourceDescription(
        source_schema=source.relation.schema,
        source_table=source.relation.name,
        key_columns=[column.name for column in source.key_columns],
        key_types=[column.declared_type for column in source.key_columns],
        integer_key=source.has_integer_key,
        geom_column=geometry.column.name if geometry else None,
        geom_modifier=geometry.column.modifier if geometry else None,
        geom_is_geography=geometry.profile.is_geography if geometry else None,
        feature_columns=[column.name for column in features.columns] if features else None,
        feature_scales=list(features.scales) if features and features.scales else None,
        use_z=geometry.use_z if geometry else False,
        time_column=time.column.name if time else None,
        time_type=time.column.type_name if time else None,
        time_scale=time.scale_distance / time.scale_seconds if time else None,
        weight_column=source.weight_column.name if source.weight_column else None,
        group_column=source.group_column.name if source.group_column else None,
        group_type=equality.base_type if equality else None,
        group_collation=equality.collation if equality else None,
        where_sql=source.where_sql,
        metric=system.space_type.value,
        srid=geometry.profile.srid if geometry else None,
        unit=system.unit,
        metres_per_unit=system.metres_per_unit,
        semi_major_axis=ellipsoid.semi_major_axis if ellipsoid else None,
        semi_minor_axis=ellipsoid.semi_minor_axis if ellipsoid else None,
    )
