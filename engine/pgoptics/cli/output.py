"""Formatting results for the terminal."""

import re
from collections.abc import Mapping, Sequence

from pgoptics.model.units import format_count
lazy from pgoptics.model.results import LabelCounts

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def escape_control_characters(text: str) -> str:
    """Escape control characters, so that users' names and values cannot send commands to the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def format_table(rows: Sequence[Mapping[str, object]]) -> str:
    """Format rows as aligned columns under their keys."""
    if not rows:
        return "(none)"
    lines = [list(rows[0]), *(["" if value is None else str(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, cells, widths, strict=True)).rstrip() for cells in lines)


def format_percentage(count: int, total: int) -> str:
    """Format `count` as a percentage of `total`, which may be 0."""
    return f"{count / max(total, 1):.1%}"


def format_label_counts(run_id: int, counts: LabelCounts) -> str:
    """Format the numbers of clusters, points and noise points on one line."""
    clusters, points = format_count(counts["n_clusters"], "cluster"), format_count(counts["n_points"], "point")
    noise_percentage = format_percentage(counts["n_noise"], counts["n_points"])
    return f"run {run_id}: {clusters}; {points}, {counts['n_noise']:,} ({noise_percentage}) noise"
