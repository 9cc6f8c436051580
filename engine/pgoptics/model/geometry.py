"""What a geometry column contains, as far as reading it and measuring distances depend on it."""

from dataclasses import dataclass
from enum import Enum, auto

from pgoptics.model.bounding_box import BoundingBox


class GeometryClass(Enum):
    """The most general geometry in a column."""

    POINT = auto()
    SINGLE_MULTIPOINT = auto()
    """Some values are empty, or are multipoints with one member."""
    NON_POINT = auto()
    """Some values are lines, polygons or multipoints with several members."""


@dataclass(frozen=True)
class GeometryProfile:
    """The type and content of a geometry or geography column."""

    is_geography: bool
    srid: int = 0
    geometry_class: GeometryClass = GeometryClass.POINT
    has_z_or_m: bool = False
    mean_bytes: int = 0
    """The approximate mean size of a value."""
    max_width: float = 0.0
    """The greatest extent in x of one geometry, excluding those in `wide_boxes`."""
    wide_boxes: tuple[BoundingBox, ...] = ()
    """In a geographic CRS, the bounding boxes of the few widest geometries."""
