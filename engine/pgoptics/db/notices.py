"""Forwarding the notices that SQL functions raise."""

from collections.abc import Iterator
from contextlib import contextmanager

from psycopg.errors import Diagnostic

from pgoptics.db.connection import Connection
from pgoptics.progress import Reporter


@contextmanager
def forward_notices(connection: Connection, reporter: Reporter) -> Iterator[None]:
    """Pass each distinct server notice of the block to `reporter`, as soon as it arrives."""
    forwarded_texts: set[str] = set()

    def forward_notice(diagnostic: Diagnostic) -> None:
        text = ": ".join(filter(None, (diagnostic.message_primary, diagnostic.message_hint)))
        if text not in forwarded_texts:
            forwarded_texts.add(text)
            reporter.notice(text)

    connection.add_notice_handler(forward_notice)
    try:
        yield
    finally:
        connection.remove_notice_handler(forward_notice)
