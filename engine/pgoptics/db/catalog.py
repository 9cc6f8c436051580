"""Looking up the table or view that a user names."""

from dataclasses import dataclass

from psycopg import sql

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError


@dataclass(frozen=True)
class Relation:
    """A table, view, materialized view or foreign table."""

    oid: int
    schema: str
    name: str
    relkind: str
    """`pg_class.relkind`."""

    @property
    def identifier(self) -> sql.Identifier:
        """The schema-qualified name, for `:i` in a query."""
        return sql.Identifier(self.schema, self.name)


def find_relation(connection: Connection, name: str) -> Relation:
    """Find a relation. In order of precedence, `name` is its exact name, schema.name, or an SQL identifier."""
    query = t"""
    SELECT class.oid, nspname, relname, relkind
    FROM pg_class AS class
    JOIN pg_namespace AS namespace ON namespace.oid = relnamespace
    CROSS JOIN LATERAL (
        SELECT is_case_folded, array_position(ARRAY[
            CASE WHEN pg_table_is_visible(class.oid) THEN relname::text END,
            nspname || '.' || relname,
            CASE WHEN pg_table_is_visible(class.oid) THEN '"' || replace(relname, '"', '""') || '"' END,
            quote_ident(nspname) || '."' || replace(relname, '"', '""') || '"',
            '"' || replace(nspname, '"', '""') || '".' || quote_ident(relname),
            '"' || replace(nspname, '"', '""') || '"."' || replace(relname, '"', '""') || '"'
        ], candidate) AS rank
        FROM (VALUES ({name}::text, false), (lower({name} COLLATE "C"), true)) AS candidates (candidate, is_case_folded)
    ) AS matches
    WHERE relkind IN ('r', 'p', 'v', 'm', 'f')
        AND rank IS NOT NULL
        AND strpos(lower(replace({name}, '""', '"') COLLATE "C"), lower(replace(relname, '""', '"'))) > 0
    ORDER BY is_case_folded, rank
    LIMIT 1
    """
    row = connection.execute(query).fetchone()
    if row is None:
        raise InputError(f"table or view {name!r} does not exist", hint="check the name, or give it as schema.table")
    return Relation(*row)
