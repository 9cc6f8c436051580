"""The geometry and time that a run keeps of each row until it writes them. Importing this module loads numba."""

from typing import NamedTuple

import numpy as np

from pgoptics.kernels.copy_encoder import find_field_offsets
from pgoptics.kernels.spatial.points import Points
from pgoptics.ordering.rows.display_coordinates import fill_display_coordinates
from pgoptics.runtime.allocator import Array, ArrayAllocator
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.column_buffers import ColumnBuffers
from pgoptics.source.query import Source


class StoredValues(NamedTuple):
    """The values of each node that no computation reads.

    They follow the points into tree order. Nodes that are near in cluster order are mostly near in tree order too, so
    the writer reads few pages of a spooled array at a time.
    """

    words: Array
    """int64 (nodes, words): the bits of x and y, or else an offset in `geometry_buffer`; then the bits of any time."""
    geometry_buffer: Array
    """uint8: each geometry as an int32 length and EWKB, in fetch order. Empty if the geometries are x and y."""
    display_axes: tuple[str, ...] = ()
    """For numeric columns, the names of x and y."""


def fill_stored_values(points: Points, rows: ColumnBuffers, source: Source, allocator: ArrayAllocator) -> StoredValues:
    """Fill the payload of `points`, whose coordinates are not yet embedded, and return a view of it."""
    coordinates, words = points.coordinates[:, : points.size], points.get_payload(source.stored_word_count)
    numbers = words.view(np.float64)
    stored_values = StoredValues(words.T, np.zeros(0, np.uint8))
    if source.geometry is None:
        axis_names = fill_display_coordinates(source, coordinates, points.attributes.keys, numbers[:2], allocator)
        stored_values = stored_values._replace(display_axes=axis_names)
    elif source.has_ewkb:
        stored_values = stored_values._replace(geometry_buffer=rows.pop_column(SourceColumns.GEOMETRY))
        find_field_offsets(stored_values.geometry_buffer, words[0])
    else:
        numbers[:2] = coordinates[:2]

    if source.time is not None:
        if source.time.is_timestamp:
            words[-1] = rows.pop_column(SourceColumns.TIMESTAMP)
        else:
            numbers[-1] = coordinates[source.axis_count - 1]
            numbers[-1] /= source.time.values_per_second
    return stored_values
