"""Publishing clusters as tables. The SQL function `optics.publish` does the work."""

from contextlib import suppress

from psycopg import errors

from pgoptics.db.catalog import find_relation
from pgoptics.db.connection import Connection
from pgoptics.db.notices import forward_notices
from pgoptics.db.session_settings import IDLE_TRANSACTION_SETTINGS, apply_settings, override_settings
from pgoptics.extraction.resolution import resolve_choice
from pgoptics.model.choice import Choice
from pgoptics.model.results import PublishResult
from pgoptics.model.run_record import RunRecord
from pgoptics.progress import Reporter


def validate_publication_target(connection: Connection, into: str, *, source_table: str | None) -> None:
    """Raise the error that publishing would raise for the target `into`, before the ordering is computed.

    `source_table` is the table that the run reads, or None if it is read through another connection.
    """
    source_schema, source_name = None, None
    if source_table is not None:
        source = find_relation(connection, source_table)
        source_schema, source_name = source.schema, source.name
    connection.execute(t"SELECT optics._resolve_publication_target({into}, {source_schema}, {source_name})")


def validate_publication(connection: Connection, record: RunRecord, into: str) -> None:
    """Raise the error that publishing would raise for a running run whose source is described in optics.run."""
    expose_running_run(connection, record)
    # A locked table is left to publishing, which names the blocker and can be cancelled while it waits.
    with suppress(errors.LockNotAvailable), connection.transaction():
        apply_settings(connection, {"lock_timeout": "100ms"})
        connection.execute(t"SELECT optics._validate_publication(optics._get_finished_run({record.id}), {into})")


def expose_running_run(connection: Connection, record: RunRecord) -> None:
    """Make the SQL functions accept a running run as finished, in the current transaction only.

    Marking it as done first would lock its row, which would block optics.cancel and the heartbeat.
    """
    apply_settings(connection, {"optics.publishing_run_id": str(record.id)})


def publish_clusters(
    connection: Connection, record: RunRecord, into: str, choice: Choice, reporter: Reporter
) -> PublishResult:
    """Fill the tables `into` and `into`_clusters in the caller's transaction."""
    parameters = resolve_choice(connection, record, choice, reporter).parameters
    query = t"""
    SELECT n_points, n_clusters, n_noise, labels::text, clusters::text
    FROM optics.publish(
        {record.id},
        {into},
        cut => {parameters["cut"]},
        xi => {parameters["xi"]},
        min_cluster_size => {parameters["min_cluster_size"]}
    )
    """
    reporter.stage("label and outline")
    # A deferred constraint would otherwise be checked by COMMIT, which has no lock timeout and cannot be cancelled.
    connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    with forward_notices(connection, reporter), override_settings(connection, IDLE_TRANSACTION_SETTINGS):
        [(n_points, n_clusters, n_noise, labels_table, clusters_table)] = connection.execute(query)
    return PublishResult(
        **parameters,
        n_points=n_points,
        n_clusters=n_clusters,
        n_noise=n_noise,
        labels_table=labels_table,
        clusters_table=clusters_table,
    )
