"""Orderings, labels and trees as DataFrames. Every function reads in the caller's transaction."""

from collections.abc import Iterable, Iterator, Sequence
from string.templatelib import Template
from typing import Any

from psycopg import sql
lazy from pandas import DataFrame, Index, MultiIndex, Series, concat

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import TEXT_OUTPUT_SETTINGS, apply_settings
from pgoptics.errors import InputError
from pgoptics.extraction.methods import Extraction
from pgoptics.extraction.trees import require_hierarchy
from pgoptics.model.choice import ExtractionMethod
from pgoptics.model.run_record import RunRecord
from pgoptics.model.templates import join_templates
from pgoptics.runtime.optional_dependencies import import_optional_dependency

DEFAULT_BATCH_ROWS = 100_000

_ORDERING_COLUMNS = ("reachability", "core_distance", "predecessor", "border_position", "border_distance", "weight")
_LABEL_COLUMNS = frozendict(
    {
        ExtractionMethod.DBSCAN: ("cluster_id", "is_core"),
        ExtractionMethod.XI: ("cluster_id",),
        ExtractionMethod.HDBSCAN: ("cluster_id", "membership", "outlier_score"),
    }
)
# Declared and not inferred, so that a batch's dtypes do not depend on whether it contains a NULL.
_DEFAULT_DTYPE = "float64"
_DTYPES = frozendict(
    dict.fromkeys(["position", "weight", "size", "depth", "first_position", "last_position", "group_id"], "int64")
    | dict.fromkeys(["cluster_id", "parent_id", "predecessor", "border_position"], "Int64")
    | dict.fromkeys(["is_core", "is_leaf", "selected"], "bool")
)
# psycopg parses intervals only in this style.
_FRAME_SETTINGS = TEXT_OUTPUT_SETTINGS | {"IntervalStyle": "postgres"}


def iterate_ordering_frames(connection: Connection, record: RunRecord, batch_rows: int) -> Iterator[DataFrame]:
    """Yield the ordering in frames of up to `batch_rows` rows, indexed by the source's key."""
    relation = t"(SELECT * FROM optics.ordering WHERE run_id = {record.id:l})"
    yield from _iterate_point_frames(connection, record.id, relation, _ORDERING_COLUMNS, batch_rows)


def iterate_label_frames(
    connection: Connection, extraction: Extraction, batch_rows: int, **extra_arguments: object
) -> Iterator[DataFrame]:
    """Yield the labels in frames of up to `batch_rows` rows. `extra_arguments` go to the method's SQL function."""
    relation = extraction.build_label_call(**extra_arguments)
    column_names = _LABEL_COLUMNS[extraction.method]
    yield from _iterate_point_frames(connection, extraction.run_id, relation, column_names, batch_rows)


def fetch_tree_frame(connection: Connection, extraction: Extraction, **extra_arguments: object) -> DataFrame:
    """Return the nested clusters, indexed by `cluster_id`. `extra_arguments` go to the method's SQL function."""
    tree_call = require_hierarchy(extraction).build_tree_call(**extra_arguments)
    query = t"SELECT * FROM {tree_call:q} ORDER BY cluster_id"
    return concatenate_frames(_iterate_frames(connection, query, ["cluster_id"], DEFAULT_BATCH_ROWS))


def concatenate_frames(frames: Iterable[DataFrame]) -> DataFrame:
    """Concatenate the batches of one query."""
    import_optional_dependency("pandas", "frames")
    return concat(frames)


def _iterate_point_frames(
    connection: Connection, run_id: int, relation: Template, column_names: Sequence[str], batch_rows: int
) -> Iterator[DataFrame]:
    """Read `position` and `column_names` from `relation` in cluster order, indexed by the typed key."""
    keys = connection.execute(t"SELECT source_name, expression FROM optics._list_key_columns({run_id})").fetchall()
    key_expressions = [t"{sql.SQL(expression):q}" for _, expression in keys]
    value_expressions = [t"points.{name:i}" for name in ("position", *column_names)]
    query = t"""
    SELECT {join_templates(", ", key_expressions + value_expressions):q}
    FROM {relation:q} AS points
    ORDER BY points.position
    """
    return _iterate_frames(connection, query, [name for name, _ in keys], batch_rows)


def _iterate_frames(
    connection: Connection, query: Template, index_names: Sequence[str], batch_rows: int
) -> Iterator[DataFrame]:
    """Yield at least one frame. The query's leading columns become the index levels `index_names`."""
    import_optional_dependency("pandas", "frames")
    if batch_rows < 1:
        raise InputError(f"rows must be at least 1, got {batch_rows}")
    apply_settings(connection, _FRAME_SETTINGS)
    with connection.cursor("pgoptics_frames") as cursor:
        cursor.execute(query)
        value_names = [column.name for column in cursor.description or []][len(index_names) :]
        rows = cursor.fetchmany(batch_rows)
        yield _build_frame(rows, index_names, value_names)
        while rows := cursor.fetchmany(batch_rows):
            yield _build_frame(rows, index_names, value_names)


def _build_frame(rows: Sequence[tuple[Any, ...]], index_names: Sequence[str], value_names: Sequence[str]) -> DataFrame:
    level_count = len(index_names)
    columns = [[row[index] for row in rows] for index in range(level_count + len(value_names))]
    named_values = zip(value_names, columns[level_count:], strict=True)
    frame = DataFrame({name: Series(values, dtype=_DTYPES.get(name, _DEFAULT_DTYPE)) for name, values in named_values})
    if level_count == 1:
        frame.index = Index(columns[0], name=index_names[0])
    else:
        frame.index = MultiIndex.from_arrays(columns[:level_count], names=index_names)
    return frame
