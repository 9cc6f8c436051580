"""Assigning every row of a table to a published cluster."""

from collections.abc import Sequence
from typing import NamedTuple

from psycopg import sql

from pgoptics.db.catalog import Relation, find_relation
from pgoptics.db.columns import fetch_columns
from pgoptics.db.connection import Connection, Server
from pgoptics.db.notices import forward_notices
from pgoptics.db.session_settings import IDLE_TRANSACTION_SETTINGS, TEXT_OUTPUT_SETTINGS, apply_settings
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.results import AssignResult
from pgoptics.model.templates import join_templates
from pgoptics.progress import Reporter
from pgoptics.publishing.assigned_table import RESULT_COLUMNS, AssignedRows, resolve_output_table, write_output_table
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.source.key_encoding import build_group_text_sql


class _TableColumn(NamedTuple):
    name: str
    is_geometry: bool
    is_in_primary_key: bool


def assign_rows(
    server: Server,
    published: str,
    new_table: str,
    *,
    into: str | None,
    replace: bool,
    geom: str | None,
    reporter: Reporter,
    cancellation: CancellationToken,
) -> AssignResult:
    """Write the key, cluster and geometry of each row of `new_table` to `into`, by default `new_table`_assigned."""
    with server.open_transaction("assign", cancellation) as connection:
        # Group values must have the text that the run stored.
        apply_settings(connection, TEXT_OUTPUT_SETTINGS | IDLE_TRANSACTION_SETTINGS)
        source = find_relation(connection, new_table)
        assignment = _build_assignment_query(connection, published, source, geom)
        into = into or sql.Identifier(source.schema, f"{source.name}_assigned").as_string(connection)
        output_table = resolve_output_table(connection, into, source, replace=replace)
        reporter.stage("assigning")
        with forward_notices(connection, reporter):
            write_output_table(connection, output_table, assignment)
        result = _count_assigned_rows(connection, output_table.identifier, source)
        cancellation.raise_if_cancelled()
    if result["n_skipped"]:
        reporter.notice(f"{result['n_skipped']:,} rows have no usable geometry, and are omitted from {result['table']}")
    return result


def _build_assignment_query(connection: Connection, published: str, source: Relation, geom: str | None) -> AssignedRows:
    """Build the query for the output rows. Without a primary key, every non-geometry column identifies a row."""
    [(search_geom_expression, group_join, search_query, group_column)] = connection.execute(t"""
    SELECT search_geom_expression, group_join, search_query, group_column
    FROM optics._build_assignment_query({published})
    """)
    columns = _list_table_columns(connection, source.oid)
    geometry_column = _select_geometry_column(columns, source, geom)
    group_text = t"NULL::text"
    if group_column is not None:
        if group_column not in [column.name for column in columns]:
            raise InputError(
                f"{published} is grouped by column {group_column!r}, which {source.name} lacks", hint="add that column"
            )
        column_set = fetch_columns(connection, source, source.name)
        group_text = build_group_text_sql(column_set.get_column(group_column, Option.BY))

    key_names = [column.name for column in columns if column.is_in_primary_key]
    key_names = key_names or [column.name for column in columns if not column.is_geometry]
    output_names = [f"source_{name}" if name in RESULT_COLUMNS else name for name in key_names]
    # Aliases prevent a collision between a source column and the search's own columns.
    aliases = [f"key_{ordinal}" for ordinal in range(1, len(key_names) + 1)]
    input_keys = [t"{name:i} AS {alias:i}," for name, alias in zip(key_names, aliases, strict=True)]
    output_keys = [t"new_row.{alias:i} AS {name:i}," for name, alias in zip(output_names, aliases, strict=True)]
    # Each OFFSET 0 prevents subquery pull-up, so the transformation and the search are evaluated once per row.
    query = t"""
    SELECT {join_templates(" ", output_keys):q}
        assignment.cluster_id, assignment.stable_id, assignment.distance, new_row.geom
    FROM (
        SELECT new_row.*, {sql.SQL(search_geom_expression):q} AS search_geom, published_group.group_value
        FROM (
            SELECT {join_templates(" ", input_keys):q}
                {geometry_column:i}::geometry AS geom, ({group_text:q}) COLLATE "default" AS group_text
            FROM {source.identifier:i}
        ) AS new_row
        {sql.SQL(group_join):q}
        OFFSET 0
    ) AS new_row
    LEFT JOIN LATERAL ({sql.SQL(search_query):q} OFFSET 0) AS assignment ON true
    WHERE new_row.search_geom IS NOT NULL
    """
    has_primary_key = any(column.is_in_primary_key for column in columns)
    # The distances reveal the run's points, so both sources count. NULL for either makes the result NULL.
    source_dependencies = t"""
    optics._list_source_dependencies({source.oid}::oid)
        || (optics._get_finished_run((optics._get_publication({published})).run_id)).source_dependencies
    """
    return AssignedRows(
        query,
        output_names,
        has_unique_key=has_primary_key and not _has_children(connection, source),
        source_dependencies=source_dependencies,
    )


def _has_children(connection: Connection, source: Relation) -> bool:
    """Return whether `source` has inheritance children, whose rows its primary key does not constrain."""
    query = t"SELECT FROM pg_inherits WHERE inhparent = {source.oid}::oid"
    return source.relkind == "r" and connection.execute(query).rowcount > 0


def _list_table_columns(connection: Connection, table_oid: int) -> list[_TableColumn]:
    query = t"""
    SELECT attname,
        typname IN ('geometry', 'geography'),
        EXISTS (SELECT FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p' AND attnum = ANY (conkey))
    FROM pg_attribute
    JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = {table_oid}::oid AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
    """
    return [_TableColumn(*row) for row in connection.execute(query)]


def _select_geometry_column(columns: Sequence[_TableColumn], source: Relation, geom: str | None) -> str:
    names = [column.name for column in columns if column.is_geometry and geom in (None, column.name)]
    if len(names) == 1:
        return names[0]
    if names:
        problem = f"several geometry columns ({', '.join(map(repr, names))})"
    else:
        problem = "no geometry column" if geom is None else f"no geometry column {geom!r}"
    raise InputError(f"{source.name} has {problem}", hint=t"name one with {Option.GEOM}")


def _count_assigned_rows(connection: Connection, table: sql.Identifier, source: Relation) -> AssignResult:
    query = t"""
    SELECT {table.as_string(connection):l}::regclass::text,
        count(cluster_id),
        count(*) - count(cluster_id),
        (SELECT count(*) FROM {source.identifier:i}) - count(*)
    FROM ONLY {table:i}
    """
    [(table_name, n_assigned, n_noise, n_skipped)] = connection.execute(query)
    return AssignResult(table=table_name, n_assigned=n_assigned, n_noise=n_noise, n_skipped=n_skipped)
