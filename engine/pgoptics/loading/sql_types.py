"""The PostgreSQL column type for each Arrow type."""

from enum import StrEnum
from string.templatelib import Template

import pyarrow as pa


class SqlType(StrEnum):
    """A column type that loading can create."""

    BIGINT = "bigint"
    BOOLEAN = "boolean"
    BYTEA = "bytea"
    DATE = "date"
    DOUBLE_PRECISION = "double precision"
    INTERVAL = "interval"
    JSON = "json"
    NUMERIC = "numeric"
    TEXT = "text"
    TIME = "time"
    TIMESTAMP = "timestamp"
    TIMESTAMPTZ = "timestamptz"
    UUID = "uuid"

    def build_sql(self) -> Template:
        """Return the type for `:q` in a column definition."""
        return Template(self.value)


NUMBER_TYPES = (SqlType.BIGINT, SqlType.DOUBLE_PRECISION, SqlType.NUMERIC)

# The first match applies: uint64 is also an integer type, but exceeds bigint.
_TYPE_PREDICATES = frozendict(
    {
        SqlType.BOOLEAN: (pa.types.is_boolean,),
        SqlType.NUMERIC: (pa.types.is_uint64, pa.types.is_decimal),
        SqlType.BIGINT: (pa.types.is_integer,),
        SqlType.DOUBLE_PRECISION: (pa.types.is_floating,),
        SqlType.DATE: (pa.types.is_date,),
        SqlType.TIME: (pa.types.is_time,),
        SqlType.INTERVAL: (pa.types.is_duration,),
        SqlType.BYTEA: (
            pa.types.is_binary,
            pa.types.is_large_binary,
            pa.types.is_binary_view,
            pa.types.is_fixed_size_binary,
        ),
        SqlType.JSON: (pa.types.is_nested,),
    }
)


def get_sql_type(arrow_type: pa.DataType) -> SqlType:
    """Return the PostgreSQL type that holds every value of `arrow_type`."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return SqlType.UUID if arrow_type.extension_name == "arrow.uuid" else get_sql_type(arrow_type.storage_type)
    if pa.types.is_dictionary(arrow_type):
        return get_sql_type(arrow_type.value_type)
    if pa.types.is_timestamp(arrow_type):
        return SqlType.TIMESTAMPTZ if arrow_type.tz else SqlType.TIMESTAMP
    for sql_type, predicates in _TYPE_PREDICATES.items():
        if any(predicate(arrow_type) for predicate in predicates):
            return sql_type
    return SqlType.TEXT


def unwrap_array(values: pa.Array) -> pa.Array:
    """Return `values` without an extension type or dictionary encoding."""
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    return values.dictionary_decode() if isinstance(values, pa.DictionaryArray) else values
