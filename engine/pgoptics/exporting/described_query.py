"""A query with known column types, from which each file writer selects the representation that it needs."""

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from string.templatelib import Template
from typing import Any

import psycopg

from pgoptics.db.columns import GEOMETRY_TYPES
from pgoptics.db.connection import Connection
from pgoptics.db.identifiers import GEOMETRY_COLUMN, deduplicate_names
from pgoptics.model.templates import join_templates
from pgoptics.runtime.cancellation import CancellationToken

_BATCH_ROWS = 16_384


@dataclass(frozen=True)
class QueryColumn:
    """A column of a `DescribedQuery`."""

    name: str
    """The name in the output file, unique in any letter case."""
    alias: str
    """The identifier by which a selected expression refers to the column."""
    type_name: str
    """`pg_type.typname`; for an array, that of its elements."""
    is_array: bool

    @property
    def is_geometry(self) -> bool:
        """Whether each value is one geometry or geography."""
        return self.type_name in GEOMETRY_TYPES and not self.is_array


@dataclass(frozen=True)
class DescribedQuery:
    """A query and its columns, valid in the current transaction of `connection`."""

    connection: Connection
    query: Template
    columns: Sequence[QueryColumn]
    cancellation: CancellationToken

    @property
    def primary_geometry(self) -> QueryColumn | None:
        """The geometry column named `geom`, if there is one."""
        return next((column for column in self.columns if column.is_geometry and column.name == GEOMETRY_COLUMN), None)

    def build_select(self, expressions: Iterable[Template]) -> Template:
        """Build a query for `expressions`, which refer to columns by their aliases."""
        aliases = join_templates(", ", (t"{column.alias:i}" for column in self.columns))
        return t"SELECT {join_templates(', ', expressions):q} FROM ({self.query:q}\n) AS exported_rows ({aliases:q})"

    def iterate_batches(self, expressions: Iterable[Template]) -> Generator[list[tuple[Any, ...]]]:
        """Yield the values of `expressions` in batches, from a server-side cursor."""
        with self.connection.cursor("pgoptics_export", binary=True) as cursor:
            cursor.execute(self.build_select(expressions))
            while rows := cursor.fetchmany(_BATCH_ROWS):
                self.cancellation.raise_if_cancelled()  # a cancel request between two fetches interrupts no query
                yield rows


def fetch_result_columns(connection: Connection, query: Template) -> list[psycopg.Column]:
    """Return the names and type OIDs of the columns of `query`, without evaluating its rows."""
    return connection.execute(t"SELECT * FROM ({query:q}\n) AS described_rows LIMIT 0").description or []


def describe_query(connection: Connection, query: Template, cancellation: CancellationToken) -> DescribedQuery:
    """Look up the column types of `query`."""
    result_columns = fetch_result_columns(connection, query)
    type_oids = [column.type_code for column in result_columns]
    type_query = t"""
    SELECT coalesce(element_type.typname, column_type.typname)::text, element_type.oid IS NOT NULL
    FROM unnest({type_oids}::oid[]) WITH ORDINALITY AS result_columns (oid, ordinal)
    JOIN pg_type AS column_type USING (oid)
    LEFT JOIN pg_type AS element_type ON element_type.typarray = column_type.oid
    ORDER BY ordinal
    """
    types = connection.execute(type_query).fetchall()
    names = deduplicate_names(column.name for column in result_columns)
    columns = [QueryColumn(name, f"column_{index}", *types[index]) for index, name in enumerate(names)]
    return DescribedQuery(connection, query, columns, cancellation)


def build_simple_feature_sql(geometry: Template) -> Template:
    """Build the expression for a geometry as one of the seven linear types, without M.

    GeoParquet and GeoJSON allow no others.
    """
    linear = t"ST_ForceSFS({geometry:q}::geometry)"
    return t"""(
        CASE ST_Zmflag({geometry:q}::geometry)
            WHEN 1 THEN ST_Force2D({linear:q})
            WHEN 3 THEN ST_Force3DZ({linear:q})
            ELSE {linear:q}
        END
    )"""


def build_wkt_sql(geometry: Template) -> Template:
    """Build the expression for a geometry's WKT, with enough digits for its coordinates to round-trip."""
    return t"ST_AsText({geometry:q}::geometry, 25)"
