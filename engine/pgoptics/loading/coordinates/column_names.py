"""Recognizing coordinate columns by their names."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class _AxisPatterns(NamedTuple):
    """Patterns for the names of an x and a y column. The two groups of each capture a prefix and a suffix."""

    x: re.Pattern[str]
    y: re.Pattern[str]


def _compile_word_patterns(x_words: str, y_words: str) -> _AxisPatterns:
    return _AxisPatterns(re.compile(f"(.*?)(?:{x_words})(.*)"), re.compile(f"(.*?)(?:{y_words})(.*)"))


# An axis word can have any affix (reclong, pickup_lon), but an axis letter only these: x_bar is not a coordinate.
_LETTER_AFFIX = "(|point|coords?|coordinates?|koord|pos|position|utm|geo|loc|location|centroid|m|ft|wgs84)"
_ANGULAR_PATTERNS = _compile_word_patterns(
    "longitude|longitudine|longitud|long|lng|lon|laengengrad|längengrad|laenge|länge",
    "latitude|latitudine|latitud|lat|breitengrad|breite",
)
_PLANAR_PATTERNS = (
    _AxisPatterns(re.compile(f"{_LETTER_AFFIX}x{_LETTER_AFFIX}"), re.compile(f"{_LETTER_AFFIX}y{_LETTER_AFFIX}")),
    _compile_word_patterns("eastings?|rechtswert", "northings?|hochwert"),
)
_MAX_MATCHED_CHARACTERS = 100


def find_coordinate_pairs(names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the (x, y) pairs of the best rank: names without affixes first, then angular before planar."""
    pairs_by_rank: dict[tuple[bool, bool], list[tuple[str, str]]] = {}
    for patterns in (_ANGULAR_PATTERNS, *_PLANAR_PATTERNS):
        y_names = _index_names_by_affixes(patterns.y, names)
        for affixes, x_name in _index_names_by_affixes(patterns.x, names).items():
            if affixes in y_names:
                rank = (any(affixes), patterns is not _ANGULAR_PATTERNS)
                pairs_by_rank.setdefault(rank, []).append((x_name, y_names[affixes]))
    return pairs_by_rank[min(pairs_by_rank)] if pairs_by_rank else []


def are_angular_names(x_name: str, y_name: str) -> bool:
    """Return whether the names mean longitude and latitude, in either order."""
    longitude_names = _index_names_by_affixes(_ANGULAR_PATTERNS.x, [x_name, y_name])
    latitude_names = _index_names_by_affixes(_ANGULAR_PATTERNS.y, [x_name, y_name])
    return not longitude_names.keys().isdisjoint(latitude_names)


def find_z_column(names: Sequence[str], x_name: str) -> str | None:
    """Return the first of `names` that is z, or is `x_name` with z for x."""
    expected_names = {"z", _normalize_name(x_name).replace("x", "z")}
    return next((name for name in names if name != x_name and _normalize_name(name) in expected_names), None)


def _index_names_by_affixes(pattern: re.Pattern[str], names: Sequence[str]) -> dict[tuple[str, ...], str]:
    """Map each (prefix, suffix) to the first name that matches `pattern` with them."""
    return {match.groups(): name for name in reversed(names) if (match := pattern.fullmatch(_normalize_name(name)))}


def _normalize_name(name: str) -> str:
    """Remove letter case, punctuation, and a unit in brackets."""
    return re.sub(r"[(\[].*[)\]]|[\W_]", "", name[:_MAX_MATCHED_CHARACTERS].lower())
