"""The textual formats of numbers and booleans."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.loading.text.value_format import NULL_STRING, ValueFormat

DECIMAL_SEPARATORS = (".", ",")

_OTHER_SEPARATOR = frozendict({".": ",", ",": "."})
_NEUTRAL_GROUP_SEPARATORS = "\xa0\u202f\u2009'’"  # thousands separators that are never a decimal separator
# A leading zero or plus sign marks a postcode or a phone number. The last alternatives keep within bigint.
_INTEGER_PATTERN = r"[-−]?(?:0|[1-9]\d{0,17}|[1-8]\d{18}|9[01]\d{17})"
_EXPONENT_PATTERN = r"e[-+]?(?:0*[12]?\d?\d|30[0-8])"


def _make_matcher(pattern: str) -> Callable[[pa.Array], pa.Array]:
    return partial(pc.match_substring_regex, pattern=f"(?i)^(?:{pattern})$")


def _parse_booleans(values: pa.Array) -> pa.Array:
    return pc.equal(pc.ascii_lower(values), "true")


def _parse_numbers(values: pa.Array, decimal_separator: str, arrow_type: pa.DataType) -> pa.Array:
    group_separators = f"{_OTHER_SEPARATOR[decimal_separator]} {_NEUTRAL_GROUP_SEPARATORS}"
    replacements = {**dict.fromkeys(group_separators, ""), "−": "-", decimal_separator: "."}
    data = values.buffers()[2].to_pybytes()  # searching the buffer is faster than a replacement that matches nothing
    for character, replacement in replacements.items():
        if character != replacement and character.encode() in data:
            values = pc.replace_substring(values, character, replacement)
    return values.cast(arrow_type)


def _build_grouped_pattern(decimal_separator: str, extra_group_separators: str = "") -> str:
    """Return the pattern of an integer with thousands separators."""
    group_separators = _OTHER_SEPARATOR[decimal_separator] + _NEUTRAL_GROUP_SEPARATORS + extra_group_separators
    return rf"[-−]?[1-9]\d{{0,2}}(?:[{group_separators}]\d{{3}}){{1,5}}"


def _make_grouped_integer_format(decimal_separator: str) -> ValueFormat:
    matcher = _make_matcher(f"{_INTEGER_PATTERN}|{_build_grouped_pattern(decimal_separator)}")
    parser = partial(_parse_numbers, decimal_separator=decimal_separator, arrow_type=pa.int64())
    return ValueFormat(pa.int64(), matcher, parser, INTEGER_FORMAT, decimal_separator)


def _make_float_format(decimal_separator: str) -> ValueFormat:
    # A leading zero, as in 0012.10, marks a code such as a census tract.
    mantissa = rf"(?:0|[1-9]\d*)[{decimal_separator}]\d*|[{decimal_separator}]\d+"
    alternatives = (
        _INTEGER_PATTERN,
        _build_grouped_pattern(decimal_separator),
        rf"[-+−]?(?:{mantissa})(?:{_EXPONENT_PATTERN})?",
        rf"{_build_grouped_pattern(decimal_separator, ' ')}[{decimal_separator}]\d+",
        rf"[-−]?[1-9]{_EXPONENT_PATTERN}",
        "[-+]?(?:inf|infinity)|nan",
    )
    parser = partial(_parse_numbers, decimal_separator=decimal_separator, arrow_type=pa.float64())
    narrower_format = GROUPED_INTEGER_FORMATS[decimal_separator]
    return ValueFormat(pa.float64(), _make_matcher("|".join(alternatives)), parser, narrower_format, decimal_separator)


BOOLEAN_FORMAT = ValueFormat(pa.bool_(), _make_matcher("true|false"), _parse_booleans)
INTEGER_FORMAT = ValueFormat(
    pa.int64(), _make_matcher(_INTEGER_PATTERN), partial(_parse_numbers, decimal_separator=".", arrow_type=pa.int64())
)
# Both are keyed by the decimal separator.
GROUPED_INTEGER_FORMATS: frozendict[str, ValueFormat] = frozendict(
    {separator: _make_grouped_integer_format(separator) for separator in DECIMAL_SEPARATORS}
)
FLOAT_FORMATS = frozendict({separator: _make_float_format(separator) for separator in DECIMAL_SEPARATORS})
NUMBER_FORMATS = (INTEGER_FORMAT, *GROUPED_INTEGER_FORMATS.values(), *FLOAT_FORMATS.values())
"""Narrowest first."""


def parse_coordinates(values: pa.Array, decimal_separator: str, *, is_angular: bool) -> pa.Array:
    """Parse strings as floats, or null, with `decimal_separator` or else the other one.

    Leading zeros and a plus sign are accepted. An angle has no thousands separator, so a comma in it is decimal.
    """
    values = pc.utf8_trim_whitespace(values.cast(pa.string()))
    if is_angular:
        values = pc.replace_substring(pc.utf8_rtrim(values, "° "), ",", ".")
        separators = ["."]
    else:
        separators = [decimal_separator, _OTHER_SEPARATOR[decimal_separator]]
    values = pc.replace_substring_regex(values, r"^(?:\+|(-))?0*(\d)", r"\1\2")
    return pc.coalesce(*(_parse_matching_values(values, FLOAT_FORMATS[separator]) for separator in separators))


def _parse_matching_values(values: pa.Array, value_format: ValueFormat) -> pa.Array:
    return value_format.parse_values(pc.if_else(value_format.match_values(values), values, NULL_STRING))
