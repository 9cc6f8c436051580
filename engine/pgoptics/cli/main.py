"""The entry point: the application, signal handling and exit statuses."""

import gc
import logging
import signal
import sys
from typing import NoReturn

import typer

from pgoptics.cli.commands import db, demo, extract, load, migrate, plot, run, runs, worker
from pgoptics.cli.option_syntax import FLAG_SYNTAX
from pgoptics.cli.output import escape_control_characters
from pgoptics.cli.progress import BarReporter, LineReporter
from pgoptics.cli.session import Session
from pgoptics.errors import AlreadyRunning, InputError, PgopticsError

app = typer.Typer(
    help="Exact OPTICS density clustering for PostgreSQL/PostGIS. Start with: pgoptics demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they would print local variables, including a DSN
    rich_markup_mode=None,
)
for command_module in (demo, load, run, extract, plot, runs, worker, migrate):
    app.add_typer(command_module.app)
app.add_typer(db.app, name="db")

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_FAILURE_STATUS = 1
_INTERRUPTED_STATUS = 130
_STATUS_BY_ERROR_CLASS = frozendict({InputError: 2, AlreadyRunning: 75})


def main() -> None:
    """Run the command, and exit with the documented status."""
    session = Session(BarReporter() if sys.stderr.isatty() else LineReporter())
    logging.getLogger("psycopg").addHandler(logging.NullHandler())  # it would repeat a lost connection's error
    try:
        _run_application(session)
    except BaseException as error:
        # A library may convert an interrupt to an error of its own. A worker that stops cleanly exits with 0.
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        if session.cancellation.reason is not None and not is_clean_exit:
            _exit_with_error("interrupted", _INTERRUPTED_STATUS)
        if isinstance(error, PgopticsError):
            _exit_with_error(error.message.render_text(FLAG_SYNTAX), _get_exit_status(error))
        if isinstance(error, OSError):
            _exit_with_error(str(error), _FAILURE_STATUS)
        raise


def _run_application(session: Session) -> None:
    def handle_signal(*_: object) -> NoReturn:
        # Python discards an exception raised in a finalizer or a callback, so the token records the interrupt too.
        if session.cancellation.reason is None:  # a second signal must not wait for cancel requests again
            session.cancellation.cancel(KeyboardInterrupt())
        raise KeyboardInterrupt

    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, handle_signal)
    try:
        app(prog_name="pgoptics", obj=session)
    finally:
        for stop_signal in _STOP_SIGNALS:  # an exception during interpreter shutdown would only print a traceback
            signal.signal(stop_signal, signal.SIG_DFL)
        session.reporter.clear_progress()
        gc.freeze()  # otherwise the collector spends 0.1 s on numba's objects at exit


def _get_exit_status(error: PgopticsError) -> int:
    statuses = (status for error_class, status in _STATUS_BY_ERROR_CLASS.items() if isinstance(error, error_class))
    return next(statuses, _FAILURE_STATUS)


def _exit_with_error(message: str, status: int) -> NoReturn:
    print(f"error: {escape_control_characters(message)}", file=sys.stderr)
    sys.exit(status)
