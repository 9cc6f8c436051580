"""Extracting point coordinates from columns of numbers, text, WKT, WKB or GeoArrow structs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.loading.coordinates.detection import CoordinateColumns
from pgoptics.loading.coordinates.dms import parse_angles
from pgoptics.loading.sql_types import SqlType, get_sql_type, unwrap_array
from pgoptics.loading.text.number_formats import parse_coordinates

_WKT_NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d\d?)?"
_WKT_POINT = rf"(?i)^point ?\((?P<x>{_WKT_NUMBER}) (?P<y>{_WKT_NUMBER})\)$"
_WKB_LITTLE_ENDIAN = 1
_WKB_DIMENSIONS_BY_SIZE = frozendict({21: 2, 29: 3})
_WKB_POINT_TYPES_BY_DIMENSIONS = frozendict({2: (1,), 3: (1001, 0x80000001)})  # ISO's and PostGIS's codes for Z


def extract_points(batch: pa.RecordBatch, columns: CoordinateColumns) -> np.ndarray | None:
    """Return an (n, 2) or (n, 3) float64 array with NaN for missing values, or None unless all values are points."""
    arrays = [unwrap_array(batch[name]) for name in columns.names]
    first_array = arrays[0]
    if pa.types.is_struct(first_array.type):
        arrays = [pc.struct_field(first_array, axis) for axis in "xyz" if axis in first_array.type.names]
    elif columns.is_native:
        return _decode_wkb_points(first_array)
    elif columns.is_wkt:
        matches = pc.extract_regex(first_array.cast(pa.large_string()), _WKT_POINT)
        if matches.null_count > first_array.null_count:
            return None
        arrays = [pc.struct_field(matches, axis).cast(pa.float64()) for axis in "xy"]
    return np.column_stack([_convert_to_floats(values, axis, columns) for axis, values in enumerate(arrays)])


def _convert_to_floats(values: pa.Array, axis: int, columns: CoordinateColumns) -> np.ndarray:
    if get_sql_type(values.type) is SqlType.TEXT:
        is_angular = axis < 2 and columns.has_angular_names
        numbers = parse_coordinates(values, columns.decimal_separator, is_angular=is_angular)
        if is_angular and numbers.null_count > values.null_count:
            numbers = pc.coalesce(numbers, pa.array(parse_angles(values, axis)))
        values = numbers
    elif pa.types.is_decimal(values.type):  # a direct cast does not round to the nearest float
        values = values.cast(pa.string())
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _decode_wkb_points(values: pa.Array) -> np.ndarray | None:
    """View little-endian WKB points of equal size as a record array. Return None for any other content."""
    non_null_values = values.cast(pa.large_binary()).drop_null()
    if not len(non_null_values):
        return np.full((len(values), 2), np.nan)
    min_size, max_size = pc.min_max(pc.binary_length(non_null_values)).as_py().values()
    dimension_count = _WKB_DIMENSIONS_BY_SIZE.get(min_size)
    if dimension_count is None or min_size != max_size:
        return None
    _, offset_buffer, data_buffer = non_null_values.buffers()
    start = np.frombuffer(offset_buffer, np.int64)[non_null_values.offset]
    layout = np.dtype([("byte_order", "u1"), ("type", "<u4"), ("coordinates", "<f8", (dimension_count,))])
    records = np.frombuffer(data_buffer, layout, len(non_null_values), start)
    is_point = np.isin(records["type"], _WKB_POINT_TYPES_BY_DIMENSIONS[dimension_count])
    if not (is_point.all() and (records["byte_order"] == _WKB_LITTLE_ENDIAN).all()):
        return None
    points = np.full((len(values), dimension_count), np.nan)
    points[np.asarray(values.is_valid())] = records["coordinates"]
    return points
