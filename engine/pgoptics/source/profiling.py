"""Measuring the properties of a source's coordinates that the catalog does not declare."""

from dataclasses import replace
from typing import NamedTuple

from pgoptics.db.connection import Connection
from pgoptics.db.spatial_ref_sys import fetch_coordinate_system
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.model.geometry import GeometryClass, GeometryProfile
from pgoptics.model.templates import join_templates
from pgoptics.source.aliases import SourceColumns, make_axis_alias
from pgoptics.source.coordinates.geometry import GeometryCoordinates
from pgoptics.source.query import Source

_POINT_BYTES = 48  # with Z and M
_MAX_WIDE_BOXES = 64
_MIN_WIDE_RADIANS = 0.005  # the great circle of an edge this wide leaves the edge's bounding box by up to 20 m


class _GeometryContent(NamedTuple):
    """What a geometry column holds."""

    srid: int | None
    """None if every value is NULL or empty."""
    geometry_class: GeometryClass
    has_z: bool | None
    """None if every value is NULL."""
    has_z_or_m: bool
    mean_bytes: int


def inspect_geometry(connection: Connection, source: Source, geometry: GeometryCoordinates) -> GeometryCoordinates:
    """Return `geometry` with its profile and coordinate system. A point column that declares its SRID is not read."""
    declared_type, declared_srid = geometry.column.declared_geometry
    if declared_srid and declared_type.startswith("Point"):
        content = _GeometryContent(
            declared_srid, GeometryClass.POINT, "Z" in declared_type, declared_type != "Point", _POINT_BYTES
        )
    else:
        content = _scan_geometry_content(connection, source, geometry)
    srid = declared_srid or content.srid
    profile = replace(
        geometry.profile,
        srid=srid or 0,
        geometry_class=content.geometry_class,
        has_z_or_m=content.has_z_or_m,
        mean_bytes=content.mean_bytes,
    )
    geometry = replace(geometry, profile=profile)
    if srid is None:
        return geometry
    if geometry.use_z and (content.has_z is False or geometry.has_non_points):
        raise InputError(
            t"{Option.Z} requires points with a Z coordinate, but {geometry.column.name!r} has other geometries",
            hint=t"omit {Option.Z}",
        )
    system = fetch_coordinate_system(connection, srid)
    if system.is_geocentric and not geometry.use_z:
        raise InputError(t"SRID {srid} is geocentric and requires {Option.Z.with_value(True)}")
    geometry = replace(geometry, coordinate_system=system)
    if geometry.has_non_points and system.is_geographic and not profile.is_geography:
        return replace(geometry, profile=_measure_widths(connection, replace(source, coordinates=geometry), profile))
    return geometry


def compute_standard_deviations(connection: Connection, source: Source) -> list[float]:
    """Return the weighted standard deviation of each coordinate, or 1 for a constant one.

    Sums of the numeric type are exact, so the result does not depend on row order.
    """
    weight = t"1" if source.weight_column is None else t"{SourceColumns.WEIGHT:i}::int8::numeric"
    deviations = []
    for axis in range(source.coordinates.axis_count):
        value = t"{make_axis_alias(axis):i}::numeric"
        total_weight = t"sum({weight:q})"
        value_sum = t"sum({weight:q} * {value:q})"
        square_sum = t"sum({weight:q} * {value:q} * {value:q})"
        deviations.append(
            t"sqrt({total_weight:q} * {square_sum:q} - {value_sum:q} * {value_sum:q})::float8 / {total_weight:q}"
        )
    [row] = connection.execute(t"""
    SELECT {join_templates(", ", deviations):q}
    FROM ({source.build_usable_query():q}) AS usable_rows
    """)
    return [deviation or 1.0 for deviation in row]


def _scan_geometry_content(connection: Connection, source: Source, geometry: GeometryCoordinates) -> _GeometryContent:
    value = geometry.build_geometry_sql()
    [(min_srid, max_srid, has_other_types, has_non_points, zm_flag, mean_bytes)] = connection.execute(t"""
    SELECT min(ST_SRID(geom)) FILTER (WHERE NOT is_empty),
        max(ST_SRID(geom)) FILTER (WHERE NOT is_empty),
        bool_or(GeometryType(geom) NOT LIKE 'POINT%'),
        bool_or(NOT is_empty AND (ST_Dimension(geom) > 0 OR ST_NPoints(geom) > 1)),
        max(ST_Zmflag(geom)),
        coalesce(avg(ST_MemSize(geom)), 0)::int8
    FROM (
        SELECT {value:q} AS geom, ST_IsEmpty({value:q}) AS is_empty
        {source.build_from_sql():q}
        OFFSET 0
    ) AS geometries
    """)
    if min_srid != max_srid:
        raise InputError(
            f"column {geometry.column.name!r} mixes SRIDs {min_srid} and {max_srid}",
            hint="convert them to one SRID with ST_Transform or ST_SetSRID",
        )
    if has_non_points:
        geometry_class = GeometryClass.NON_POINT
    else:
        geometry_class = GeometryClass.SINGLE_MULTIPOINT if has_other_types else GeometryClass.POINT
    has_z = None if zm_flag is None else zm_flag >= 2  # the flag is 2 for Z, plus 1 for M
    return _GeometryContent(min_srid, geometry_class, has_z, bool(zm_flag), mean_bytes)


def _measure_widths(connection: Connection, source: Source, profile: GeometryProfile) -> GeometryProfile:
    """Return `profile` with the boxes of the widest geometries, and the greatest width among the rest."""
    west, south = source.axis_aliases[:2]
    rows = connection.execute(t"""
    SELECT {west:i}, {south:i}, ST_XMax({SourceColumns.GEOMETRY:i}), ST_YMax({SourceColumns.GEOMETRY:i})
    FROM ({source.build_usable_query():q}) AS usable_rows
    ORDER BY ST_XMax({SourceColumns.GEOMETRY:i}) - {west:i} DESC
    LIMIT {_MAX_WIDE_BOXES + 1:l}
    """)
    boxes = [BoundingBox(*row) for row in rows]
    min_width = _MIN_WIDE_RADIANS * source.coordinates.coordinate_system.units_per_radian
    wide_boxes = tuple(box for box in boxes[:_MAX_WIDE_BOXES] if box.east - box.west > min_width)
    max_width = max((box.east - box.west for box in boxes[len(wide_boxes) :]), default=0.0)
    return replace(profile, max_width=max_width, wide_boxes=wide_boxes)
