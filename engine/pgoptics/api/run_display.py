"""The text and HTML representations of a run."""

import html
import math

from pgoptics.model.run_record import RunRecord


def format_run_text(record: RunRecord) -> str:
    """Return the one-line `repr` of a run."""
    properties = ", ".join(f"{name} {value}" for name, value in _list_properties(record))
    return f"<Run {record.id} {record.name!r}: {properties}>"


def format_run_html(record: RunRecord) -> str:
    """Return a table of a run's properties and notices, for notebooks."""
    properties = [*_list_properties(record), *(("notice", notice) for notice in record.notices or [])]
    rows = "".join(
        f'<tr><th>{name}</th><td style="text-align: left">{html.escape(value)}</td></tr>' for name, value in properties
    )
    return f"<table><caption>Run {record.id}: {html.escape(record.name)}</caption>{rows}</table>"


def _list_properties(record: RunRecord) -> list[tuple[str, str]]:
    properties = {
        "source": f"{record.source_schema}.{record.source_table}",
        "points": f"{record.n_points or 0:,}",
        "skipped": f"{record.n_skipped:,}" if record.n_skipped else None,
        "eps": "unlimited" if record.eps == math.inf else f"{record.eps or 0:g} {record.unit or ''}".rstrip(),
        "min_pts": record.min_pts,
        "where": record.where_sql,
        "by": record.group_column,
        "weight": record.weight_column,
        "time": record.time_column,
    }
    return [(name, str(value)) for name, value in properties.items() if value]
