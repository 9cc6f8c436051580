"""The cluster hierarchies of ξ extraction and HDBSCAN."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from string.templatelib import Template
from typing import cast

from psycopg import sql
from psycopg.rows import dict_row

from pgoptics.db.connection import Connection
from pgoptics.errors import InputError
from pgoptics.extraction.methods import DbscanCut, Extraction, HdbscanExtraction, XiExtraction
from pgoptics.messages import Option
from pgoptics.model.results import TreeNode
from pgoptics.model.run_record import RunRecord


@dataclass(frozen=True)
class HdbscanRelations:
    """The parts of a statement that reads both labels and clusters but builds the condensed tree only once."""

    with_clause: Template
    """The WITH clause that the statement must start with."""
    labels: Template
    """A parenthesised subquery for (position, cluster_id), one row per point."""
    clusters: Template
    """A parenthesised subquery for (cluster_id, is_selected, first_position, birth_level, size, depth)."""


def require_hierarchy(extraction: Extraction) -> XiExtraction | HdbscanExtraction:
    """Return `extraction`, or raise `InputError` if its clusters are flat."""
    if isinstance(extraction, DbscanCut):
        raise InputError("a DBSCAN cut has no nested clusters", hint=t"choose {Option.XI} or {Option.HDBSCAN}")
    return extraction


def fetch_tree(connection: Connection, record: RunRecord, extraction: Extraction) -> list[TreeNode]:
    """Return the clusters in depth-first order, with their `group_value` if the run has groups."""
    tree_call = require_hierarchy(extraction).build_tree_call()
    rows = connection.cursor(row_factory=dict_row).execute(t"SELECT * FROM {tree_call:q}").fetchall()
    nodes = cast(list[TreeNode], rows)
    if record.group_column:
        query = t"SELECT group_id, value FROM optics.run_group WHERE run_id = {record.id}"
        group_values: dict[int, str | None] = dict(connection.execute(query).fetchall())
        for node in nodes:
            node["group_value"] = group_values[node["group_id"]]
    return sort_depth_first(nodes)


def sort_depth_first(nodes: Sequence[TreeNode]) -> list[TreeNode]:
    """Return a forest in preorder, keeping the order of siblings. Its depth can exceed the recursion limit."""
    reversed_children: defaultdict[int | None, list[TreeNode]] = defaultdict(list)
    for node in reversed(nodes):
        reversed_children[node["parent_id"]].append(node)
    preorder = []
    stack = reversed_children.pop(None, [])
    while stack:
        node = stack.pop()
        preorder.append(node)
        stack.extend(reversed_children.pop(node["cluster_id"], ()))
    return preorder


def fetch_hdbscan_relations(connection: Connection, extraction: HdbscanExtraction) -> HdbscanRelations:
    """Return relations for HDBSCAN's labels and clusters. The two public functions would each build the tree."""
    query = t"""
        SELECT with_clause, label_query, cluster_query
        FROM optics._build_hdbscan_relations({extraction.run_id}, {extraction.min_cluster_size})
    """
    [(with_clause, label_query, cluster_query)] = connection.execute(query)
    return HdbscanRelations(
        with_clause=t"{sql.SQL(with_clause):q}",
        labels=t"({sql.SQL(label_query):q})",
        clusters=t"({sql.SQL(cluster_query):q})",
    )
