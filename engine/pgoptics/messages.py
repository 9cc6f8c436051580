"""Messages that name options in the syntax of the interface that the user called.

A message is written as a t-string that interpolates `Option` members. It is rendered later, by an `OptionSyntax`: as
`min_pts` for a Python caller, as `--min-pts` on the command line, and with the argument names of `optics.submit` in a
worker.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from string.templatelib import Template, convert


class Option(Enum):
    """An option that a message can name. Its lower-case member name is the Python keyword."""

    AX = auto()
    BY = auto()
    CLUSTERS = auto()
    COLUMNS = auto()
    CRS = auto()
    CUT = auto()
    DATES = auto()
    DECIMAL = auto()
    DELIMITER = auto()
    DSN = auto()
    ENCODING = auto()
    EPS = auto()
    ESCAPE_FORMULAS = auto()
    EXAMPLE = auto()
    GEOM = auto()
    GRANT_READ = auto()
    GRANT_WRITE = auto()
    GROUP = auto()
    HDBSCAN = auto()
    HEADER_LINE = auto()
    INTO = auto()
    KEEP = auto()
    KEY = auto()
    LABELS = auto()
    LAYER = auto()
    LIMIT = auto()
    MAX_AGE = auto()
    MEMORY = auto()
    METHOD = auto()
    MIN_CLUSTER_SIZE = auto()
    MIN_PTS = auto()
    MIN_ROWS = auto()
    NAME = auto()
    QUOTES = auto()
    REPLACE = auto()
    SAMPLE = auto()
    SCHEDULER = auto()
    SKIP_LINES = auto()
    SOURCE_DSN = auto()
    SPOOL = auto()
    STANDARDIZE = auto()
    START = auto()
    TABLE = auto()
    TEXT = auto()
    TILES = auto()
    TIME = auto()
    TIME_SCALE = auto()
    WEIGHT = auto()
    WHERE = auto()
    WKT = auto()
    WORKERS = auto()
    X = auto()
    XI = auto()
    Y = auto()
    Z = auto()

    @property
    def keyword(self) -> str:
        """The option's name in Python."""
        return self.name.lower()

    def with_value(self, value: object) -> OptionAssignment:
        """Return the option set to `value`, which renders as `min_pts=7` or `--min-pts 7`."""
        return OptionAssignment(self, value)


@dataclass(frozen=True)
class OptionAssignment:
    """An option together with a value for it."""

    option: Option
    value: object


class OptionSyntax:
    """Renders options as Python keywords. The command line and the worker subclass it."""

    def format_name(self, option: Option) -> str:
        """Return the name of `option`."""
        return option.keyword

    def format_assignment(self, option: Option, value: object) -> str:
        """Return what the user types to set `option` to `value`."""
        return f"{self.format_name(option)}={value!r}"


PYTHON_SYNTAX = OptionSyntax()

type MessageSource = str | Template | Message


@dataclass(frozen=True)
class Message:
    """Text and options in sequence. All other interpolations are already text, so a message can be pickled."""

    parts: tuple[str | Option | OptionAssignment, ...]

    @classmethod
    def build_from(cls, source: MessageSource) -> Message:
        """Build a message from plain text or a t-string, which may interpolate other t-strings and messages."""
        return cls(tuple(_iterate_parts(source)))

    def render_text(self, syntax: OptionSyntax = PYTHON_SYNTAX) -> str:
        """Return the message with its options written in `syntax`."""
        return "".join(_render_part(part, syntax) for part in self.parts)


def _iterate_parts(source: MessageSource) -> Iterator[str | Option | OptionAssignment]:
    if isinstance(source, Message):
        yield from source.parts
        return
    for item in [source] if isinstance(source, str) else source:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Option | OptionAssignment):
            yield item.value
        elif isinstance(item.value, Template | Message):
            yield from _iterate_parts(item.value)
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)


def _render_part(part: str | Option | OptionAssignment, syntax: OptionSyntax) -> str:
    match part:
        case Option():
            return syntax.format_name(part)
        case OptionAssignment(option, value):
            return syntax.format_assignment(option, value)
        case _:
            return part
