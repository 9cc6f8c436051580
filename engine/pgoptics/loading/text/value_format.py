"""The common interface of number, boolean and date formats."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

NULL_STRING = pa.scalar(None, pa.string())
PROBE_ROWS = 64
"""A format is tested on this many values before it is tested on a whole block."""


@dataclass(frozen=True, eq=False)
class ValueFormat:
    """One textual representation of an Arrow type."""

    arrow_type: pa.DataType
    match_values: Callable[[pa.Array], pa.Array]
    """Returns, for each string, whether it is in this format."""
    parse_values: Callable[[pa.Array], pa.Array]
    """Converts strings that are in this format to `arrow_type`."""
    narrower_format: ValueFormat | None = None
    """A format whose strings are all in this format too."""
    convention: str | None = None
    """The decimal separator or the `DateOrder` that this format assumes, if any."""
