"""Extracting a choice of clusters: counting them and, on request, publishing them and writing them to files."""

import os
from contextlib import ExitStack
from pathlib import Path

from psycopg import sql

from pgoptics.db.connection import Connection, Server
from pgoptics.db.notices import forward_notices
from pgoptics.errors import InputError
from pgoptics.exporting.file_writer import FileOptions, validate_export_path, write_staged_file
from pgoptics.exporting.queries import ExportQueries, build_publication_queries, prepare_extraction_queries
from pgoptics.extraction.labels import count_labels
from pgoptics.extraction.resolution import resolve_choice
from pgoptics.messages import Option
from pgoptics.model.choice import Choice
from pgoptics.model.results import ExtractResult
from pgoptics.model.run_record import RunRecord
from pgoptics.model.serialization import encode_infinity
from pgoptics.progress import Reporter
from pgoptics.publishing.publish import publish_clusters
from pgoptics.runtime.atomic_file import FilePath
from pgoptics.runtime.cancellation import CancellationToken


def extract_clusters(
    server: Server,
    record: RunRecord,
    choice: Choice,
    *,
    into: str | None,
    labels: FilePath | None,
    clusters: FilePath | None,
    file_options: FileOptions,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> ExtractResult:
    """Count the clusters, publish them in `into`, and write the files `labels` and `clusters`.

    Each output is optional.
    """
    paths = [
        validate_export_path(path, replace=file_options.replace) for path in (labels, clusters) if path is not None
    ]
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise InputError(t"{Option.LABELS} and {Option.CLUSTERS} must be different files, got '{labels}' for both")

    # staged_files exits after the commit, so no file contains stable ids that were rolled back.
    with (
        ExitStack() as staged_files,
        server.open_transaction("extract", cancellation, read_only=into is None) as connection,
    ):
        if into is not None:
            result, queries = _publish_for_export(connection, record, into, choice, reporter)
        else:
            with forward_notices(connection, reporter):
                if not paths:
                    return _count_clusters(connection, record, choice, reporter)
                result, queries = _extract_for_export(connection, record, choice, reporter)

        for path, query in ((labels, queries.labels), (clusters, queries.clusters)):
            if path is not None:
                reporter.stage(f"writing {path}")
                output_path = Path(path).expanduser()
                staged_files.enter_context(
                    write_staged_file(
                        connection,
                        query,
                        output_path,
                        options=file_options,
                        reporter=reporter,
                        cancellation=cancellation,
                    )
                )
        cancellation.raise_if_cancelled()

    if labels is not None:
        result["labels_file"] = str(labels)
    if clusters is not None:
        result["clusters_file"] = str(clusters)
    return result


def _count_clusters(connection: Connection, record: RunRecord, choice: Choice, reporter: Reporter) -> ExtractResult:
    """Count from the labels alone, which does not read the source."""
    extraction = resolve_choice(connection, record, choice, reporter)
    reporter.stage("extracting")
    label_call = extraction.build_label_call()
    counts = count_labels(connection, label_call)
    return {**extraction.parameters, "sql": sql.as_string(label_call, connection), **counts}


def _extract_for_export(
    connection: Connection, record: RunRecord, choice: Choice, reporter: Reporter
) -> tuple[ExtractResult, ExportQueries]:
    extraction = resolve_choice(connection, record, choice, reporter)
    reporter.stage("extracting")
    queries, counts = prepare_extraction_queries(connection, extraction)
    label_call = sql.as_string(extraction.build_label_call(), connection)
    return {**extraction.parameters, "sql": label_call, **counts}, queries


def _publish_for_export(
    connection: Connection, record: RunRecord, into: str, choice: Choice, reporter: Reporter
) -> tuple[ExtractResult, ExportQueries]:
    publication = publish_clusters(connection, record, into, choice, reporter)
    # An infinite cut is reported as it is stored in a run's stats["published"].
    return encode_infinity(publication), build_publication_queries(connection, publication)
