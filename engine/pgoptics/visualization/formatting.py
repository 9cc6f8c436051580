"""The text that the figure and the explorer share: titles, captions and distances."""

import math

from pgoptics.extraction.methods import DbscanCut, Extraction, HdbscanExtraction, XiExtraction
from pgoptics.model.run_record import RunRecord
from pgoptics.model.units import format_count

_MAX_TITLE_LENGTH = 90
_MIN_METRES_SHOWN_AS_KM = 20_000


def format_title(record: RunRecord, group: str | None) -> str:
    """Return the run's name, followed by the group if only one is drawn."""
    group_suffix = "" if group is None else f", {record.group_column} = {group}"
    return truncate_text(record.name + group_suffix, _MAX_TITLE_LENGTH)


def describe_run(record: RunRecord, point_count: int) -> str:
    """Return the run's id, the number of points drawn, and the run's parameters."""
    eps = "unlimited" if record.eps == math.inf else format_distance(record.eps or 0, record.unit)
    return f"run {record.id} · {format_count(point_count, 'point')} · ε {eps} · min_pts {record.min_pts:,}"


def describe_extraction(extraction: Extraction, unit: str | None) -> str:
    """Return the extraction's method and parameters."""
    match extraction:
        case DbscanCut(cut=cut):
            return f"cut at {format_distance(cut, unit)}"
        case XiExtraction(xi=xi):
            method = f"ξ {xi:g}"
        case HdbscanExtraction():
            method = "HDBSCAN"
    if extraction.min_cluster_size is None:
        return method
    return f"{method}, minimum size {extraction.min_cluster_size:,}"


def choose_display_unit(unit: str | None, extent: float) -> tuple[float, str | None]:
    """Return a divisor for distances in `unit`, and the resulting unit: kilometres for a large `extent` in metres."""
    return (1000.0, "km") if unit == "m" and extent >= _MIN_METRES_SHOWN_AS_KM else (1.0, unit)


def format_distance(distance: float, unit: str | None) -> str:
    """Format a distance, followed by its display unit if it has one."""
    divisor, display_unit = choose_display_unit(unit, distance)
    return f"{format_number(distance / divisor)} {display_unit or ''}".rstrip()


def format_number(value: float) -> str:
    """Format an integer below 1e9 with thousands separators, and any other value with six significant digits."""
    return f"{value:,.0f}" if 1000 <= value < 1e9 and value % 1 == 0 else f"{value:g}"


def truncate_text(text: str, max_length: int) -> str:
    """Return at most `max_length` characters on one line. Control characters, which XML forbids, become spaces."""
    printable_text = "".join(character if character.isprintable() else " " for character in text)
    return printable_text if len(printable_text) <= max_length else printable_text[: max_length - 1] + "…"
