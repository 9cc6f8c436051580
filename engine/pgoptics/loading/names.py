"""Matching the column and layer names that a user gives, and quoting a file's names and values in messages."""

from collections.abc import Sequence

from pgoptics.errors import InputError
from pgoptics.messages import Option

_MAX_LISTED_NAMES = 20
_MAX_QUOTED_CHARACTERS = 60


def resolve_name(requested: str, names: Sequence[str], option: Option, noun: str = "column") -> str:
    """Return the member of `names` that `option` requests, matching exactly or else in any letter case."""
    if requested in names:
        return requested
    for name in names:
        if name.casefold() == requested.strip().casefold():
            return name
    raise InputError(t"the input has no {noun} {requested!r} for {option}", hint=f"choose from {format_names(names)}")


def select_layer(requested: str | None, names: Sequence[str], preferred_names: Sequence[str], noun: str) -> str:
    """Return the requested layer or, by default, the only one of `preferred_names` or else of `names`."""
    if requested is not None:
        return resolve_name(requested, names, Option.LAYER, noun)
    candidates = preferred_names or names
    if not candidates:
        raise InputError(f"the file has no {noun} that can be loaded", hint="check its format")
    if len(candidates) > 1:
        raise InputError(
            f"the file has several {noun}s", hint=t"pass {Option.LAYER} with one of {format_names(candidates)}"
        )
    return candidates[0]


def format_names(names: Sequence[str]) -> str:
    """Return the first names, quoted and separated by commas."""
    text = ", ".join(map(quote_value, names[:_MAX_LISTED_NAMES]))
    return f"{text}, ..." if len(names) > _MAX_LISTED_NAMES else text


def quote_value(value: str) -> str:
    """Return a name or a value from a file quoted, truncated and on one line."""
    if len(value) > _MAX_QUOTED_CHARACTERS:
        value = value[: _MAX_QUOTED_CHARACTERS - 3] + "..."
    return repr(value)
