"""The text of keys and groups, as a run's connections compute it."""

import pytest
from psycopg import sql

from pgoptics.db.columns import fetch_columns
from pgoptics.model.options import RunOptions
from pgoptics.model.templates import join_templates
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.source.introspection import open_source
from pgoptics.source.key_encoding import build_encoded_group_sql, build_key_text_sql, decode_group_text

TEXTS = ["plain", "", 'comma, "quote" (parenthesis) \\', " é "]
CASTABLE_VALUES = {
    "int2": ["-1"],
    "int4": ["7"],
    "int8": ["9223372036854775807"],
    "float4": ["0.1", "-0", "1e-30", "NaN"],
    "float8": ["0.30000000000000004", "1e300", "-Infinity"],
    "numeric": ["1.500", "-1e-20", "NaN"],
    "text": TEXTS,
    "varchar": TEXTS,
    "char(40)": TEXTS,
    "name": TEXTS,
    "citext": TEXTS,
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "bool": ["true", "false"],
    "bytea": ["\\x00ff41", ""],
    "date": ["2026-02-01", "0044-03-15 BC", "infinity"],
    "timestamp": ["2026-02-01 03:04:05.000006", "0044-03-15 12:00 BC", "-infinity"],
    "timestamptz": ["2026-02-01 03:04:05.5+02", "1800-01-01 00:00Z", "0044-03-15 12:00Z BC", "infinity", "-infinity"],
}
OTHER_VALUES = {"interval": ["1 year -2 days 03:00"], "timetz": ["03:04+05"], "timestamptz[]": ["{2026-02-01Z}"]}


@pytest.fixture
def evaluate_on_values(db, connection, monkeypatch):
    """Evaluate expressions, built from the columns (id, value), on a run's connection under unusual role settings."""
    connection.execute("CREATE EXTENSION IF NOT EXISTS citext")
    monkeypatch.setenv("PGTZ", "Asia/Kathmandu")
    monkeypatch.setenv("PGDATESTYLE", "German")
    monkeypatch.setenv("PGOPTIONS", "-c extra_float_digits=-3 -c bytea_output=escape -c IntervalStyle=iso_8601")

    def evaluate_expressions(type_name, values, build_expressions):
        connection.execute(t"""
        DROP TABLE IF EXISTS typed_values;
        CREATE TABLE typed_values AS
        SELECT id, value::{sql.SQL(type_name):q} AS value
        FROM unnest({values:l}::text[]) WITH ORDINALITY AS texts (value, id)
        """)
        options = RunOptions("typed_values", key="id", columns="id")
        with (
            open_source(db.server, options, ThreadPool()) as (source, connections),
            connections.borrow_connection() as pooled_connection,
        ):
            columns = fetch_columns(pooled_connection, source.relation, "typed_values").columns
            expressions = build_expressions(*columns)
            query = t"SELECT {join_templates(', ', expressions):q} FROM typed_values ORDER BY id"
            return pooled_connection.execute(query).fetchall()

    return evaluate_expressions


@pytest.mark.parametrize(("type_name", "values"), (CASTABLE_VALUES | OTHER_VALUES).items())
def test_key_text_sql_equals_key_text_function(evaluate_on_values, type_name, values):
    def build_expressions(id_column, value_column):
        single_key, composite_key = build_key_text_sql([value_column]), build_key_text_sql([id_column, value_column])
        assert ("key_text" not in sql.as_string(composite_key)) == (type_name in CASTABLE_VALUES)
        return [single_key, composite_key, t"optics.key_text(value)", t"optics.key_text(ROW(id, value))"]

    rows = evaluate_on_values(type_name, values, build_expressions)
    assert len(rows) == len(values)
    assert [row[:2] for row in rows] == [row[2:] for row in rows]


@pytest.mark.parametrize(
    ("type_name", "values", "expected"),
    [
        ("numeric", ["1.50", "1.5", None], ["1.5", "1.5", None]),
        ("float4", ["0", "-0"], ["0", "0"]),
        ("float8", ["0", "-0"], ["0", "0"]),
        ("citext", ["Ab", "aB"], ["ab", "ab"]),
        ("text", ["z", "aa", "", None], ["z", "aa", "", None]),
    ],
)
def test_group_text_is_canonical_and_null_sorts_last(evaluate_on_values, type_name, values, expected):
    texts = [
        text for (text,) in evaluate_on_values(type_name, values, lambda _, column: [build_encoded_group_sql(column)])
    ]
    assert list(map(decode_group_text, texts)) == expected
    assert None not in values or decode_group_text(max(texts)) is None
