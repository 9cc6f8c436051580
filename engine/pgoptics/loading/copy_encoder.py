"""Encoding Arrow columns in PostgreSQL's binary COPY format.

pgpq writes the rows. This module first converts each column to an Arrow type that pgpq encodes as its `SqlType`.
"""

import json
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pgpq import ArrowToPostgresBinaryEncoder
from psycopg.types.numeric import DecimalBinaryDumper

from pgoptics.db.copy_format import COPY_TRAILER
from pgoptics.loading.sql_types import SqlType, get_sql_type, unwrap_array

_EWKB_LITTLE_ENDIAN = 1
_EWKB_POINT = 1
_EWKB_SRID_FLAG = 0x20000000
_EWKB_Z_FLAG = 0x80000000


def encode_rows(columns: Sequence[pa.Array]) -> memoryview:
    """Return the rows of `columns` as COPY data, without the header and the trailer."""
    batch = pa.record_batch(list(map(_convert_column, columns)), names=list(map(str, range(len(columns)))))
    encoder = ArrowToPostgresBinaryEncoder(batch.schema)
    encoder.write_header()
    return memoryview(encoder.write_batch(batch) + encoder.finish())[: -len(COPY_TRAILER)]


def encode_points(coordinates: np.ndarray, is_valid: np.ndarray, srid: int) -> pa.Array:
    """Return EWKB for an (n, 2) or (n, 3) float array, with null where `is_valid` is false."""
    row_count, dimension_count = coordinates.shape
    layout = [("byte_order", "u1"), ("type", "<u4"), ("srid", "<i4"), ("coordinates", "<f8", (dimension_count,))]
    records = np.empty(row_count, layout)
    records["byte_order"] = _EWKB_LITTLE_ENDIAN
    records["type"] = _EWKB_POINT | _EWKB_SRID_FLAG | (_EWKB_Z_FLAG if dimension_count == 3 else 0)
    records["srid"] = srid
    records["coordinates"] = coordinates
    validity_bitmap = pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [validity_bitmap, pa.py_buffer(records.view("u1"))]
    return pa.Array.from_buffers(pa.binary(records.itemsize), row_count, buffers)


def _convert_column(values: pa.Array) -> pa.Array:
    sql_type = get_sql_type(values.type)
    values = unwrap_array(values)
    match sql_type:
        case SqlType.BOOLEAN:
            return values
        case SqlType.BIGINT:
            return values.cast(pa.int64())
        case SqlType.DOUBLE_PRECISION:
            return values.cast(pa.float64())
        case SqlType.DATE:
            return values.cast(pa.date32())
        case SqlType.TIME:
            return _truncate_time(values, pa.time64("us"))
        case SqlType.TIMESTAMP | SqlType.TIMESTAMPTZ:
            return _truncate_time(values, pa.timestamp("us", values.type.tz))
        case SqlType.INTERVAL:
            return _truncate_time(values, pa.duration("us"))
        case SqlType.NUMERIC:
            return _encode_numerics(values)
        case SqlType.JSON:
            texts = [None if value is None else _encode_json(value) for value in values.to_pylist()]
            return pa.array(texts, pa.large_string())
        case SqlType.TEXT:
            return _remove_nul_characters(values.cast(pa.large_string()))
        case SqlType.BYTEA | SqlType.UUID:
            return values.cast(pa.large_binary()) if pa.types.is_binary_view(values.type) else values


def _truncate_time(values: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    return pc.cast(values, options=pc.CastOptions(arrow_type, allow_time_truncate=True))


def _encode_numerics(values: pa.Array) -> pa.Array:
    """Encode decimal256, which pgpq does not support, as the bytes of PostgreSQL's numeric."""
    if not pa.types.is_decimal256(values.type):
        return values
    dumper = DecimalBinaryDumper(Decimal)
    encoded_values = [None if value is None else bytes(dumper.dump(value) or b"") for value in values.to_pylist()]
    return pa.array(encoded_values, pa.large_binary())


def _remove_nul_characters(values: pa.Array) -> pa.Array:
    """Remove the one character that PostgreSQL's text cannot hold. Searching the buffer is faster than replacing."""
    data = values.buffers()[2]
    return pc.replace_substring(values, "\0", "") if data and b"\0" in data.to_pybytes() else values


def _encode_json(value: Any) -> str:
    return json.dumps(_replace_non_finite(value), default=str, ensure_ascii=False)


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, by None at any depth."""
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
