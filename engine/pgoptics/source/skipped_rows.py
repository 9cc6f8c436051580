"""Listing the rows that a run skips, by querying its source again."""

from collections.abc import Iterator
from typing import Any

from pgoptics.db.connection import Server
from pgoptics.model.run_record import RunRecord
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.aliases import SourceColumns
from pgoptics.source.introspection import reopen_source
from pgoptics.source.query import SKIP_REASONS, RowStatus

_CURSOR_ROWS = 2000


def iterate_skipped_rows(
    server: Server, record: RunRecord, cancellation: CancellationToken
) -> Iterator[tuple[Any, str]]:
    """Yield the key of each skipped row, in the form that the ordering stores, with the reason."""
    skipped_statuses = [status.value for status in SKIP_REASONS]
    with (
        reopen_source(server, record, ThreadPool(1, cancellation)) as (source, connections),
        connections.borrow_connection() as connection,
        connection.cursor("skipped") as cursor,
    ):
        cursor.itersize = _CURSOR_ROWS
        cursor.execute(t"""
        SELECT {SourceColumns.KEY:i}, {SourceColumns.STATUS:i}
        FROM ({source.build_validated_query():q}) AS validated_rows
        WHERE {SourceColumns.STATUS:i} = ANY({skipped_statuses:l}::int[])
        """)
        for key, status in cursor:
            cancellation.raise_if_cancelled()
            yield key, SKIP_REASONS[RowStatus(status)]
