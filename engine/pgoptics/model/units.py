"""Parsing and formatting of distances, durations, byte sizes and counts."""

import math
import re
from collections.abc import Mapping
from string.templatelib import Template

from pgoptics.errors import InputError
from pgoptics.messages import Option

METRES_PER_UNIT = frozendict(m=1.0, km=1000.0, ft=0.3048, mi=1609.344)
SECONDS_PER_UNIT = frozendict(ms=0.001, s=1.0, min=60.0, h=3600.0, d=86400.0, w=604800.0)
BYTES_PER_UNIT = frozendict(
    {prefix + suffix: 1024.0**power for power, prefix in enumerate("kmgt", start=1) for suffix in ("", "b", "ib")},
    b=1.0,
)

_QUANTITY = re.compile(r"\s*([-+]?(?:infinity|inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?))\s*([a-z]*)\s*")

type Parameter = Option | Template
"""What an error message calls the value: an option, or a phrase that contains one."""


def _split_quantity(
    value: float | str, factors: Mapping[str, float], parameter: Parameter, expected: str
) -> tuple[float, float | None]:
    match = _QUANTITY.fullmatch(str(value).lower())
    if not match or (match[2] and match[2] not in factors):
        raise InputError(t"{parameter} must be {expected}, got {value!r}")
    return float(match[1]), factors.get(match[2])


def split_distance(value: float | str, parameter: Parameter) -> tuple[float, float | None]:
    """Return the number in `value`, and the length of its unit in metres, or None if it has no unit."""
    return _split_quantity(value, METRES_PER_UNIT, parameter, "a distance such as 500, 500m, 2km, 300ft or 1mi")


def parse_distance(value: float | str, metres_per_unit: float | None, parameter: Parameter) -> float:
    """Convert `value` to a run's unit. A bare number is already in it; `metres_per_unit` is None for unitless data."""
    number, value_metres_per_unit = split_distance(value, parameter)
    if value_metres_per_unit is None or value_metres_per_unit == metres_per_unit:
        return number
    if metres_per_unit is None:
        raise InputError(
            t"{parameter} {value!r} has a unit but the data has none (numeric columns or SRID 0)",
            hint="give a bare number",
        )
    return number * value_metres_per_unit / metres_per_unit


def parse_seconds(value: str, parameter: Parameter) -> float:
    """Convert a positive duration with a unit to seconds."""
    expected = "a positive duration with a unit, such as 30s, 10min, 26h or 7d"
    number, seconds_per_unit = _split_quantity(value, SECONDS_PER_UNIT, parameter, expected)
    if seconds_per_unit is None or not 0 < number < math.inf:
        raise InputError(t"{parameter} must be {expected}, got {value!r}")
    return number * seconds_per_unit


def parse_bytes(value: float | str, parameter: Parameter) -> int:
    """Convert a positive size to bytes. As in PostgreSQL, 1MB is 1024 kB."""
    expected = "a positive size such as 512MB or 2GB"
    number, bytes_per_unit = _split_quantity(value, BYTES_PER_UNIT, parameter, expected)
    if not 0 < number < math.inf:
        raise InputError(t"{parameter} must be {expected}, got {value!r}")
    return int(number * (bytes_per_unit or 1))


def format_bytes(byte_count: float) -> str:
    """Format a size in MB, rounded up, or in GB from 1GB."""
    return f"{byte_count / 2**30:.1f}GB" if byte_count >= 2**30 else f"{math.ceil(byte_count / 2**20)}MB"


def format_count(count: int, noun: str) -> str:
    """Format a count with thousands separators, followed by `noun` in the singular or the plural."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
