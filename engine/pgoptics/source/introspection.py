"""Opening a source: resolving its columns, locking it, and exporting the snapshot that it is read under."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from pgoptics.db.catalog import Relation, find_relation
from pgoptics.db.columns import NUMBER_TYPES, TIME_TYPES, ColumnSet, fetch_columns
from pgoptics.db.connection import Connection, Server
from pgoptics.errors import DatabaseError, InputError
from pgoptics.messages import Option
from pgoptics.model.geometry import GeometryProfile
from pgoptics.model.options import RunOptions
from pgoptics.model.run_record import RunRecord
from pgoptics.model.serialization import decode_run_options
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.coordinates.base import CoordinateSource
from pgoptics.source.coordinates.geometry import GeometryCoordinates
from pgoptics.source.coordinates.numeric_columns import MAX_COLUMN_COUNT, NumericCoordinates
from pgoptics.source.profiling import compute_standard_deviations, inspect_geometry
from pgoptics.source.query import Source
from pgoptics.source.snapshot import SnapshotConnectionPool, export_snapshot
from pgoptics.source.time_axis import TimeAxis
from pgoptics.source.value_equality import fetch_group_equality
from pgoptics.source.where_clause import prepare_where_clause

_SERIALIZATION_FAILURE = "40001"  # the SQLSTATE of an error that a retry can resolve

_SELECT_LOCKED_OIDS = """
SELECT array_agg(relation)
FROM pg_locks
WHERE pid = pg_backend_pid() AND locktype = 'relation'
"""


class _Partitions(NamedTuple):
    """The partitions that a source reads.

    ATTACH PARTITION ignores both readers' locks and snapshots. A query can exclude a new partition of the source itself
    by `tableoid`, but not if the role may select only some columns, nor one of a table that it reads through a view or
    a subquery.
    """

    own_oids: tuple[int, ...]
    """The source's oid and those of its descendants, or nothing unless its queries filter by `tableoid`."""
    indirect_oids: set[int]
    """The other partitions that it reads."""


@contextmanager
def open_source(
    server: Server, options: RunOptions, pool: ThreadPool, feature_scales: Sequence[float] | None = None
) -> Iterator[tuple[Source, SnapshotConnectionPool]]:
    """Lock the table of `options`, and yield its description with connections that share one snapshot.

    The lock is taken before the snapshot, which does not protect against TRUNCATE. Leaving the block without an error
    proves that the lock was held throughout. `feature_scales` replaces the measured standard deviations.
    """
    with server.open_transaction("snapshot", pool.cancellation) as lock_connection:
        lock_connection.execute("SET TRANSACTION READ ONLY")
        # On a pool thread, so that the caller's thread keeps polling while the lock is awaited.
        [source] = pool.map_tasks(lambda connection: _resolve_source(connection, options), [lock_connection])
        snapshot = export_snapshot(lock_connection, t"SELECT {source.build_from_sql():q} LIMIT 0")
        with SnapshotConnectionPool(server, snapshot, pool) as connections:
            [(locked_oids,)] = lock_connection.execute(_SELECT_LOCKED_OIDS)
            relation = source.relation
            partitions = connections.run_task(lambda connection: _fetch_partitions(connection, relation, locked_oids))
            source = replace(source, partition_oids=partitions.own_oids)
            source = connections.run_task(
                lambda connection: _complete_source(connection, source, options, feature_scales)
            )
            yield source, connections
        if _fetch_partitions(lock_connection, relation, locked_oids).indirect_oids - partitions.indirect_oids:
            raise DatabaseError(
                f"a partition was attached to a table that {options.table!r} reads, during the run",
                _SERIALIZATION_FAILURE,
                hint="run again",
            )


@contextmanager
def reopen_source(
    server: Server, record: RunRecord, pool: ThreadPool
) -> Iterator[tuple[Source, SnapshotConnectionPool]]:
    """Open the source of a finished run, with its current rows.

    A filter is SQL that runs with the caller's privileges, so only the role that submitted it may run it again.
    """
    require_local_source(record)
    with server.open_connection("source", pool.cancellation) as connection:
        [(role, table)] = connection.execute(
            t"SELECT session_user::text, format('%I.%I', {record.source_schema}::text, {record.source_table}::text)"
        )
    if record.where_sql and role != record.submitted_by:
        raise InputError(
            f"run {record.id} has a filter written by the role {record.submitted_by}", hint="connect as that role"
        )
    resolved = {"table": table, "key": record.key_columns, "geom": record.geom_column, "where": record.where_sql}
    options = decode_run_options({**record.options, **resolved})
    with open_source(server, options, pool, record.feature_scales) as opened_source:
        yield opened_source


