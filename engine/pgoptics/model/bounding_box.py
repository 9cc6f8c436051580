"""Axis-aligned boxes in a source's own coordinates."""

from typing import NamedTuple


class BoundingBox(NamedTuple):
    """An axis-aligned box."""

    west: float
    south: float
    east: float
    north: float

    def expand_by(self, dx: float, dy: float) -> BoundingBox:
        """Return the box with `dx` added to its west and east sides, and `dy` to its south and north sides."""
        return BoundingBox(self.west - dx, self.south - dy, self.east + dx, self.north + dy)


class SearchWindow(NamedTuple):
    """The region within `radius` of `box`, both in coordinate units."""

    box: BoundingBox
    radius: float

    @property
    def bounds(self) -> BoundingBox:
        """The bounding box of the region."""
        return self.box.expand_by(self.radius, self.radius)
