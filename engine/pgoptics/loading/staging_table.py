"""Staging tables: a new table is filled under a temporary name, and renamed when it is complete."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template
from typing import NamedTuple

import psycopg
from psycopg import sql

from pgoptics.db.catalog import Relation
from pgoptics.db.connection import Connection
from pgoptics.db.error_translation import translate_database_error
from pgoptics.db.identifiers import (
    GEOMETRY_COLUMN,
    KEY_COLUMN,
    MAX_IDENTIFIER_BYTES,
    split_qualified_name,
    truncate_identifier,
)
from pgoptics.errors import DatabaseError, InputError
from pgoptics.loading.replacement import (
    RENAME_HINT,
    copy_privileges,
    find_customization,
    replace_rows,
    validate_added_columns,
    validate_replacement,
)
from pgoptics.messages import Option
from pgoptics.model.templates import join_templates


@dataclass(frozen=True)
class LoadTarget:
    """The schema and name that a staging table takes when it is installed."""

    schema: str
    name: str
    replaced_table: Relation | None = None
    """The existing table of that name, if there is one."""
    customization: str | None = None
    """A property that dropping `replaced_table` would lose. If there is one, only its rows are replaced."""

    @property
    def identifier(self) -> sql.Identifier:
        """The schema-qualified name, for `:i` in a query."""
        return sql.Identifier(self.schema, self.name)


class _Index(NamedTuple):
    name: str
    is_primary: bool


def ensure_postgis(connection: Connection) -> None:
    """Create the PostGIS extension if the database lacks it."""
    if connection.execute("SELECT FROM pg_extension WHERE extname = 'postgis'").fetchone() is not None:
        return
    try:
        with connection.transaction():
            connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
    except psycopg.errors.UniqueViolation:
        pass  # a concurrent transaction created it
    except psycopg.errors.QueryCanceled:
        raise
    except psycopg.Error as error:
        raise DatabaseError(
            "this database lacks PostGIS",
            hint=f"have an administrator run CREATE EXTENSION postgis ({translate_database_error(error)})",
        ) from error


def resolve_target(connection: Connection, name: str, *, replace: bool) -> LoadTarget:
    """Resolve `table` or `schema.table`, and raise if a relation of that name must not be replaced."""
    parts = split_qualified_name(name)
    if not all(0 < len(part.encode()) <= MAX_IDENTIFIER_BYTES for part in parts):
        raise InputError(t"{Option.TABLE} must be a name of 1 to {MAX_IDENTIFIER_BYTES} bytes, got {name!r}")
    existing = _find_existing_table(connection, sql.Identifier(*parts), name)
    if existing is not None:
        if not replace:
            raise InputError(
                f"table {name!r} exists",
                hint=t"pass {Option.REPLACE.with_value(True)} to overwrite it, or {RENAME_HINT}",
            )
        validate_replacement(connection, existing, name)
        return LoadTarget(existing.schema, existing.name, existing, find_customization(connection, existing))

    requested_schema = parts[0] if len(parts) == 2 else None
    query = t"SELECT nspname FROM pg_namespace WHERE nspname = coalesce({requested_schema}, current_schema())"
    row = connection.execute(query).fetchone()
    if row is None:
        raise InputError(f"the schema of table {name!r} does not exist", hint=t"create it, or {RENAME_HINT}")
    [schema] = row
    if schema == "optics":
        raise InputError(
            f"table {name!r} would be in the schema optics, which is reserved",
            hint=t"give {Option.TABLE} as schema.name",
        )
    return LoadTarget(schema, parts[-1])


def create_staging_table(
    connection: Connection, target: LoadTarget, columns: Sequence[tuple[str, Template]]
) -> sql.Identifier:
    """Create an empty table from (name, SQL type) pairs. COPY FREEZE can fill it in the same transaction."""
    staging_table = sql.Identifier(target.schema, f"pgoptics_load_{uuid.uuid4().hex}")
    definitions = join_templates(", ", (t"{name:i} {sql_type:q}" for name, sql_type in columns))
    # Rows that are only copied onwards need no WAL, and must not reach logical replication under this name.
    persistence = t"UNLOGGED" if target.customization else t""
    connection.execute(t"CREATE {persistence:q} TABLE {staging_table:i} ({definitions:q})")
    return staging_table


def promote_key_column(connection: Connection, staging_table: sql.Identifier, column: str) -> bool:
    """Replace the row numbers by a numeric column if it holds distinct integers, and return whether it does."""
    # From 2^53, a float may differ from the integer that the file had.
    inexact_value_query = t"""
    SELECT FROM {staging_table:i}
    WHERE {column:i} <> {column:i}::bigint
        OR (pg_typeof({column:i}) = 'float8'::regtype AND abs({column:i}) >= 2 ^ 53)
    LIMIT 1
    """
    statements = t"""
    ALTER TABLE {staging_table:i}
        DROP {KEY_COLUMN:i},
        ALTER {column:i} TYPE bigint,
        ADD PRIMARY KEY ({column:i});
    ALTER TABLE {staging_table:i} RENAME {column:i} TO {KEY_COLUMN:i}
    """
    try:
        with connection.transaction():
            if connection.execute(inexact_value_query).fetchone() is not None:
                return False
            connection.execute(statements)
    except psycopg.IntegrityError, psycopg.DataError, psycopg.NotSupportedError:
        return False
    return True


def install_staging_table(connection: Connection, staging_table: sql.Identifier, target: LoadTarget) -> None:
    """Make the staging table's rows those of the target. A table that they replace is readable until the end."""
    if existing := target.replaced_table:
        # The lock admits readers. The table may have been altered while the staging table was filled.
        connection.execute(t"LOCK TABLE ONLY {existing.identifier:i} IN SHARE ROW EXCLUSIVE MODE")
        validate_replacement(connection, existing, existing.name)
        if not _has_rows(connection, staging_table) and _has_rows(connection, existing.identifier):
            raise InputError(
                f"cannot replace table {existing.name!r}, because the input has no rows",
                hint="check the input, or empty the table with DELETE",
            )
        validate_added_columns(connection, existing, staging_table)
        if customization := target.customization or find_customization(connection, existing):
            replace_rows(connection, existing, staging_table, customization)
            return

    _create_indexes(connection, staging_table)
    connection.execute(t"ANALYZE {staging_table:i}")
    indexes = _list_indexes(connection, staging_table)
    if existing:
        copy_privileges(connection, existing, staging_table)
        connection.execute(t"DROP TABLE {existing.identifier:i}")
    connection.execute(t"ALTER TABLE {staging_table:i} RENAME TO {target.name:i}")
    for index in indexes:
        _rename_index(connection, index, target)