def require_local_source(record: RunRecord) -> None:
    """Raise `InputError` if the run's source is not in the database that stores the run."""
    if record.source_is_remote:
        raise InputError(
            f"run {record.id} read its source in another database", hint="use a replica or a foreign table"
        )


def is_same_database(server: Server, other_server: Server) -> bool:
    """Return whether both address one database. A physical replica counts as its primary."""
    query = "SELECT system_identifier, current_database() FROM pg_control_system()"
    with (
        server.open_transaction("source", read_only=True) as connection,
        other_server.open_transaction("source", read_only=True) as other_connection,
    ):
        return connection.execute(query).fetchone() == other_connection.execute(query).fetchone()


def _resolve_source(connection: Connection, options: RunOptions) -> Source:
    """Lock the table, and look up the columns that `options` names."""
    relation = find_relation(connection, options.table)
    connection.execute(t"SELECT FROM {relation.identifier:i} LIMIT 0")  # unlike LOCK, this works on every relkind
    columns = fetch_columns(connection, relation, options.table)
    source = Source(relation, columns.get_key_columns(options.key), _resolve_coordinates(columns, options))
    if options.time:
        time_column = columns.get_column(
            options.time, Option.TIME, type_names=(*TIME_TYPES, *NUMBER_TYPES), type_description="a time or a number"
        )
        source = replace(source, time=TimeAxis(time_column))
    if options.weight:
        weight_column = columns.get_column(
            options.weight, Option.WEIGHT, type_names=NUMBER_TYPES, type_description="a number"
        )
        source = replace(source, weight_column=weight_column)
    if options.by:
        source = replace(source, group_column=columns.get_column(options.by, Option.BY))
    if options.where:
        source = replace(source, where_sql=prepare_where_clause(connection, relation, options.where))
    return source


def _resolve_coordinates(columns: ColumnSet, options: RunOptions) -> CoordinateSource:
    if not options.columns:
        column = columns.get_geometry_column(options.geom)
        profile = GeometryProfile(is_geography=column.type_name == "geography")
        return GeometryCoordinates(column, profile, use_z=options.z)
    if len(options.columns) > MAX_COLUMN_COUNT:
        raise InputError(
            t"{Option.COLUMNS} must name at most {MAX_COLUMN_COUNT:,} columns, got {len(options.columns):,}",
            hint="reduce the number of dimensions first",
        )
    numeric_columns = (
        columns.get_column(name, Option.COLUMNS, type_names=NUMBER_TYPES, type_description="numbers")
        for name in options.columns
    )
    return NumericCoordinates(tuple(numeric_columns))


def _complete_source(
    connection: Connection, source: Source, options: RunOptions, feature_scales: Sequence[float] | None
) -> Source:
    """Add the properties that depend on the rows: equal groups, the geometry profile and the scales."""
    if source.group_column is not None:
        source = replace(source, group_equality=fetch_group_equality(connection, source, source.group_column))
    if source.geometry is not None:
        source = replace(source, coordinates=inspect_geometry(connection, source, source.geometry))
    if source.time is not None and options.time_scale is not None:
        metres_per_unit = source.coordinates.coordinate_system.metres_per_unit
        source = replace(source, time=source.time.parse_scale(options.time_scale, metres_per_unit))
    if options.standardize:
        scales = tuple(feature_scales or compute_standard_deviations(connection, source))
        source = replace(source, coordinates=NumericCoordinates(source.coordinates.columns, scales))
    return source


def _fetch_partitions(connection: Connection, relation: Relation, locked_oids: list[int]) -> _Partitions:
    query = t"""
    WITH RECURSIVE partition_tree AS (
        SELECT attrelid AS relation_oid
        FROM pg_attribute
        WHERE attrelid = {relation.oid}::oid
            AND attname = 'tableoid'
            AND has_column_privilege(attrelid, attnum, 'SELECT')
        UNION
        SELECT inhrelid
        FROM pg_inherits
        JOIN partition_tree ON inhparent = relation_oid
    )
    SELECT ARRAY(TABLE partition_tree), ARRAY(
        SELECT inhrelid
        FROM pg_inherits
        JOIN pg_class ON oid = inhparent
        WHERE inhparent = ANY({locked_oids}::oid[]) AND relkind IN ('r', 'p') AND inhrelid NOT IN (TABLE partition_tree)
    )
    """
    [(own_oids, indirect_oids)] = connection.execute(query)
    has_partitions = len(own_oids) > 1 or relation.relkind == "p"
    return _Partitions(tuple(own_oids) if has_partitions else (), set(indirect_oids))
