"""Verification detects a corrupted ordering and a changed source."""

import numpy as np
import pytest

from pgoptics import InputError, PgopticsError
from support.tables import create_point_table


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("core_distance = core_distance * 1.001", "core distance"),
        ("core_distance = core_distance * 0.999", "core distance"),
        ("core_distance = 'Infinity'", "core distance"),
        ("reachability = reachability * 1.001", "reachability"),
        ("reachability = reachability * 0.999", "reachability"),
        ("predecessor = position + 1", "reachability"),
        ("border_distance = border_distance * 0.999", "border distance"),
        ("point_id = -1", "no row in the source"),
        ("position = 100", "positions are not"),
    ],
)
def test_verify_detects_one_corrupted_value(db, connection, assignment, message):
    run = db.run(create_point_table(connection, np.random.default_rng(0).uniform(0, 10, (100, 2))), 3, 4)
    connection.execute(f"UPDATE optics.ordering SET {assignment} WHERE run_id = %s AND position = 1", [run.id])
    with pytest.raises(PgopticsError, match=f"disagrees with PostGIS.*({message}|more)"):
        run.verify()


def test_verify_detects_point_processed_out_of_order(db, connection):
    run = db.run(create_point_table(connection, [0, 1, -3]), 3, 2)
    # Swaps positions 1 and 2 in two steps, because the primary key is checked per row.
    connection.execute(t"UPDATE optics.ordering SET position = -position, border_position = 0 WHERE run_id = {run.id}")
    connection.execute(t"UPDATE optics.ordering SET position = 3 + position WHERE run_id = {run.id} AND position < 0")
    with pytest.raises(PgopticsError, match="higher reachability was processed first"):
        run.verify()


def test_verify_detects_changed_row_count(db, connection):
    table = create_point_table(connection, [0, 1, 2])
    run = db.run(table, 3, 2)
    connection.execute(f"DELETE FROM {table} WHERE id = 1")
    with pytest.raises(PgopticsError, match="source now has 2"):
        run.verify()


@pytest.mark.parametrize(
    "time",
    [
        "float8 GENERATED ALWAYS AS (x)",
        "timestamptz GENERATED ALWAYS AS (to_timestamp(x))",
        "interval GENERATED ALWAYS AS (make_interval(secs => x))",
    ],
)
@pytest.mark.parametrize("assignment", ["geom = ST_Force3D(geom)", "geom = NULL", "time_at = now(), time_value = 9"])
def test_verify_detects_wrong_geometry_or_time(db, connection, time, assignment):
    table = create_point_table(connection, [0.1, 1.2, 2.3])
    connection.execute(f"ALTER TABLE {table} ADD at {time} STORED")
    run = db.run(table, 5, 2, time="at", time_scale="1s=1")
    run.verify()
    connection.execute(f"UPDATE optics.ordering SET {assignment} WHERE run_id = {run.id} AND position = 1")
    with pytest.raises(PgopticsError, match="at position 1 the stored geometry or time differs"):
        run.verify()


def test_verify_limits_checks_per_site(db, connection):
    run = db.run(create_point_table(connection, np.zeros(20_000)))
    assert run.verify() == {"checked": 12, "n_points": 20_000}


def test_verify_rejects_empty_sample(db, connection):
    with pytest.raises(InputError, match="sample must be at least 1, got 0"):
        db.run(create_point_table(connection, [0, 1, 2]), 3, 2).verify(0)
