"""The textual formats of dates and timestamps."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.loading.text.value_format import PROBE_ROWS, ValueFormat
from pgoptics.model.load_options import DateOrder

# Month names are matched here, because strptime's %b depends on the process's locale.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_MONTH_ABBREVIATIONS = pa.array([name[:3] for name in _MONTH_NAMES])
_MONTH_NUMBERS = pa.array([str(number) for number in range(1, 13)])
_MONTH_ALTERNATIVES = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTH_NAMES) + "|sept"

_FULL_YEAR = r"(?P<year>\d{4})"
_FULL_OR_SHORT_YEAR = r"(?P<year>\d{4}|\d\d)"
_MONTH = r"(?P<month>\d\d?)"
_MONTH_NAME = rf"(?P<month_name>{_MONTH_ALTERNATIVES})\.?"
_DAY = r"(?P<day>\d\d?)"
_ISO_DATE = f"{_FULL_YEAR}[-/.]{_MONTH}[-/.]{_DAY}"
_TIME = (
    r"(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d{1,6})\d*)?)?"
    "(?:[ \u202f]?(?P<meridiem>[ap])m)?"
)
_UTC_OFFSET = (
    r" ?(?:z|utc|gmt|(?:utc|gmt)?(?P<offset_sign>[-+])(?P<offset_hours>[01]\d)(?::?(?P<offset_minutes>[0-5]\d))?)"
)


def list_date_formats(date_order: DateOrder | None) -> list[ValueFormat]:
    """Return the formats that `date_order` allows. Two-digit years require it, because they could be days."""
    year = _FULL_OR_SHORT_YEAR if date_order else _FULL_YEAR
    month_first_separator = "[-/.]" if date_order else "[-/]"  # locales that use dots put the day first
    date_patterns = (
        (_ISO_DATE, None),
        (rf"{_DAY}\.?[- /]?{_MONTH_NAME},?[- /]?{year}", None),
        (f"{_MONTH_NAME}[- ]{_DAY},?[- ]{year}", None),
        (f"{_DAY}[-/.]{_MONTH}[-/.]{year}", DateOrder.DAY_FIRST),
        (f"{_MONTH}{month_first_separator}{_DAY}{month_first_separator}{year}", DateOrder.MONTH_FIRST),
    )
    formats: list[ValueFormat] = []
    for date_pattern, pattern_order in date_patterns:
        if date_order is None or pattern_order in (None, date_order):
            date_format = _make_format(date_pattern, "", pa.date32(), pattern_order)
            local_format = _make_format(date_pattern, f"(?:{_TIME})?", pa.timestamp("us"), pattern_order, date_format)
            zoned_format = _make_format(date_pattern, _TIME + _UTC_OFFSET, pa.timestamp("us", "UTC"), pattern_order)
            formats += [date_format, local_format, zoned_format]
    return formats


def _make_format(
    date_pattern: str,
    time_pattern: str,
    arrow_type: pa.DataType,
    date_order: DateOrder | None,
    narrower_format: ValueFormat | None = None,
) -> ValueFormat:
    parser = _DateParser(f"(?i)^{date_pattern}{time_pattern}$", arrow_type, is_iso=date_pattern == _ISO_DATE)
    return ValueFormat(arrow_type, parser.match_values, parser.parse_values, narrower_format, date_order)


@dataclass(frozen=True)
class _DateParser:
    """Parses the strings that match `pattern` as `arrow_type`."""

    pattern: str
    arrow_type: pa.DataType
    is_iso: bool

    def match_values(self, values: pa.Array) -> pa.Array:
        # Most columns are not dates, and Python's cached pattern rejects a probe faster than Arrow compiles its own.
        if len(values) <= PROBE_ROWS and not any(map(re.compile(self.pattern).match, values.to_pylist())):
            return pa.repeat(False, len(values))
        return self.parse_values(values).is_valid()

    def parse_values(self, values: pa.Array) -> pa.Array:
        """Return null where a string does not match, or its date or hour does not exist."""
        if self.is_iso:
            with suppress(pa.ArrowInvalid):
                values[:1].cast(self.arrow_type)  # a failing cast is slow, so try one value first
                return values.cast(self.arrow_type)
        encoded_values = values.dictionary_encode()  # each distinct string is parsed once
        matches = pc.extract_regex(encoded_values.dictionary, self.pattern)
        parsed_values = _parse_dates(matches)
        if pa.types.is_timestamp(self.arrow_type):
            parsed_values = pc.add(parsed_values, _parse_times(matches))
        return parsed_values.cast(self.arrow_type).take(encoded_values.indices)


def _parse_dates(matches: pa.Array) -> pa.Array:
    """Return the midnight of each match as timestamp[us], or null if the calendar has no such day."""
    years = pc.struct_field(matches, "year")
    is_short_year = pc.equal(pc.binary_length(years), 2)
    if is_short_year.true_count:
        centuries = pc.if_else(pc.less(years, "69"), "20", "19")  # POSIX's rule
        years = pc.if_else(is_short_year, pc.binary_join_element_wise(centuries, years, ""), years)
    if "month_name" in matches.type.names:
        abbreviations = pc.utf8_slice_codeunits(_get_group(matches, "month_name"), 0, 3)
        months = _MONTH_NUMBERS.take(pc.index_in(abbreviations, _MONTH_ABBREVIATIONS))
    else:
        months = pc.struct_field(matches, "month")
    # Distinct timestamps share few dates, and strptime is slower than hashing.
    dates = pc.binary_join_element_wise(years, months, pc.struct_field(matches, "day"), "-").dictionary_encode()
    midnights = pc.strptime(dates.dictionary, "%Y-%m-%d", "us", error_is_null=True)
    is_year_zero = pc.starts_with(dates.dictionary, "0000")  # strptime accepts it, but PostgreSQL has none
    return pc.if_else(is_year_zero, None, midnights).take(dates.indices)


def _parse_times(matches: pa.Array) -> pa.Array:
    """Return each match's time of day minus its UTC offset as duration[us], or null if the hour is out of range."""
    hours = _parse_integer_group(matches, "hour")
    meridiems = _get_group(matches, "meridiem")
    is_24_hour = np.asarray(pc.equal(meridiems, ""))
    is_invalid = hours > np.where(is_24_hour, 23, 12)
    meridiem_hours = np.where(np.asarray(pc.equal(meridiems, "p")), 12, 0)
    hours = np.where(is_24_hour, hours, hours % 12 + meridiem_hours)

    minutes = hours * 60 + _parse_integer_group(matches, "minute")
    if "offset_sign" in matches.type.names:
        offsets = _parse_integer_group(matches, "offset_hours") * 60 + _parse_integer_group(matches, "offset_minutes")
        is_negative = np.asarray(pc.equal(_get_group(matches, "offset_sign"), "-"))
        minutes -= np.where(is_negative, -offsets, offsets)
    seconds = minutes * 60 + _parse_integer_group(matches, "second")
    microseconds = pc.ascii_rpad(_get_group(matches, "fraction"), 6, "0").cast(pa.int64()).to_numpy()
    return pa.array(seconds * 1_000_000 + microseconds, pa.duration("us"), mask=is_invalid)


def _get_group(matches: pa.Array, group_name: str) -> pa.Array:
    """Return a regex group in lower case. It is empty where it is absent or the string did not match."""
    return pc.ascii_lower(pc.struct_field(matches, group_name).fill_null(""))


def _parse_integer_group(matches: pa.Array, group_name: str) -> np.ndarray:
    return pc.ascii_lpad(_get_group(matches, group_name), 1, "0").cast(pa.int64()).to_numpy()
