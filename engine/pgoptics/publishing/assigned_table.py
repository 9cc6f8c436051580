"""The table that `assign` writes. Replacing its rows preserves what users have attached to it, or is refused."""

from collections.abc import Iterable
from dataclasses import dataclass
from string.templatelib import Template

from psycopg import sql

from pgoptics.db.catalog import Relation
from pgoptics.db.connection import Connection
from pgoptics.db.identifiers import MAX_IDENTIFIER_BYTES
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.templates import join_templates

RESULT_COLUMNS = ("cluster_id", "stable_id", "distance", "geom")

_RENAME_HINT = t"give another name with {Option.INTO}"


@dataclass(frozen=True)
class AssignedRows:
    """A query whose columns are `key_names` and then `RESULT_COLUMNS`."""

    query: Template
    key_names: list[str]
    has_unique_key: bool
    source_dependencies: Template
    """An SQL expression for the relations that the rows derive from, as in `optics.run.source_dependencies`."""


@dataclass(frozen=True)
class OutputTable:
    """The validated name of the table, and its OID if it exists."""

    identifier: sql.Identifier
    name: str
    existing_oid: int | None


def resolve_output_table(connection: Connection, into: str, source: Relation, *, replace: bool) -> OutputTable:
    """Validate `into`. Only an ordinary table that is neither published nor read by `source` can be replaced."""
    query = t"""
    SELECT table_schema, table_name, class.oid,
        relkind = 'r'
        AND optics._find_read_table(ARRAY[{source.identifier.as_string(connection):l}], ARRAY[class.oid]) IS NULL
        AND NOT EXISTS (
            SELECT FROM optics.publication, optics._get_published_tables(publication) AS published_tables
            WHERE class.oid IN (published_tables.labels, published_tables.clusters)
        )
    FROM optics._parse_table_name({into})
    LEFT JOIN (pg_class AS class JOIN pg_namespace AS namespace ON namespace.oid = relnamespace)
        ON (nspname, relname) = (table_schema, table_name)
    """
    [(schema, name, existing_oid, is_replaceable)] = connection.execute(query)
    if not 0 < len(name.encode()) <= MAX_IDENTIFIER_BYTES:
        raise InputError(
            f"the output table's name must have 1 to {MAX_IDENTIFIER_BYTES} bytes, got {name!r}", hint=_RENAME_HINT
        )
    connection.execute(t"SELECT optics._validate_output_schema({schema}, {name})")
    if existing_oid is not None:
        if not is_replaceable:
            raise InputError(
                f"{name} cannot be replaced, because the input reads it, it is published or it is no ordinary table",
                hint=_RENAME_HINT,
            )
        if not replace:
            raise InputError(
                f"table {name} exists",
                hint=t"pass {Option.REPLACE.with_value(True)} to overwrite it, or {_RENAME_HINT}",
            )
    return OutputTable(sql.Identifier(schema, name), name, existing_oid)


def write_output_table(connection: Connection, table: OutputTable, rows: AssignedRows) -> None:
    """Make `table` hold `rows`, in the caller's transaction."""
    if table.existing_oid is None:
        _create_table(connection, table, rows)
        return
    connection.execute(t"""
    SELECT optics._acquire_output_lock({table.name}, NULL, ARRAY[{table.existing_oid}::oid], timeout),
        set_config('lock_timeout', ceil(1000 * extract(epoch FROM timeout))::text, true)
    FROM optics._get_lock_timeout() AS timeout
    """)
    column_names = _list_column_names(connection, table)
    output_names = [*rows.key_names, *RESULT_COLUMNS]
    if missing_names := [name for name in output_names if name not in column_names]:
        # assign puts geom last, so a user added any later column.
        is_assigned = set(RESULT_COLUMNS) <= set(column_names)
        user_columns = column_names[column_names.index("geom") + 1 :] if is_assigned else []
        reason = f"it has no column {missing_names[0]!r}"
        _raise_if_lost(table, _find_user_object(connection, table, user_columns), reason)
        connection.execute(t"DROP TABLE {table.identifier:i}")
        _create_table(connection, table, rows)
        return
    _ensure_replica_identity(connection, table)
    if rows.has_unique_key:
        _merge_rows(connection, table, rows)
        return
    extra_columns = [name for name in column_names if name not in output_names]
    _raise_if_lost(table, _find_row_reference(connection, table, extra_columns), "the input has no primary key")
    connection.execute(t"DELETE FROM ONLY {table.identifier:i}")
    connection.execute(t"INSERT INTO {table.identifier:i} ({_join_columns(output_names):q}) {rows.query:q}")


