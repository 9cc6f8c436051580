"""The condition that selects a tile with its halo. It only selects candidates, so every radius is padded."""

import math
from collections.abc import Sequence
from string.templatelib import Template

from pgoptics.metrics.geodesic import build_geography_proximity_sql
from pgoptics.model.bounding_box import BoundingBox, SearchWindow
from pgoptics.model.templates import join_templates
from pgoptics.source.coordinates.geometry import GeometryCoordinates
from pgoptics.source.query import Source


def build_tile_condition(source: Source, box: BoundingBox, halo_width: float) -> Template:
    """Return an indexable condition that holds for at least every point within `halo_width` of `box`."""
    geometry = source.geometry
    assert geometry is not None, "only a source with a spatial index is tiled"
    windows = source.metric.get_search_windows(box, halo_width)
    if geometry.profile.is_geography:
        return _build_geography_condition(geometry, windows)
    return join_templates(" OR ", (_build_window_condition(geometry, window) for window in windows))


def _build_window_condition(geometry: GeometryCoordinates, window: SearchWindow) -> Template:
    """Return a condition on the window's bounds for the index. Only rows outside its box need the slower distance."""
    column = t"{geometry.column.name:i}"
    bounds = _build_envelope_sql(window.bounds, geometry.profile.srid)
    box = _build_envelope_sql(window.box, geometry.profile.srid)
    is_within_radius = t"ST_DWithin({column:q}, {box:q}, {window.radius:l}::float8)"
    return t"({column:q} && {bounds:q} AND ({column:q} && {box:q} OR {is_within_radius:q}))"


def _build_envelope_sql(box: BoundingBox, srid: int) -> Template:
    sides = join_templates(", ", (t"{side:l}::float8" for side in box))
    return t"ST_MakeEnvelope({sides:q}, {srid:l})"


def _build_geography_condition(geometry: GeometryCoordinates, windows: Sequence[SearchWindow]) -> Template:
    """Query the index by a circle around the windows, because a geography polygon's edges are great circles."""
    x, y = geometry.build_axis_sql(0), geometry.build_axis_sql(1)
    box_conditions = (
        t"({x:q} BETWEEN {west:l}::float8 AND {east:l}::float8"
        t" AND {y:q} BETWEEN {south:l}::float8 AND {north:l}::float8)"
        for west, south, east, north in (window.bounds for window in windows)
    )
    units_per_radian = geometry.coordinate_system.units_per_radian
    bounds_in_radians = BoundingBox(*(side / units_per_radian for side in windows[0].bounds))
    longitude, latitude, angle = _compute_bounding_circle(bounds_in_radians)
    center = t"ST_SetSRID(ST_Point({longitude:l}::float8, {latitude:l}::float8), {geometry.profile.srid:l})::geography"
    is_in_circle = build_geography_proximity_sql(
        t"{geometry.column.name:i}", center, t"{angle:l}::float8", geometry.coordinate_system.ellipsoid
    )
    return t"({join_templates(' OR ', box_conditions):q}) AND {is_in_circle:q}"


def _compute_bounding_circle(box: BoundingBox) -> tuple[float, float, float]:
    """Return the center in degrees and the padded radius in radians of a circle around `box`, which is in radians."""
    south, north = max(box.south, -math.pi / 2), min(box.north, math.pi / 2)
    half_width = (box.east - box.west) / 2
    longitude, latitude = math.remainder(box.west + half_width, math.tau), (south + north) / 2
    if half_width > math.pi / 2:  # wider than a hemisphere: use a cap around the nearer pole
        latitude = math.copysign(math.pi / 2, latitude)
    haversine = max(
        math.sin((corner - latitude) / 2) ** 2 + math.cos(corner) * math.cos(latitude) * math.sin(half_width / 2) ** 2
        for corner in (south, north)
    )
    angle = 2 * math.asin(min(1, math.sqrt(haversine))) * 1.01 + 2e-7
    return math.degrees(longitude), math.degrees(latitude), angle
