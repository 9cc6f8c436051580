"""The exception hierarchy. A message is one line: the cause, then the fix."""

from pgoptics.messages import Message, MessageSource


class PgopticsError(Exception):
    """The operation failed. This is the base class of every error that pgoptics raises.

    Parameters
    ----------
    message : str or Template
        The cause. It names the parameter, the constraint and the value received.
    hint : str or Template, optional
        The fix. It is appended to the message after a colon.

    Attributes
    ----------
    message : Message
        The cause and the fix. `str(error)` renders its options as Python keywords.
    """

    def __init__(self, message: MessageSource, *, hint: MessageSource | None = None) -> None:
        self.message = Message.build_from(message if hint is None else t"{message}: {hint}")
        super().__init__(self.message.render_text())


class InputError(PgopticsError, ValueError):
    """The arguments or the data are invalid, so a retry cannot succeed."""


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


class DatabaseError(PgopticsError):
    """The server rejected a statement, or the connection was lost.

    Attributes
    ----------
    sqlstate : str or None
        PostgreSQL's error code, or None if the connection failed.
    """

    def __init__(
        self, message: MessageSource, sqlstate: str | None = None, *, hint: MessageSource | None = None
    ) -> None:
        super().__init__(message, hint=hint)
        self.sqlstate = sqlstate


class AlreadyRunning(PgopticsError):
    """Another run holds the lock on this run name."""