def _create_table(connection: Connection, table: OutputTable, rows: AssignedRows) -> None:
    connection.execute(t"CREATE TABLE {table.identifier:i} AS {rows.query:q}")
    connection.execute(t"ALTER TABLE {table.identifier:i} REPLICA IDENTITY FULL")
    table_name = table.identifier.as_string(connection)
    connection.execute(t"SELECT optics._restrict_output_table({table_name}::regclass, {rows.source_dependencies:q})")


def _ensure_replica_identity(connection: Connection, table: OutputTable) -> None:
    """Allow UPDATE and DELETE under logical replication. This blocks readers, so it is done only where necessary."""
    query = t"""
    SELECT
    FROM pg_class AS class
    JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
    JOIN pg_publication_tables ON (schemaname, tablename) = (nspname, relname)
    WHERE class.oid = {table.existing_oid}::oid
        AND relreplident = 'd'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = class.oid AND indisprimary)
    """
    if connection.execute(query).rowcount:
        connection.execute(t"ALTER TABLE {table.identifier:i} REPLICA IDENTITY FULL")


def _merge_rows(connection: Connection, table: OutputTable, rows: AssignedRows) -> None:
    """Delete, update and insert by key. Values are compared as text, which works for any column type."""
    has_same_key = join_templates(" AND ", (t"old_rows.{name:i} = new_rows.{name:i}" for name in rows.key_names))
    new_values = join_templates(", ", (t"new_rows.{name:i}" for name in RESULT_COLUMNS))
    old_values = join_templates(", ", (t"old_rows.{name:i}" for name in RESULT_COLUMNS))
    connection.execute(t"""
    WITH new_rows AS MATERIALIZED ({rows.query:q}),
    deleted_rows AS (
        DELETE FROM ONLY {table.identifier:i} AS old_rows
        WHERE NOT EXISTS (SELECT FROM new_rows WHERE {has_same_key:q})
    ),
    updated_rows AS (
        UPDATE ONLY {table.identifier:i} AS old_rows
        SET ({_join_columns(RESULT_COLUMNS):q}) = ({new_values:q})
        FROM new_rows
        WHERE {has_same_key:q} AND ROW({new_values:q})::text <> ROW({old_values:q})::text
    )
    INSERT INTO {table.identifier:i} ({_join_columns([*rows.key_names, *RESULT_COLUMNS]):q})
    SELECT *
    FROM new_rows
    WHERE NOT EXISTS (SELECT FROM ONLY {table.identifier:i} AS old_rows WHERE {has_same_key:q})
    """)


def _list_column_names(connection: Connection, table: OutputTable) -> list[str]:
    query = t"""
    SELECT attname
    FROM pg_attribute
    WHERE attrelid = {table.existing_oid}::oid AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
    """
    return [name for (name,) in connection.execute(query)]


def _find_user_object(connection: Connection, table: OutputTable, user_columns: list[str]) -> str | None:
    """Describe something other than rows that DROP TABLE would lose, if there is any."""
    query = t"""
    SELECT description
    FROM pg_class AS class, LATERAL (
        SELECT format('column %L', name) FROM unnest({user_columns}::text[]) AS name
        UNION ALL
        SELECT pg_describe_object(classid, objid, objsubid)
        FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = class.oid AND deptype IN ('n', 'a')
        UNION ALL
        SELECT 'its privileges'
        WHERE relacl IS NOT NULL
            OR relrowsecurity
            OR relowner <> quote_ident(current_user)::regrole
            OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = class.oid AND attacl IS NOT NULL)
        UNION ALL
        SELECT 'its parent table' FROM pg_inherits WHERE inhrelid = class.oid
        UNION ALL
        SELECT 'its comments' FROM pg_description WHERE classoid = 'pg_class'::regclass AND objoid = class.oid
    ) AS user_objects (description)
    WHERE class.oid = {table.existing_oid}::oid
    """
    return next((description for (description,) in connection.execute(query)), None)


def _find_row_reference(connection: Connection, table: OutputTable, extra_columns: list[str]) -> str | None:
    """Describe something that deleting and inserting every row would lose, if there is any."""
    query = t"""
    SELECT format('the values of column %L', name) FROM unnest({extra_columns}::text[]) AS name
    UNION ALL
    SELECT format('the rows of %s that reference it', conrelid::regclass)
    FROM pg_constraint
    WHERE confrelid = {table.existing_oid}::oid
    """
    return next((description for (description,) in connection.execute(query)), None)


def _raise_if_lost(table: OutputTable, description: str | None, reason: str) -> None:
    if description is not None:
        raise InputError(
            f"replacing table {table.name} would lose {description}, because {reason}",
            hint=t"drop the table yourself, or {_RENAME_HINT}",
        )


def _join_columns(names: Iterable[str]) -> Template:
    return join_templates(", ", (t"{name:i}" for name in names))
