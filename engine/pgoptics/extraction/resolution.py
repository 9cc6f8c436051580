"""Resolving a `Choice` to the parameters of one extraction method for one run."""

import math

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.extraction.methods import DbscanCut, Extraction, HdbscanExtraction, XiExtraction
from pgoptics.messages import Option
from pgoptics.model.choice import Choice
from pgoptics.model.run_record import RunRecord
from pgoptics.model.units import parse_distance
from pgoptics.progress import Reporter
from pgoptics.store.runs import require_finished_run


def resolve_choice(connection: Connection, record: RunRecord, choice: Choice, reporter: Reporter) -> Extraction:
    """Convert a cut to the run's unit or compute the default cluster size, and report any value that was derived."""
    require_finished_run(connection, record.id)
    if choice.cut is not None:
        if choice.percentile is None:
            cut = parse_distance(choice.cut, record.metres_per_unit, Option.CUT)
        else:
            cut = _resolve_percentile(connection, record, choice.percentile, reporter)
        connection.execute(t"SELECT optics._validate_cut({record.id}, {cut})")
        return DbscanCut(record.id, cut)

    min_cluster_size = choice.min_cluster_size
    if min_cluster_size is None:
        min_cluster_size = resolve_default_cluster_size(connection, record, reporter)
    if choice.xi is not None:
        return XiExtraction(record.id, choice.xi, min_cluster_size)
    return HdbscanExtraction(record.id, min_cluster_size)


def resolve_default_cluster_size(connection: Connection, record: RunRecord, reporter: Reporter) -> int | None:
    """Report the default `min_cluster_size` and return it, or None if it differs by group or the run is empty."""
    query = t"""
        SELECT min(min_size), max(min_size)
        FROM optics._get_min_cluster_sizes({record.id}, NULL), unnest(min_sizes) AS min_size
    """
    [(smallest, largest)] = connection.execute(query)
    if smallest is None:
        return None
    is_uniform = smallest == largest
    sizes = f"{smallest:,}" if is_uniform else f"{smallest:,} to {largest:,}, by group"
    reporter.info(reporter.format_message(t"minimum cluster size: {sizes} ({Option.MIN_CLUSTER_SIZE} changes it)"))
    return smallest if is_uniform else None


def fetch_core_percentile(connection: Connection, record: RunRecord, percent: float) -> float:
    """Return a percentile of the core distances, or 0 for an empty run, where every cut gives the same result."""
    [(distance,)] = connection.execute(t"SELECT coalesce(optics.core_percentile({record.id}, {percent}), 0)")
    return distance


def _resolve_percentile(connection: Connection, record: RunRecord, percent: float, reporter: Reporter) -> float:
    distance = fetch_core_percentile(connection, record, percent)
    if distance == math.inf and record.eps != math.inf:
        raise InputError(
            t"{Option.CUT} p{percent:g} exceeds run {record.id}'s eps, "
            t"because fewer than {percent:g}% of its points have a core distance",
            hint=t"choose a lower percentile, or run again with a larger {Option.EPS}",
        )
    reporter.info(f"cut: p{percent:g} is {distance:g} {record.unit or ''}".rstrip())
    return distance
