"""Inferring each column's type from all of its values, so that no value is coerced to a type chosen from a sample."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from string.templatelib import Template
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pgoptics.errors import InputError
from pgoptics.loading.names import quote_value
from pgoptics.loading.text.number_formats import (
    DECIMAL_SEPARATORS,
    FLOAT_FORMATS,
    GROUPED_INTEGER_FORMATS,
    INTEGER_FORMAT,
)
from pgoptics.loading.text.value_format import NULL_STRING, PROBE_ROWS, ValueFormat
from pgoptics.messages import Option
from pgoptics.model.load_options import DateOrder, LoadOptions
from pgoptics.model.units import format_count
from pgoptics.progress import Reporter

# What R, SQL tools and spreadsheets write for a missing value. In a text column they stay text: NA is Namibia.
_NULL_MARKERS = pa.array(["NA", "NULL", "null", "\\N", "#N/A"])
_SHORT_YEAR_DATE = re.compile(r"\d\d?([-/.])(\d\d?|[a-z]{3})\1\d\d( .*)?", re.I)
_NUMERIC_CODE = re.compile(r"[+0-9][0-9]+")  # a postcode or a phone number, which is text by design

_DECIMAL_CHOICES = t"{Option.DECIMAL.with_value('.')} or {Option.DECIMAL.with_value(',')}"
_DATE_ORDER_CHOICES = t"{Option.DATES.with_value('dmy')} or {Option.DATES.with_value('mdy')}"


class ColumnConverter(NamedTuple):
    """A column's inferred type, and the function that converts its strings to that type."""

    arrow_type: pa.DataType
    convert_values: Callable[[pa.Array], pa.Array]


class ColumnTypeInferrer:
    """Narrows a column's candidate formats, block by block, to those that match every value.

    Attributes
    ----------
    formats : list of ValueFormat
        The remaining candidates, narrowest first. The column is text if there are none.
    non_empty_count : int
        The number of values that are not empty.
    null_marker_count : int
        The number of values such as NA.
    example : str
        The first value or, in a column of non-integers, the first that contains a point or a comma.
    example_location : str
        The position of `example`, such as "line 2".
    first_mismatch : str or None
        Describes the value that made text of a column in which most values are numbers or dates.
    """

    def __init__(
        self, name: str, formats: Sequence[ValueFormat], *, is_angular: bool = False, position_noun: str = "line"
    ) -> None:
        self.name = name
        self.formats = list(formats)
        self.is_angular = is_angular
        self.non_empty_count = 0
        self.null_marker_count = 0
        self.example = ""
        self.example_location = ""
        self.first_mismatch: str | None = None
        self._position_noun = position_noun
        self._matched_count = 0

    @property
    def possible_separators(self) -> set[str]:
        """The decimal separators with which every value is a number."""
        return {separator for separator, float_format in FLOAT_FORMATS.items() if float_format in self.formats}

    @property
    def depends_on_separator(self) -> bool:
        """Whether the values are numbers, but not all plain integers."""
        return bool(self.possible_separators) and INTEGER_FORMAT not in self.formats

    @property
    def example_separator(self) -> str | None:
        """The last point or comma in `example`."""
        return next((character for character in reversed(self.example) if character in DECIMAL_SEPARATORS), None)

    @property
    def proven_separator(self) -> str | None:
        """The decimal separator, if some value shows that it is not a thousands separator."""
        separators = self.possible_separators
        if self.is_angular and self.example_separator in separators:
            return self.example_separator
        if len(separators) != 1:
            return None
        [separator] = separators
        return None if GROUPED_INTEGER_FORMATS[separator] in self.formats else separator

    @property
    def possible_date_orders(self) -> set[str]:
        """The orders of day and month with which every value is a date."""
        if not self.example:
            return set()
        return {order for order in DateOrder if any(candidate.convention == order for candidate in self.formats)}

    def add_values(self, values: pa.Array, positions: np.ndarray) -> None:
        """Test a block of strings, which are null where empty. `positions` holds their line or row numbers."""
        self.non_empty_count += len(values) - values.null_count
        if not self.formats:
            return
        is_null_marker = pc.is_in(values, _NULL_MARKERS)
        self.null_marker_count += is_null_marker.true_count
        if values.null_count or is_null_marker.true_count:
            is_present = pc.and_not(values.is_valid(), is_null_marker)
            values = values.filter(is_present)
            positions = positions[np.asarray(is_present)]
        if not len(values):
            return
        self._filter_formats(values, positions)
        if not self.example or (self.depends_on_separator and not self.example_separator):
            index = max(pc.index(pc.match_substring_regex(values, "[.,]"), True).as_py(), 0)
            self.example = values[index].as_py()
            self.example_location = f"{self._position_noun} {positions[index]}"
        self._matched_count += len(values)

    def _filter_formats(self, values: pa.Array, positions: np.ndarray) -> None:
        remaining_formats: list[ValueFormat] = []
        near_matches: list[tuple[float, int]] = []  # (fraction of values matched, index of the first mismatch)
        for candidate in self.formats:
            if candidate.narrower_format in remaining_formats:
                remaining_formats.append(candidate)
                continue
            is_match = candidate.match_values(values[:PROBE_ROWS])
            if not is_match.false_count:
                is_match = candidate.match_values(values)
            if not is_match.false_count:
                remaining_formats.append(candidate)
                continue
            matched_fraction = (self._matched_count + is_match.true_count) / (self._matched_count + len(is_match))
            if matched_fraction >= 0.5:
                near_matches.append((matched_fraction, pc.index(is_match, False).as_py()))
        self.formats = remaining_formats
        if near_matches and not remaining_formats:
            _, index = max(near_matches)
            value = values[index].as_py()
            if not _NUMERIC_CODE.fullmatch(value):
                self.first_mismatch = f"{self._position_noun} {positions[index]} has {quote_value(value)}"


