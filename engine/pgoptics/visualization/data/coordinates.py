"""Two map coordinates per block, from the run's geometries."""

from dataclasses import dataclass
from string.templatelib import Template

import numpy as np
from psycopg import sql

from pgoptics.db.columnar_fetch import Field, FieldType, fetch_arrays, make_float_field
from pgoptics.db.connection import Connection
from pgoptics.db.spatial_ref_sys import fetch_coordinate_system
from pgoptics.model.crs import SpaceType
from pgoptics.model.run_record import RunRecord
from pgoptics.runtime.allocator import Array
from pgoptics.visualization.data.position_range import PositionRange

LATITUDE_LABEL = "latitude"

_LONLAT_SRID = 4326
_ANTIMERIDIAN_DEGREES = 180


@dataclass(frozen=True)
class PointCoordinates:
    """The coordinates of the point that represents each block."""

    x: Array
    y: Array
    x_label: str
    y_label: str
    is_geographic: bool = False
    """Whether x and y are longitude and latitude in degrees."""


def fetch_coordinates(connection: Connection, record: RunRecord, positions: PositionRange) -> PointCoordinates:
    """Return the centroids of a run's geometries: in degrees if the CRS is geographic, and otherwise in its units.

    The geometries of a run on numeric columns are points of display coordinates.
    """
    [(ordering_query,)] = connection.execute(
        t"SELECT optics._build_ordering_query(optics._get_finished_run({record.id}), with_geometry => true)"
    )
    # OFFSET 0 keeps the planner from computing the centroid once per coordinate.
    query = t"""
        SELECT position, {_build_centroid_sql(connection, record):q} AS centroid
        FROM ({sql.SQL(ordering_query):q}) AS ordering
        WHERE {positions.build_range_condition():q} AND {positions.build_sample_condition():q}
        OFFSET 0
    """
    fields = [
        Field("block_index", FieldType.INTEGER, positions.build_block_index_sql()),
        make_float_field("x", t"ST_X(centroid)"),
        make_float_field("y", t"ST_Y(centroid)"),
    ]
    block_indexes, x, y = fetch_arrays(connection, query, fields, positions.block_count)
    block_order = np.argsort(block_indexes)
    x_label, y_label = _list_axis_labels(record)
    is_geographic = record.metric == SpaceType.GEOGRAPHIC
    return PointCoordinates(x[block_order], y[block_order], x_label, y_label, is_geographic)


def _build_centroid_sql(connection: Connection, record: RunRecord) -> Template:
    """Build the expression for a row's centroid. Degrees are not transformed, because they may not be on the Earth."""
    centroid = t"ST_Centroid(ST_ForceSFS(geom))"
    if record.metric != SpaceType.GEOGRAPHIC:
        return centroid
    if fetch_coordinate_system(connection, record.srid or 0).antimeridian_x == _ANTIMERIDIAN_DEGREES:
        return centroid
    return t"ST_Transform({centroid:q}, {_LONLAT_SRID:l})"


def _list_axis_labels(record: RunRecord) -> list[str]:
    if record.geom_column is not None:
        return ["longitude", LATITUDE_LABEL] if record.metric == SpaceType.GEOGRAPHIC else ["x", "y"]
    if record.display_axes is not None:
        return record.display_axes
    # A format 1 run is drawn on its first two axes.
    suffix = " (standardised)" if record.feature_scales else ""
    labels = [name + suffix for name in record.feature_columns or ()]
    return [*labels, f"{record.time_column} (as a distance)" if record.time_column else ""][:2]
