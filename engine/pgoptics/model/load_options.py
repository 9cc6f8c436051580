"""The options of `load`."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.option_fields import normalize_fields


class DateOrder(StrEnum):
    """The order of day, month and year in a date such as 01/02/2024."""

    DAY_FIRST = "dmy"
    MONTH_FIRST = "mdy"


@dataclass(frozen=True)
class LoadOptions:
    """How to interpret a file or a DataFrame. An option that is not given is inferred from the data."""

    x: Annotated[str | None, "The column of longitudes or eastings."] = None
    y: Annotated[str | None, "The column of latitudes or northings."] = None
    z: Annotated[str | None, "The column of heights. Default: a column named z."] = None
    wkt: Annotated[str | None, "The column of geometries as text."] = None
    crs: Annotated[str | int | None, "The coordinate reference system: EPSG:N, or none."] = None
    layer: Annotated[str | None, "The layer, worksheet or zip member, if there are several."] = None
    encoding: Annotated[str | None, "The text encoding, such as cp1252, cp850 or utf-16. Default: UTF-8."] = None
    delimiter: Annotated[str | None, "The field delimiter: one character, or tab."] = None
    quotes: Annotated[bool, "Double quotes enclose fields."] = True
    decimal: Annotated[str | None, "The decimal separator: . or ,"] = None
    dates: Annotated[DateOrder | None, "The field order in dates such as 01/02/2024."] = None
    text: Annotated[Sequence[str], "Columns to keep as text."] = ()
    header_line: Annotated[int | None, "The number of the line that names the columns."] = None
    skip_lines: Annotated[Sequence[int], "Numbers of lines to skip; -1 is the last line."] = ()

    def __post_init__(self) -> None:
        if hasattr(self.crs, "to_wkt"):  # a pyproj.CRS, whose text is its code or else its definition
            object.__setattr__(self, "crs", str(self.crs))
        normalize_fields(self)
        if (self.x is None) != (self.y is None):
            raise InputError(t"{Option.X} and {Option.Y} must be given together")
        if self.wkt and (self.x or self.z):
            raise InputError(t"give either {Option.WKT} or {Option.X} and {Option.Y}")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and not _is_valid_delimiter(self.delimiter):
            raise InputError(t"{Option.DELIMITER} must be one ASCII character or 'tab', got {self.delimiter!r}")
        if self.decimal not in (None, ".", ","):
            raise InputError(t"{Option.DECIMAL} must be '.' or ',', got {self.decimal!r}")
        if self.header_line is not None and self.header_line < 1:
            raise InputError(t"{Option.HEADER_LINE} must be at least 1, got {self.header_line}")
        if 0 in self.skip_lines:
            raise InputError(t"{Option.SKIP_LINES} must not be 0", hint="lines count from 1, and -1 is the last")
        try:
            "a".encode(self.encoding or "utf-8")
        except LookupError, ValueError:
            raise InputError(
                t"{Option.ENCODING} must be a text encoding such as cp1252 or utf-16, got {self.encoding!r}"
            ) from None


def _is_valid_delimiter(delimiter: str) -> bool:
    return len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'
