"""The contents of the database that the released code writes: `python -m upgrade.scenario DSN`.

The release runs this module, so it may use only the interfaces that the release documents. To cover another feature,
add to the constants below. `upgrade.database_state` finds every run, and every table and view in `public`, by itself.
"""

import sys
from contextlib import suppress

import psycopg

import pgoptics

OWNER_ROLE = "optics_owner"
WRITER_ROLE = "nightly"
"""A member of the owner role. Neither is a superuser."""
READER_ROLE = "dashboard"

PARTITIONED_ROW_COUNT = 400_000
"""The smallest ordering that two workers write as two sub-partitions."""

# Six clusters of different densities and 10% noise. A NULL geometry and zero weights make runs skip some rows.
SOURCE_TABLES = t"""
SELECT setseed(0);

CREATE TABLE sources.points AS
SELECT
    id,
    CASE WHEN id <> 7 THEN ST_Point(
        500000 + 2000 * mod(id, 6) + radius * cos(angle), 200000 + radius * sin(angle), 27700
    ) END::geometry(Point, 27700) AS geom,
    mod(id, 5) AS weight,
    (ARRAY['north', 'süd', NULL])[1 + mod(id / 6, 3)] AS category,
    timestamptz '2024-01-01 00:00Z' + random() * interval '1 hour' AS seen_at,
    radius,
    angle
FROM (
    SELECT id, random() * CASE WHEN mod(id, 10) = 0 THEN 3000 ELSE 100 + 40 * mod(id, 6) END, 2 * pi() * random()
    FROM generate_series(1, 900) AS id
) AS polar_coordinates (id, radius, angle);

CREATE TABLE sources.geographic_points AS SELECT id, ST_Transform(geom, 4326)::geography AS geom FROM sources.points;
CREATE TABLE sources.points_3d AS SELECT id, ST_Force3D(geom, 30 * angle) AS geom FROM sources.points;
CREATE TABLE sources.polygons AS SELECT id, ST_Expand(geom, 3) AS geom FROM sources.points;
CREATE TABLE sources.text_keys AS SELECT 'é "' || md5(id::text) AS id, geom FROM sources.points;
CREATE TABLE sources.composite_keys AS SELECT seen_at, id, geom FROM sources.points;
CREATE TABLE sources.features AS
SELECT id, random() AS x, random() AS y FROM generate_series(1, {PARTITIONED_ROW_COUNT:l}) AS id;

ALTER TABLE sources.composite_keys ADD PRIMARY KEY (seen_at, id);
ALTER TABLE sources.points ADD PRIMARY KEY (id);
ALTER TABLE sources.geographic_points ADD PRIMARY KEY (id);
ALTER TABLE sources.points_3d ADD PRIMARY KEY (id);
ALTER TABLE sources.polygons ADD PRIMARY KEY (id);
ALTER TABLE sources.text_keys ADD PRIMARY KEY (id);
ALTER TABLE sources.features ADD PRIMARY KEY (id);
CREATE INDEX ON sources.points USING gist (geom);
CREATE INDEX ON sources.geographic_points USING gist (geom);
CREATE INDEX ON sources.polygons USING gist (geom);
"""

# Run name: the arguments of Database.run.
RUNS = frozendict(
    planar=frozendict(table="sources.points", eps=300, min_pts=6, tiles=4),
    infinite_eps=frozendict(table="sources.points", start="core"),
    geographic=frozendict(table="sources.geographic_points", eps="0.3km"),
    numeric_columns=frozendict(table="sources.points", columns=["radius", "angle"], standardize=True),
    text_key=frozendict(table="sources.text_keys", eps=300),
    composite_key=frozendict(table="sources.composite_keys"),
    weights=frozendict(table="sources.points", eps=300, min_pts=12, weight="weight"),
    groups=frozendict(table="sources.points", eps=500, by="category", where="seen_at < now()"),
    time=frozendict(table="sources.points", eps=400, time="seen_at", time_scale="10min=50m"),
    z=frozendict(table="sources.points_3d", eps=400, z=True),
    polygons=frozendict(table="sources.polygons", eps=100, method="sql"),
    empty=frozendict(table="sources.points", eps=300, where="id < 0"),
    partitioned=frozendict(table="sources.features", eps=0.003, columns=["x", "y"], workers=2, memory="2GB"),
)

