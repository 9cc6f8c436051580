"""The queries for the rows of a label file and of a cluster file."""

from string.templatelib import Template
from typing import NamedTuple

from psycopg import sql

from pgoptics.db.connection import Connection
from pgoptics.db.session_settings import apply_settings, override_settings
from pgoptics.exporting.described_query import fetch_result_columns
from pgoptics.extraction.labels import count_labels
from pgoptics.extraction.methods import Extraction
from pgoptics.model.results import ExtractionCounts, PublishResult
from pgoptics.model.templates import join_templates

_POINT_CURSOR = "pgoptics_points"
# A cluster file has one geometry column and no arrays.
_FLATTENED_CLUSTER_COLUMNS = frozendict(
    centre=t"ST_X(centre) AS centre_x, ST_Y(centre) AS centre_y",
    previous_ids=t"array_to_string(previous_ids, ' ') AS previous_ids",
)


class ExportQueries(NamedTuple):
    """One row per point, and one row per cluster. Both are valid only in the transaction that built them."""

    labels: Template
    clusters: Template


def build_publication_queries(connection: Connection, publication: PublishResult) -> ExportQueries:
    """Build queries on the tables that were just published, which include the stable ids."""
    label_query = t"SELECT * FROM {sql.SQL(publication['labels_table']):q}"
    cluster_query = t"SELECT * FROM {sql.SQL(publication['clusters_table']):q}"
    return ExportQueries(label_query, _flatten_cluster_query(connection, cluster_query))


def prepare_extraction_queries(
    connection: Connection, extraction: Extraction
) -> tuple[ExportQueries, ExtractionCounts]:
    """Compute and count the rows that publishing would write, without any write privilege."""
    apply_settings(connection, {"work_mem": "64MB"})  # as in optics.publish
    parameters = extraction.parameters
    builder_query = t"""
    SELECT
        optics._build_point_query(run, {parameters["cut"]}, {parameters["xi"]}, {parameters["min_cluster_size"]}),
        optics._build_cluster_query(run),
        (SELECT string_agg(alias || ' AS ' || quote_ident(output_name), ', ') FROM optics._list_key_columns(run.id)),
        optics._has_geometry(run)
    FROM optics._get_finished_run({extraction.run_id}) AS run
    """
    [(point_sql, cluster_sql, key_columns, has_geometry)] = connection.execute(builder_query)
    points = _materialize_points(connection, t"{sql.SQL(point_sql):q}")
    counts = count_labels(connection, points)
    value_columns = t"cluster_id, is_core, geom" if has_geometry else t"cluster_id, is_core"
    label_query = t"SELECT {sql.SQL(key_columns):q}, {value_columns:q} FROM {points:q}"
    cluster_query = t"WITH points AS (SELECT * FROM {points:q}) SELECT * FROM ({sql.SQL(cluster_sql):q}) AS clusters"
    return ExportQueries(label_query, _flatten_cluster_query(connection, cluster_query)), counts


def _materialize_points(connection: Connection, query: Template) -> Template:
    """Return a FROM item for the rows of `query`, which a scroll cursor evaluates once for the counts and all files."""
    columns = fetch_result_columns(connection, query)
    type_oids = [column.type_code for column in columns]
    types = connection.execute(t"SELECT format_type(unnest({type_oids}::oid[]), -1)")
    definitions = [
        t"{column.name:i} {sql.SQL(type_name):q}" for column, (type_name,) in zip(columns, types, strict=True)
    ]
    with override_settings(connection, {"cursor_tuple_fraction": "1"}):
        connection.execute(t"DECLARE {_POINT_CURSOR:i} SCROLL CURSOR FOR {query:q}")
    return t"optics._fetch_cursor_rows({_POINT_CURSOR:l}) AS cursor_rows ({join_templates(', ', definitions):q})"


def _flatten_cluster_query(connection: Connection, query: Template) -> Template:
    names = [column.name for column in fetch_result_columns(connection, query)]
    expressions = join_templates(", ", (_FLATTENED_CLUSTER_COLUMNS.get(name, t"{name:i}") for name in names))
    return t"SELECT {expressions:q} FROM ({query:q}) AS clusters ORDER BY cluster_id"
