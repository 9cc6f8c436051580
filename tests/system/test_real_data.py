"""Cuts of real orderings against ST_ClusterDBSCAN."""

import pytest

pytestmark = pytest.mark.slow

# Border points may go to either of two clusters, so only noise and the partition of core points are compared.
_DIFFERENCE_QUERY = """
WITH labels AS (
    SELECT cluster_id AS actual, expected, is_core
    FROM optics.dbscan(%(run)s, %(cut)s)
    FULL JOIN (SELECT id, ST_ClusterDBSCAN(geom, %(cut)s, %(min_pts)s) OVER () AS expected FROM {}) AS baseline
        ON id = point_id
),
label_pairs AS (SELECT DISTINCT actual, expected FROM labels WHERE is_core)
SELECT (SELECT count(*) FROM labels WHERE (actual IS NULL) <> (expected IS NULL) OR is_core IS NULL),
    count(*) - count(DISTINCT actual), count(*) - count(DISTINCT expected), count(*) > 1
FROM label_pairs
"""


@pytest.mark.parametrize(
    ("file", "srid", "min_pts", "cuts", "options"),
    [
        ("lancashire_asb.csv.gz", 27700, 10, (60, 150, 300), {"tiles": 6}),
        ("vancouver_trees.csv.gz", 32610, 5, (8, 15, 30), {}),
        ("helsinki_buildings.geojson", 3067, 4, (2, 8, 15), {}),
        ("helsinki_streets.geojson", 3067, 14, (1, 4, 8), {}),
    ],
)
def test_cuts_match_st_clusterdbscan(db, connection, real_data, file, srid, min_pts, cuts, options):
    table = file.split(".")[0]
    db.load(real_data / file, table)
    assert db.run(table, cuts[-1], min_pts, **options).verify(200)["checked"] == 200
    connection.execute(f"ALTER TABLE {table} ALTER geom TYPE geometry USING ST_Transform(geom, {srid})")
    run = db.run(table, cuts[-1], min_pts, **options)
    for cut in cuts:
        values = {"run": run.id, "cut": float(cut), "min_pts": min_pts}
        assert connection.execute(_DIFFERENCE_QUERY.format(table), values).fetchone() == (0, 0, 0, True)


def test_verify_passes_on_earthquakes_at_infinite_eps(db, real_data):
    db.load(real_data / "earthquakes_m55.csv.gz", "quakes")
    assert db.run("quakes", min_pts=10).verify(500) == {"checked": 500, "n_points": 23_412}