def _find_existing_table(connection: Connection, identifier: sql.Identifier, label: str) -> Relation | None:
    query = t"""
    SELECT class.oid, nspname, relname, relkind, relispartition
    FROM pg_class AS class
    JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
    WHERE class.oid = to_regclass({identifier.as_string(connection)})
    """
    row = connection.execute(query).fetchone()
    if row is None:
        return None
    *relation_fields, is_partition = row
    relation = Relation(*relation_fields)
    if relation.relkind != "r" or is_partition or relation.schema in ("optics", "pg_catalog"):
        raise InputError(f"{label!r} exists and is not a table that can be replaced", hint=RENAME_HINT)
    return relation


def _has_rows(connection: Connection, table: sql.Identifier) -> bool:
    return bool(connection.execute(t"SELECT FROM ONLY {table:i} LIMIT 1").rowcount)


def _create_indexes(connection: Connection, table: sql.Identifier) -> None:
    """Add the primary key, unless `promote_key_column` did, and the spatial index."""
    if not _list_indexes(connection, table):
        connection.execute(t"ALTER TABLE {table:i} ADD PRIMARY KEY ({KEY_COLUMN:i})")
    geometry_query = t"""
    SELECT FROM pg_attribute
    WHERE attrelid = {table.as_string(connection)}::regclass AND attname = {GEOMETRY_COLUMN}
    """
    if connection.execute(geometry_query).fetchone() is not None:
        connection.execute(t"CREATE INDEX ON {table:i} USING gist ({GEOMETRY_COLUMN:i})")


def _list_indexes(connection: Connection, table: sql.Identifier) -> list[_Index]:
    query = t"""
    SELECT relname, indisprimary
    FROM pg_index
    JOIN pg_class AS index_class ON index_class.oid = indexrelid
    WHERE indrelid = {table.as_string(connection)}::regclass
    """
    return [_Index(*row) for row in connection.execute(query)]


def _rename_index(connection: Connection, index: _Index, target: LoadTarget) -> None:
    """Give an index the default name for the target table, unless another relation has that name."""
    new_name = truncate_identifier(target.name, "_pkey" if index.is_primary else f"_{GEOMETRY_COLUMN}_idx")
    qualified_name = sql.Identifier(target.schema, new_name).as_string(connection)
    if connection.execute(t"SELECT to_regclass({qualified_name})").fetchone() == (None,):
        connection.execute(t"ALTER INDEX {target.schema:i}.{index.name:i} RENAME TO {new_name:i}")
