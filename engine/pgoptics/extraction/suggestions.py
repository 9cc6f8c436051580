"""Candidate extractions for a run, with the cluster counts that each gives."""

import math

import psycopg
from psycopg import sql

from pgoptics.db.connection import Connection
from pgoptics.db.error_translation import translate_database_error
from pgoptics.extraction.labels import count_labels
from pgoptics.extraction.methods import (
    DbscanCut,
    Extraction,
    HdbscanExtraction,
    XiExtraction,
    describe_options,
    format_flags,
)
from pgoptics.extraction.resolution import fetch_core_percentile, resolve_default_cluster_size
from pgoptics.model.results import Suggestion
from pgoptics.model.run_record import RunRecord
from pgoptics.progress import Reporter

_CUT_PERCENTILES = (25, 50, 75, 90)
_XI_VALUES = (0.05, 0.01)


def suggest_extractions(connection: Connection, record: RunRecord, reporter: Reporter) -> list[Suggestion]:
    """Evaluate HDBSCAN, ξ extraction and several cuts. One that exceeds `optics.max_rows` is skipped with a notice."""
    min_cluster_size = resolve_default_cluster_size(connection, record, reporter)
    candidates: list[Extraction] = [
        HdbscanExtraction(record.id, min_cluster_size),
        *(XiExtraction(record.id, xi, min_cluster_size) for xi in _XI_VALUES),
        *(DbscanCut(record.id, cut) for cut in _list_candidate_cuts(connection, record)),
    ]
    reporter.stage("evaluating choices", len(candidates))
    suggestions = []
    for extraction in candidates:
        try:
            with connection.transaction():  # a savepoint, so that the caller's transaction survives the error
                suggestions.append(_evaluate_candidate(connection, extraction))
        except psycopg.errors.ProgramLimitExceeded as error:
            reason = translate_database_error(error).message
            reporter.notice(reporter.format_message(t"skipped {describe_options(extraction)}: {reason}"))
        reporter.advance()
    return suggestions


def _list_candidate_cuts(connection: Connection, record: RunRecord) -> list[float]:
    """Return percentiles of the core distances, rounded to two significant digits, and the run's eps, ascending."""
    eps = record.eps or math.inf
    cuts = {eps}
    for percent in _CUT_PERCENTILES:
        distance = fetch_core_percentile(connection, record, percent)
        rounded_distance = float(f"{distance:.2g}")
        cuts.add(min(rounded_distance, eps))
    return sorted(cut for cut in cuts if 0 < cut < math.inf)


def _evaluate_candidate(connection: Connection, extraction: Extraction) -> Suggestion:
    label_call = extraction.build_label_call()
    return Suggestion(
        **extraction.parameters,
        **count_labels(connection, label_call),
        command=f"pgoptics extract {extraction.run_id} {format_flags(extraction)}",
        sql=sql.as_string(label_call, connection),
    )
