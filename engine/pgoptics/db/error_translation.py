"""Converting psycopg's exceptions to those of pgoptics."""

import psycopg

from pgoptics.errors import DatabaseError, InputError, PgopticsError

# Data exceptions, invalid schema names, syntax errors, RAISE EXCEPTION and no_data_found: the request is invalid.
_INPUT_SQLSTATE_PREFIXES = ("22", "3F", "42", "P0001", "P0002")


def translate_database_error(error: psycopg.Error) -> PgopticsError:
    """Return an `InputError` or a `DatabaseError` with the server's message and hint on one line."""
    parts = (error.diag.message_primary or str(error), error.diag.message_hint)
    message = ": ".join(" ".join(part.split()) for part in parts if part)
    is_input_error = (error.sqlstate or "").startswith(_INPUT_SQLSTATE_PREFIXES)
    if is_input_error and not isinstance(error, psycopg.errors.InsufficientPrivilege):
        return InputError(message)
    return DatabaseError(message, error.sqlstate)
