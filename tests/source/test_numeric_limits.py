"""Inputs that float64 or int64 cannot represent are rejected, and those just inside the limits are exact."""

import numpy as np
import pytest

import pgoptics
from support.runs import fetch_dbscan_clusters
from support.tables import create_point_table

BLOBS = np.repeat([(0, 0), (1000, 0), (2000, 0)], 100, axis=0) + np.random.default_rng(0).uniform(0, 20, (300, 2))
UNDERFLOW_MESSAGE = "distinct points must be at least 1e-150 apart"


@pytest.mark.parametrize(
    "options", [{}, {"columns": ["x", "y"]}, {"eps": 1e-168, "tiles": 4}, {"eps": 1e-168, "method": "sql"}]
)
def test_run_rejects_underflowing_distances(db, connection, options):
    table = create_point_table(connection, [*BLOBS * 1e-170, (1, 1)])
    with pytest.raises(pgoptics.InputError, match=UNDERFLOW_MESSAGE):
        db.run(table, **options)


def test_run_rejects_underflowing_time_scale(db, connection):
    table = create_point_table(connection, [0, 0, 0], at=[1, 2, 3])
    with pytest.raises(pgoptics.InputError, match=UNDERFLOW_MESSAGE):
        db.run(table, time="at", time_scale="1=1e-170")


def test_estimator_rejects_underflowing_distances():
    with pytest.raises(pgoptics.InputError, match=UNDERFLOW_MESSAGE):
        pgoptics.OPTICS().fit(BLOBS * 1e-170)


def test_small_scale_gives_three_clusters(db, connection):
    run = db.run(create_point_table(connection, BLOBS * 1e-140))
    assert len(fetch_dbscan_clusters(connection, run, 50e-140)) == 3
    assert run.verify(20)["checked"] == 20


def test_tiny_values_on_one_axis_are_accepted(db, connection):
    points = np.repeat(BLOBS * (1, 1e-200), 2, axis=0)
    assert len(fetch_dbscan_clusters(connection, db.run(create_point_table(connection, points)), 50)) == 3


@pytest.mark.parametrize("scale", [1e-20, 1e-170])
def test_verify_rejects_zero_distances_at_small_scale(db, connection, scale):
    table = create_point_table(connection, np.zeros((300, 2)))
    run = db.run(table)
    connection.execute(t"UPDATE {table:i} SET geom = ST_Point(id * {scale}::float8, 0)")
    with pytest.raises(pgoptics.PgopticsError, match="disagrees with PostGIS"):
        run.verify(20)


@pytest.fixture(scope="module")
def heavy_table(connection):
    return create_point_table(connection, np.arange(20_000), weight=[10**15] * 20_000)


@pytest.mark.parametrize("options", [{}, {"tiles": 4}, {"method": "sql"}])
def test_run_rejects_total_weight_beyond_bigint(db, heavy_table, options):
    with pytest.raises(pgoptics.InputError, match=r"'weight' must total at most 9e\+18, got 2e\+19"):
        db.run(heavy_table, 2, weight="weight", **options)


def test_greatest_total_weight_can_be_extracted(db, heavy_table):
    run = db.run(heavy_table, 2, weight="weight", where="id < 9000")
    assert len(run.xi(0.05)) == len(run.hdbscan()) == 9000
    run.publish("heavy_labels", cut=2)
