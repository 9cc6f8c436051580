"""Bit-exact digests of query results and DataFrames, one per column. This module imports nothing from pgoptics."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from string.templatelib import Template

import psycopg
from psycopg import sql
lazy import pandas as pd

ABSENT = "<absent>"

# Sums whose rounding error depends on the physical order of rows. They are hashed in single precision.
_ROUNDED_COLUMNS = frozenset({"stability"})


def hash_bytes(data: bytes) -> str:
    """Return a short hexadecimal digest."""
    return hashlib.sha256(data).hexdigest()[:16]


def hash_query(connection: psycopg.Connection, query: Template, key_columns: Sequence[str]) -> dict[str, object]:
    """Return the row count, the column names, and each column's type and checksum.

    A checksum is the sum of the hashes of a column's values, each seeded by the row's `key_columns`, so it does not
    depend on row order. Values are hashed as text, which is lossless for floats and geometries.
    """
    columns = connection.execute(t"SELECT * FROM ({query:q}) AS result LIMIT 0").description
    key = sql.SQL(", ").join(map(sql.Identifier, key_columns))
    hashed_values = [
        t"{column.name:i}::float4" if column.name in _ROUNDED_COLUMNS else t"{column.name:i}" for column in columns
    ]
    checksums = sql.SQL(", ").join(
        [t"sum(hashtextextended(quote_nullable({value:q}::text), key_hash))" for value in hashed_values]
    )
    # OFFSET 0 keeps the planner from inlining key_hash into every checksum.
    [(row_count, *values)] = connection.execute(t"""
        SELECT count(*), {checksums:q}
        FROM (
            SELECT *, hashtextextended(ROW({key:q})::text, 0) AS key_hash
            FROM ({query:q}) AS result
            OFFSET 0
        ) AS keyed_rows
    """)
    digests: dict[str, object] = {"row count": row_count, "column names": [column.name for column in columns]}
    for column, checksum in zip(columns, values, strict=True):
        # PostGIS types have a different OID in each database.
        builtin_type = psycopg.postgres.types.get(column.type_code)
        digests[column.name] = f"{builtin_type.name if builtin_type else 'extension type'} {checksum}"
    return digests


def hash_frame(frame: pd.DataFrame) -> dict[str, object]:
    """Return the row count, the column names, and the dtype and digest of each column and index level, in row order."""
    flat_frame = frame.reset_index(allow_duplicates=True)
    digests: dict[str, object] = {"row count": len(frame), "column names": list(map(str, flat_frame.columns))}
    for name, column in flat_frame.items():
        values = column.astype("float32") if name in _ROUNDED_COLUMNS else column
        digests[str(name)] = f"{column.dtype} {hash_bytes(repr(values.tolist()).encode())}"
    return digests


def omit_added_columns(released_state: object, state: object) -> object:
    """Return `state` without the columns and record fields that `released_state` lacks."""
    if not isinstance(released_state, dict) or not isinstance(state, dict):
        return state
    state = {
        key: omit_added_columns(released_state[key], value) for key, value in state.items() if key in released_state
    }
    if "column names" in state:
        state["column names"] = state["column names"][: len(released_state["column names"])]
    return state


def find_differences(expected: object, actual: object, path: str = "") -> Iterator[str]:
    """Yield one line for each leaf that differs between two nested mappings."""
    if isinstance(expected, Mapping) and isinstance(actual, Mapping):
        for key in {**expected, **actual}:
            yield from find_differences(expected.get(key, ABSENT), actual.get(key, ABSENT), f"{path}/{key}")
    elif expected != actual:
        yield f"{path}: expected {expected!r:.300}, got {actual!r:.300}"
