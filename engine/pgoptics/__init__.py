"""Exact OPTICS density clustering for tables in PostgreSQL/PostGIS."""

from pgoptics.errors import AlreadyRunning, DatabaseError, InputError, MissingExtra, PgopticsError
lazy from pgoptics.api.connect import connect
lazy from pgoptics.api.database import Database
lazy from pgoptics.api.run import Run
lazy from pgoptics.estimator import OPTICS as OPTICS
lazy from pgoptics.model.choice import Choice

# OPTICS is omitted so that a star import works without scikit-learn.
__all__ = [
    "AlreadyRunning",
    "Choice",
    "Database",
    "DatabaseError",
    "InputError",
    "MissingExtra",
    "PgopticsError",
    "Run",
    "connect",
]
