"""What the server's planner reports about reading a source."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from string.templatelib import Template
from typing import Any

from pgoptics.db.columnar_fetch import SERIAL_PLAN_SETTINGS
from pgoptics.db.columns import Column
from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import apply_settings
from pgoptics.model.templates import join_templates
from pgoptics.source.query import ALL_ROWS, Source

type PlanNode = dict[str, Any]
"""A node of EXPLAIN's JSON output."""

_HEAP_RELKINDS = ("r", "p", "m")
_SEQUENTIAL_NODE_TYPES = frozenset({"Seq Scan", "Append"})
# These nodes can return different rows in each statement, even under one snapshot.
_UNREPEATABLE_NODE_TYPES = frozenset({"Foreign Scan", "Sample Scan", "Limit", "WindowAgg", "Unique"})
_CLOCK_KEYWORD = re.compile(r"\b(?:CURRENT_DATE|CURRENT_TIME|CURRENT_TIMESTAMP|LOCALTIME|LOCALTIMESTAMP)\b")
_CLOCK_LITERAL = re.compile(r"'\s*(?:now|today|yesterday|tomorrow)[\s']", re.IGNORECASE)
_FUNCTION_CALL = re.compile(r'(\w+)\(|\\"([^"]+)\\"\(')  # a bare or a quoted name, in JSON text


@dataclass(frozen=True)
class AccessPath:
    """The size of a source, and the ways in which it can be read."""

    estimated_row_count: int
    text_bytes: int
    """The estimated length of a row's text key and group text together."""
    is_repeatable: bool
    """Whether separate statements under one snapshot return the same rows. If not, one statement must read them all."""
    has_spatial_index: bool
    page_count: int
    """The heap pages of the largest partition, or 0 unless the source is a table that can be scanned by `ctid`."""

    def build_slice_conditions(self, rows_per_slice: int) -> list[Template]:
        """Return conditions that partition a scan into ranges of heap pages."""
        slice_count = min(math.ceil(self.estimated_row_count / rows_per_slice), self.page_count)
        if not self.is_repeatable or slice_count <= 1:
            return [ALL_ROWS]
        starts = [self.page_count * index // slice_count for index in range(slice_count)]
        return [
            *(build_page_condition(start, stop) for start, stop in pairwise(starts)),
            build_page_condition(starts[-1], None),
        ]


def build_page_condition(start: int, stop: int | None) -> Template:
    """Return the condition that a row is in the heap pages from `start` up to `stop`, or to the end if it is None."""
    bounds = []
    if start > 0:
        bounds.append(t"ctid >= {f'({start},0)':l}::tid")
    if stop is not None:
        bounds.append(t"ctid < {f'({stop},0)':l}::tid")
    return join_templates(" AND ", bounds) if bounds else ALL_ROWS


def explain_query(connection: Connection, query: Template) -> PlanNode:
    """Return the root node of the plan for `query`."""
    [(plans,)] = connection.execute(t"EXPLAIN (VERBOSE, FORMAT JSON) {query:q}", binary=True)
    return plans[0]["Plan"]


def iterate_plan_nodes(plan: PlanNode) -> Iterator[PlanNode]:
    """Yield `plan` and all its descendants."""
    yield plan
    for child in plan.get("Plans", ()):
        yield from iterate_plan_nodes(child)


def inspect_access_path(connection: Connection, source: Source) -> AccessPath:
    """Describe how `source` can be read, from the catalog and EXPLAIN alone."""
    optional_columns = (source.time.column if source.time else None, source.weight_column, source.group_column)
    used_columns = [*source.key_columns, *source.coordinates.columns, *filter(None, optional_columns)]
    with connection.transaction(force_rollback=True):  # the rollback restores the planner settings
        apply_settings(connection, SERIAL_PLAN_SETTINGS)
        plan = _explain_projection(connection, source, used_columns)
        text_bytes = _estimate_text_bytes(connection, source)
        has_spatial_index = _has_spatial_index(connection, source)
    node_types = {node["Node Type"] for node in iterate_plan_nodes(plan)}
    is_repeatable = node_types.isdisjoint(_UNREPEATABLE_NODE_TYPES) and _has_stable_expressions(
        connection, source, plan
    )
    is_heap_scan = source.relation.relkind in _HEAP_RELKINDS and node_types <= _SEQUENTIAL_NODE_TYPES
    return AccessPath(
        estimated_row_count=int(plan["Plan Rows"]),
        text_bytes=text_bytes,
        is_repeatable=is_repeatable,
        has_spatial_index=has_spatial_index,
        page_count=_fetch_page_count(connection, source) if is_heap_scan else 0,
    )


def _explain_projection(connection: Connection, source: Source, columns: Sequence[Column]) -> PlanNode:
    select_list = join_templates(", ", (t"{column.name:i}" for column in columns))
    return explain_query(connection, t"SELECT {select_list:q} {source.build_from_sql():q}")


def _estimate_text_bytes(connection: Connection, source: Source) -> int:
    text_columns = [] if source.has_integer_key else list(source.key_columns)
    if source.group_column is not None:
        text_columns.append(source.group_column)
    if not text_columns:
        return 0
    stored_bytes = _explain_projection(connection, source, text_columns)["Plan Width"]
    return 5 * stored_bytes // 2 + 8  # the text of a uuid or a date is up to 2.5 times its stored size


def _has_spatial_index(connection: Connection, source: Source) -> bool:
    """Ask the planner, which accounts for views, partitions, partial indexes and row security."""
    if source.geometry is None:
        return False
    column = source.geometry.column
    origin = t"ST_SetSRID(ST_Point(0, 0), {source.geometry.profile.srid:l})::{column.type_name:i}"
    apply_settings(connection, {"enable_seqscan": "off"})
    plan = explain_query(connection, t"SELECT {source.build_from_sql(t'{column.name:i} && {origin:q}'):q}")
    return any("&&" in node.get("Index Cond", "") for node in iterate_plan_nodes(plan))


def _has_stable_expressions(connection: Connection, source: Source, plan: PlanNode) -> bool:
    """Return whether every expression in `plan` has the same value on each connection of a run."""
    plan_text = json.dumps(plan, ensure_ascii=False)
    if _CLOCK_KEYWORD.search(plan_text) or _CLOCK_LITERAL.search(source.where_sql or ""):
        return False
    function_names = [bare_name or quoted_name for bare_name, quoted_name in _FUNCTION_CALL.findall(plan_text)]
    if not function_names:
        return True
    # Unless they read the clock, built-in stable functions depend only on settings, which all connections share.
    query = t"""
    SELECT
    FROM pg_proc
    WHERE proname = ANY({function_names})
        AND provolatile <> 'i'
        AND (
            provolatile = 'v'
            OR (pronamespace <> 'pg_catalog'::regnamespace AND proname <> 'key_text')
            OR proname IN ('now', 'age', 'statement_timestamp', 'transaction_timestamp')
        )
    """
    return connection.execute(query).rowcount == 0


def _fetch_page_count(connection: Connection, source: Source) -> int:
    """Return 0 if the role may not select `ctid`, which a grant on some columns does not cover."""
    oids = list(source.partition_oids or [source.relation.oid])
    query = t"""
    SELECT coalesce(max(pg_relation_size(relation_oid)), 0) / current_setting('block_size')::int
    FROM unnest({oids}::oid[]) AS relation_oid
    WHERE has_column_privilege({source.relation.oid}::oid, 'ctid', 'SELECT')
    """
    [(page_count,)] = connection.execute(query)
    return page_count
