"""The output columns of a source query.

The user's filter runs inside lateral subqueries, where an outer row's columns are in scope. The `pgoptics_` prefix
keeps them from capturing a name in the filter.
"""

from enum import StrEnum


class SourceColumns(StrEnum):
    """The aliases that `Source` selects, for `:i` in a query. The axes are named by `make_axis_alias`."""

    KEY = "pgoptics_key"
    """int8 for a single integer key column, and otherwise the key's text."""
    HAS_NULL_KEY = "pgoptics_has_null_key"
    GEOMETRY = "pgoptics_geometry"
    """Only with a geometry column."""
    TIME = "pgoptics_time"
    """Only with a time column: its unscaled value as float8."""
    TIMESTAMP = "pgoptics_timestamp"
    """Only with a timestamp or date column: its value as timestamptz."""
    WEIGHT = "pgoptics_weight"
    """Only with a weight column."""
    GROUP_TEXT = "pgoptics_group_text"
    """Only with a group column: a text that is never NULL, and is equal for equal values."""
    GROUP_VALUE = "pgoptics_group_value"
    """Only with a group column: its value, in its own type."""
    STATUS = "pgoptics_status"
    """A `RowStatus` value."""


def make_axis_alias(axis: int) -> str:
    """Return the alias of the float8 coordinate on `axis`, which counts from 0."""
    return f"pgoptics_axis_{axis}"
