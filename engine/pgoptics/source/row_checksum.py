"""An order-independent checksum of rows, which proves that tiles read exactly the rows that the driver counted."""

from string.templatelib import Template

import numpy as np

from pgoptics.db.columnar_fetch import Field, FieldType
from pgoptics.model.bounding_box import BoundingBox
from pgoptics.runtime.allocator import Array
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.query import IS_USABLE, Source

CHECKSUM_MODULUS = 2**64
"""A checksum is the sum of the rows' hashes, modulo this."""

ROW_HASH_BYTES = 8


def build_row_hash_sql(source: Source) -> Template:
    """Return an int8 hash of the key, coordinates, weight and group of a usable row, and NULL for any other."""
    if source.has_integer_key:
        row_hash = t"hashint8extended({SourceColumns.KEY:i}, 0)"
    else:
        row_hash = t'hashtextextended({SourceColumns.KEY:i} COLLATE "C", 0)'
    for alias in source.axis_aliases:
        row_hash = t"hashfloat8extended({alias:i}, {row_hash:q})"
    if source.weight_column is not None:
        row_hash = t"hashint8extended({SourceColumns.WEIGHT:i}::int8, {row_hash:q})"
    if source.group_column is not None:
        row_hash = t"hashtextextended({SourceColumns.GROUP_TEXT:i}, {row_hash:q})"
    return t"CASE WHEN {IS_USABLE:q} THEN {row_hash:q} END"


def make_row_hash_field(source: Source, owned_box: BoundingBox) -> Field:
    """Return a field that holds the hash of each row in the half-open `owned_box`, and 0 for a halo row."""
    x, y = source.axis_aliases[:2]
    west, south, east, north = (t"{side:l}::float8" for side in owned_box)
    is_owned = t"{x:i} >= {west:q} AND {x:i} < {east:q} AND {y:i} >= {south:q} AND {y:i} < {north:q}"
    return Field("row_hash", FieldType.INTEGER, t"CASE WHEN {is_owned:q} THEN {build_row_hash_sql(source):q} END")


def compute_checksum(row_hashes: Array) -> int:
    """Return the checksum of the int64 `row_hashes`."""
    return int(row_hashes.view(np.uint64).sum())
