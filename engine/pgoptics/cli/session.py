"""The state of one invocation of the command."""

import sys
from dataclasses import dataclass, field

import typer

from pgoptics.cli.output import escape_control_characters
from pgoptics.cli.progress import LineReporter
from pgoptics.runtime.cancellation import CancellationToken
lazy from pgoptics.api.connect import resolve_server
lazy from pgoptics.api.database import Database
lazy from pgoptics.model.serialization import format_json


@dataclass
class Session:
    """Where progress goes, and the token that SIGINT and SIGTERM cancel."""

    reporter: LineReporter
    cancellation: CancellationToken = field(default_factory=CancellationToken)

    def open_database(self, dsn: str | None) -> Database:
        """Choose the database, and report which one it is."""
        server = resolve_server(dsn, self.reporter)
        self.reporter.info(f"database: {server.label}")
        return Database(server, self.reporter, self.cancellation)

    def print_result(self, result: object, text: str, *, as_json: bool) -> None:
        """Print `result` as JSON, or else `text`, on stdout."""
        self.reporter.clear_progress()
        sys.stdout.write(f"{format_json(result) if as_json else escape_control_characters(text)}\n")


def get_session(context: typer.Context) -> Session:
    """Return the session that `main` passed to the application."""
    session: Session = context.obj
    return session