# Label table: the run's name and the choice of clusters.
PUBLICATIONS = frozendict(
    cut_labels=("planar", frozendict(cut=60)),
    xi_labels=("geographic", frozendict(xi=0.1, min_cluster_size=20)),
    hdbscan_labels=("composite_key", frozendict(min_cluster_size=20)),
    group_labels=("groups", frozendict(cut=100)),
    feature_labels=("numeric_columns", frozendict(min_cluster_size=10)),
)

# The objects of a user that depend on the optics schema. Views that write are in `actions`, which is never read.
USER_OBJECTS = """
CREATE VIEW latest_view AS SELECT optics.latest('planar');
CREATE VIEW core_percentile_view AS SELECT optics.core_percentile(optics.latest('weights'), 25);
CREATE VIEW key_text_view AS SELECT optics.key_text(ROW(seen_at, id)) FROM sources.composite_keys;
CREATE VIEW dbscan_view AS SELECT * FROM optics.dbscan(optics.latest('planar'), 60);
CREATE VIEW xi_view AS SELECT * FROM optics.xi(optics.latest('planar'), xi => 0.1, leaves_only => false);
CREATE VIEW xi_tree_view AS SELECT * FROM optics.xi_tree(optics.latest('groups'), variant => 'sklearn');
CREATE VIEW hdbscan_view AS SELECT * FROM optics.hdbscan(optics.latest('infinite_eps'), min_cluster_size => 10);
CREATE MATERIALIZED VIEW hdbscan_tree_view AS SELECT * FROM optics.hdbscan_tree(optics.latest('infinite_eps'));
CREATE VIEW assign_view AS
SELECT id, assignment.* FROM sources.points, optics.assign('cut_labels', ST_Translate(geom, 5, 5)) AS assignment
WHERE id < 40;
CREATE VIEW status_view AS SELECT * FROM optics.status;
CREATE VIEW ordering_view AS SELECT * FROM optics.ordering WHERE run_id = (SELECT optics.latest('text_key'));
CREATE VIEW clustered_view AS SELECT * FROM cut_labels WHERE stable_id IS NOT NULL;
CREATE VIEW actions.submit_view AS SELECT optics.submit('sources.points', eps => 100);
CREATE VIEW actions.cancel_view AS SELECT optics.cancel(0);
CREATE VIEW actions.publish_view AS SELECT * FROM optics.publish(optics.latest('planar'), 'cut_labels', cut => 60);

CREATE TABLE annotations (point_id integer PRIMARY KEY REFERENCES cut_labels (id), note text);
INSERT INTO annotations SELECT id, 'checked' FROM cut_labels WHERE id < 20;
"""

# It requests the ordering of the run "planar" and the clusters of cut_labels, so its results are known.
QUEUED_JOB = """
SELECT optics.submit(
    'sources.points', 'queued', eps => '300m', min_pts => 6, key => '{id}', where_sql => 'id > 0', min_rows => 10,
    publish_into => 'queued_labels', cut => '60m', keep => 1
)
"""


def populate_database(dsn: str) -> None:
    """Write the scenario as the writer role. The roles, the schemas and PostGIS must exist."""
    database = pgoptics.connect(dsn)
    database.migrate(grant_read=READER_ROLE)
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(SOURCE_TABLES)
        runs = {name: database.run(name=name, **arguments) for name, arguments in RUNS.items()}
        for table, (run_name, choice) in PUBLICATIONS.items():
            # An earlier publication with other clusters makes the stable ids differ from the cluster ids.
            runs[run_name].publish(table, cut="p25")
            runs[run_name].publish(table, **choice)
        database.assign("cut_labels", "sources.points", into="assigned_labels")
        connection.execute(USER_OBJECTS)
        connection.execute(t"GRANT SELECT ON ALL TABLES IN SCHEMA public, sources TO {READER_ROLE:i}")
        connection.execute(QUEUED_JOB)
        with suppress(pgoptics.PgopticsError):
            database.run("sources.points", name="failed", min_rows=10_000)

        # This comes last, because the next run reclaims the partition that an open snapshot preserves here.
        dropped_run = database.run("sources.points", name="dropped")
        with connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM optics.run")
            database.drop(dropped_run)


if __name__ == "__main__":
    populate_database(sys.argv[1])
