"""Measuring the work of the executor, in rows, which does not depend on the machine's load."""

import json
from contextlib import contextmanager

import psycopg

from pgoptics import Choice
from pgoptics.exporting.queries import prepare_extraction_queries
from pgoptics.extraction.resolution import resolve_choice
from pgoptics.progress import Reporter

MISESTIMATED_ROW_COUNT = 30_000
# The planner expects 0.5% of the rows to pass each filter, and so one row in all. The rows form 300 clusters.
MISESTIMATED_VIEW = f"""
CREATE TABLE osm AS
SELECT id, '{{"a": "x", "b": "y"}}'::jsonb AS tags, ST_Point(id / 100 * 1000 + mod(id, 10), mod(id, 97), 27700) AS geom
FROM generate_series(0, {MISESTIMATED_ROW_COUNT - 1}) AS id;
ANALYZE osm;
CREATE VIEW misestimated AS SELECT 'n' || id AS ref, geom FROM osm WHERE tags->>'a' = 'x' AND tags->>'b' = 'y'
"""

_AUTO_EXPLAIN_SETUP = """
LOAD 'auto_explain';
SET auto_explain.log_min_duration = '5ms';
SET auto_explain.log_analyze = on;
SET auto_explain.log_timing = off;
SET auto_explain.log_nested_statements = on;
SET auto_explain.log_format = json;
SET auto_explain.log_level = info
"""


def list_plan_nodes(plan):
    return [plan, *(node for child in plan.get("Plans", ()) for node in list_plan_nodes(child))]


@contextmanager
def _record_row_counts(dsn):
    """Yield a superuser's connection, and a list that receives the rows that each plan node examined."""
    row_counts = []

    def record_plan(diagnostic):
        _, separator, explanation = diagnostic.message_primary.partition("plan:")
        for node in list_plan_nodes(json.loads(explanation)["Plan"]) if separator else ():
            removed_count = sum(value for name, value in node.items() if name.startswith("Rows Removed"))
            row_counts.append((node["Actual Rows"] + removed_count) * node["Actual Loops"])

    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(_AUTO_EXPLAIN_SETUP)
        connection.add_notice_handler(record_plan)
        yield connection, row_counts


def assert_linear_publishing_and_export(dsn, run):
    """Assert that no plan node examines more than three rows per point, in two publications and an export."""
    with _record_row_counts(dsn) as (connection, row_counts):
        for cut in (50, 5):
            connection.execute(t"SELECT optics.publish({run.id}, 'linear', cut => {cut})")
        with connection.transaction():
            extraction = resolve_choice(connection, run.record, Choice(cut=50), Reporter())
            queries, _ = prepare_extraction_queries(connection, extraction)
            assert connection.execute(queries.labels).rowcount == run.record.n_points
            assert connection.execute(queries.clusters).rowcount == 300
    assert run.record.n_points <= max(row_counts) <= 3 * run.record.n_points
