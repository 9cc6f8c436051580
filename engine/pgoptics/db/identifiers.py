"""Parsing and generating PostgreSQL identifiers."""

import re
from collections.abc import Iterable

MAX_IDENTIFIER_BYTES = 63
KEY_COLUMN = "id"
GEOMETRY_COLUMN = "geom"

_QUALIFIED_NAME = re.compile(r'(?:("(?:[^"]|"")+"|[^."]+)\.)?("(?:[^"]|"")+"|[^"]+)', re.DOTALL)


def split_qualified_name(name: str) -> list[str]:
    """Split `table` or `schema.table` into its one or two parts. A part may be double-quoted; case is preserved."""
    match = _QUALIFIED_NAME.fullmatch(name)
    return [_unquote_identifier(part) for part in match.groups() if part] if match else [name]


def truncate_identifier(name: str, suffix: str = "") -> str:
    """Return `name` followed by `suffix`, with `name` truncated so that the result fits an identifier."""
    return name.encode()[: MAX_IDENTIFIER_BYTES - len(suffix)].decode(errors="ignore") + suffix


def deduplicate_names(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Truncate `names`, and number those that collide, in any letter case, with an earlier or a `reserved` name."""
    truncated_names = [truncate_identifier(name) for name in names]
    requested = {name.lower() for name in truncated_names}
    used = set(reserved)
    unique_names = []
    for name in truncated_names:
        candidate, number = name, 1
        while candidate.lower() in used or (number > 1 and candidate.lower() in requested):
            number += 1
            candidate = truncate_identifier(name, f"_{number}")
        used.add(candidate.lower())
        unique_names.append(candidate)
    return unique_names


def _unquote_identifier(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