class LocaleSettings(NamedTuple):
    """The conventions of a whole file, which resolve the columns that are ambiguous alone. None means unknown."""

    delimiter: str
    decimal_separator: str | None
    date_order: str | None


def infer_locale_settings(
    inferrers: Sequence[ColumnTypeInferrer], options: LoadOptions, delimiter: str
) -> LocaleSettings:
    """Take each setting from `options`, or else from the columns that prove it."""
    angular_separators = {inferrer.proven_separator for inferrer in inferrers if inferrer.is_angular}
    all_separators = {inferrer.proven_separator for inferrer in inferrers}
    if delimiter == ",":
        all_separators.discard(",")  # in a comma-separated file, a quoted "1,2" may be a list
    proven_separators = (
        separator
        for separators in (angular_separators, all_separators)
        for separator in DECIMAL_SEPARATORS
        if separator in separators
    )
    proven_orders = {
        order for inferrer in inferrers if len(orders := inferrer.possible_date_orders) == 1 for order in orders
    }
    return LocaleSettings(
        delimiter,
        decimal_separator=options.decimal or next(proven_separators, None),
        date_order=options.dates or (proven_orders.pop() if len(proven_orders) == 1 else None),
    )


def create_converter(inferrer: ColumnTypeInferrer, locale: LocaleSettings, reporter: Reporter) -> ColumnConverter:
    """Choose the type of a fully scanned column, and raise if its values are ambiguous."""
    value_format = _select_format(inferrer, locale)
    if value_format is None:
        _report_text_column(inferrer, reporter)
        return ColumnConverter(pa.string(), _normalize_unicode)
    if not inferrer.null_marker_count:
        return ColumnConverter(value_format.arrow_type, value_format.parse_values)
    null_markers = format_count(inferrer.null_marker_count, "value")
    reporter.info(f"column {quote_value(inferrer.name)}: {null_markers} such as NA loaded as NULL")
    return ColumnConverter(value_format.arrow_type, partial(_parse_with_null_markers, value_format))


def _select_format(inferrer: ColumnTypeInferrer, locale: LocaleSettings) -> ValueFormat | None:
    if not inferrer.example:
        return None
    convention = None
    if inferrer.depends_on_separator:
        convention = _select_decimal_separator(inferrer, locale)
    elif inferrer.possible_date_orders:
        convention = _select_date_order(inferrer, locale)
    return next((candidate for candidate in inferrer.formats if candidate.convention in (None, convention)), None)


def _select_decimal_separator(inferrer: ColumnTypeInferrer, locale: LocaleSettings) -> str:
    proven_separator = inferrer.proven_separator
    if proven_separator and (proven_separator == "." or inferrer.is_angular):
        return proven_separator
    if locale.decimal_separator:
        return locale.decimal_separator
    # 1,234 is always ambiguous. 1.234 is ambiguous only between semicolons, which suggest a decimal comma.
    ambiguous_separators = DECIMAL_SEPARATORS if locale.delimiter == ";" else (",",)
    if len(inferrer.possible_separators) == 2 and inferrer.example_separator in ambiguous_separators:
        raise _make_ambiguity_error(inferrer, "a decimal or a thousands separator", _DECIMAL_CHOICES)
    return "."


def _select_date_order(inferrer: ColumnTypeInferrer, locale: LocaleSettings) -> str:
    orders = inferrer.possible_date_orders
    if len(orders) == 1:
        return orders.pop()
    if locale.date_order is None:
        raise _make_ambiguity_error(inferrer, "the day or the month first", _DATE_ORDER_CHOICES)
    return locale.date_order


def _make_ambiguity_error(inferrer: ColumnTypeInferrer, alternatives: str, choices: Template) -> InputError:
    return InputError(
        f"{quote_value(inferrer.example)} in column {quote_value(inferrer.name)}, {inferrer.example_location}, "
        f"is ambiguous (it may have {alternatives})",
        hint=t"pass {choices}, or {Option.TEXT.with_value(inferrer.name)} to keep the column as text",
    )


def _report_text_column(inferrer: ColumnTypeInferrer, reporter: Reporter) -> None:
    """Explain why a column that resembles numbers or dates is text."""
    summary = f"column {quote_value(inferrer.name)} is loaded as text"
    example = quote_value(inferrer.example)
    if inferrer.first_mismatch:
        reporter.notice(f"{summary}, because {inferrer.first_mismatch}")
    elif inferrer.example and inferrer.possible_separators:
        reporter.notice(reporter.format_message(t"{summary}: if {example} is a number, pass {Option.DECIMAL}"))
    elif _SHORT_YEAR_DATE.fullmatch(inferrer.example):
        reporter.notice(reporter.format_message(t"{summary}: if {example} is a date, pass {_DATE_ORDER_CHOICES}"))


def _parse_with_null_markers(value_format: ValueFormat, values: pa.Array) -> pa.Array:
    return value_format.parse_values(pc.if_else(pc.is_in(values, _NULL_MARKERS), NULL_STRING, values))


def _normalize_unicode(values: pa.Array) -> pa.Array:
    """Convert to NFC, so that equal text from different systems compares equal when it is grouped."""
    data = bytes(values.buffers()[2] or b"")
    if data.isascii() or unicodedata.is_normalized("NFC", data.decode(errors="ignore")):
        return values
    return pa.array([value and unicodedata.normalize("NFC", value) for value in values.to_pylist()], pa.string())
