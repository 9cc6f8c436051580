"""Storing an ordering: binary COPY into staging tables, which one short transaction then attaches or moves.

One backend process fills one table, so a long ordering is split by position into parts that are written concurrently.
The caller needs no privilege on any table, because SECURITY DEFINER functions execute the DDL.
"""

import selectors
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from psycopg import sql
from psycopg.types.range import Int8Range

from pgoptics.db.connection import Connection, begin_transaction, execute_transaction
from pgoptics.db.copy_format import COPY_HEADER, COPY_TRAILER
from pgoptics.model.run_record import RunRecord
from pgoptics.model.templates import join_templates
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import POLL_SECONDS


def write_part(
    connection: Connection,
    record: RunRecord,
    *,
    positions: range,
    row_count: int,
    columns: Sequence[str],
    is_binary: bool,
    blocks: Iterable[memoryview],
    cancellation: CancellationToken,
) -> None:
    """Stage the rows at `positions` of an ordering of `row_count` rows. `blocks` hold them as COPY data."""
    if not positions:
        return
    column_list = join_templates(", ", (t"{column:i}" for column in columns))
    copy_format, header, trailer = ("binary", COPY_HEADER, COPY_TRAILER) if is_binary else ("text", b"", b"")
    # Without FREEZE, the first reader would rewrite every page to set hint bits.
    with (
        _open_staging_table(connection, record, Int8Range(positions.start, positions.stop), row_count) as table,
        connection.cursor().copy(
            t"COPY {table:i} ({column_list:q}) FROM STDIN (FORMAT {copy_format:l}, FREEZE)"
        ) as copy,
    ):
        copy.write(header)
        for block in blocks:
            copy.write(block)
            _flush_copy_buffer(connection, cancellation)
        copy.write(trailer)


def write_groups(
    connection: Connection,
    record: RunRecord,
    groups: Iterable[tuple[str | None, int, int]],
    cancellation: CancellationToken,
) -> None:
    """Stage each group's value, first position and last position (inclusive). An ungrouped run omits this call."""
    with (
        _open_staging_table(connection, record, None, None) as table,
        connection.cursor().copy(t"COPY {table:i} (group_id, value, first_position, last_position) FROM STDIN") as copy,
    ):
        for group_id, group in enumerate(groups):
            copy.write_row((group_id, *group))
            _flush_copy_buffer(connection, cancellation)


def attach_ordering(connection: Connection, record: RunRecord, row_count: int) -> None:
    """Make what the attempt has staged part of optics.ordering, or raise if the attempt has ended."""
    execute_transaction(
        connection, t"SELECT optics._attach_ordering({record.id:l}, {record.started_at:l}, {row_count:l})"
    )


@contextmanager
def _open_staging_table(
    connection: Connection, record: RunRecord, positions: Int8Range | None, row_count: int | None
) -> Iterator[sql.Identifier]:
    """Run the block in a transaction, with a new table that it can COPY into."""
    with begin_transaction(connection):
        [(table_name,)] = connection.execute(
            t"SELECT optics._create_staging_table({record.id}, {record.started_at}, {positions})"
        )
        yield sql.Identifier("optics", table_name)
        connection.execute(t"SELECT optics._finish_staging_table({record.id}, {table_name}, {row_count})")


def _flush_copy_buffer(connection: Connection, cancellation: CancellationToken) -> None:
    """Wait until libpq has sent its output buffer, which grows without limit if the server reads more slowly."""
    cancellation.raise_if_cancelled()
    if connection.pgconn.flush():
        with selectors.DefaultSelector() as selector:
            selector.register(connection.pgconn.socket, selectors.EVENT_WRITE)
            while connection.pgconn.flush():
                selector.select(POLL_SECONDS)
                cancellation.raise_if_cancelled()
