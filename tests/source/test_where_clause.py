"""The user's filter: its clock is constant, and no alias of the surrounding query captures its names."""

import pytest

from pgoptics.source.where_clause import replace_clock_functions
from support.tables import create_point_table, create_skewed_table

TIMESTAMP = "2026-01-02T03:04:05+00:00"


@pytest.mark.parametrize(
    ("function", "type_name"),
    [
        ("now()", "timestamptz"),
        ("pg_catalog.clock_timestamp( )", "timestamptz"),
        ("CURRENT_DATE", "date"),
        ("current_time", "timetz"),
        ("LOCALTIMESTAMP(3)", "timestamp(3)"),
    ],
)
def test_clock_function_becomes_constant(function, type_name):
    assert replace_clock_functions(f"at < {function}", TIMESTAMP) == f"at < ('{TIMESTAMP}'::timestamptz::{type_name})"


@pytest.mark.parametrize(
    "where",
    [
        "note = 'now()'",
        r"note = E'\'now()'",
        '"current_date" > 1',
        "$a$now()$a$ <> ''",
        "true -- now()",
        "my.now() > at",
    ],
)
def test_quoted_or_qualified_clock_name_is_unchanged(where):
    assert replace_clock_functions(where, TIMESTAMP) == where


@pytest.mark.parametrize(
    ("clock", "is_tiled"), [("now()", True), ("CURRENT_TIMESTAMP(6)", True), ("hidden_clock()", False)]
)
def test_filter_on_clock_sees_one_instant(db, connection, clock, is_tiled):
    connection.execute("""
    DROP TABLE IF EXISTS events;
    CREATE OR REPLACE FUNCTION hidden_clock() RETURNS timestamptz STABLE LANGUAGE plpgsql AS 'BEGIN RETURN now(); END'
    """)
    create_skewed_table(connection, "events", 20_000)
    connection.execute("ALTER TABLE events ADD at timestamptz; UPDATE events SET at = now() + id * interval '2 ms'")
    run = db.run("events", 300, where=f"at < {clock} AND 'now()' <> ''" if is_tiled else f"at < {clock}", tiles=8)
    [(row_count, max_key)] = connection.execute(
        t"SELECT count(*), max(point_id) FROM optics.ordering WHERE run_id = {run.id}"
    )
    assert (row_count, run.record.n_tiles > 1) == (max_key, is_tiled)
    if is_tiled:
        assert "'now()'" in run.record.where_sql
        assert run.verify(20)["checked"] == 20


@pytest.mark.parametrize("name", ["candidate", "neighbour", "pairs", "candidates", "bounds", "usable_rows", "weight"])
def test_filter_can_name_tables_like_internal_aliases(db, connection, name):
    connection.execute(f"ALTER TABLE {create_point_table(connection, range(9), w=[1] * 9)} RENAME TO {name}")
    where = f"{name}.id > 0 AND (to_json({name}) ->> 'id')::int <> 3 AND id IN (SELECT id FROM {name} WHERE x < 8)"
    run = db.run(name, 2, 2, where=where, weight="w", method="sql")
    assert run.verify() == {"checked": 6, "n_points": 6}
