"""Format 1 runs of every kind of distance, and their files: `python -m upgrade.geometry_scenario DSN DIRECTORY`.

The release runs this module, so it may use only the interfaces that the release documents.
"""

import sys
from pathlib import Path

import psycopg

import pgoptics
from upgrade import scenario

CUT = 60

# The published run has a source of its own, and so have the runs that a test reads through a view or with a filter.
DERIVED_SOURCES = """
CREATE TABLE sources.published AS SELECT id, geom, weight FROM sources.points;
CREATE TABLE sources.mercator AS SELECT id, ST_Transform(geom, 3857) AS geom, seen_at FROM sources.points;
CREATE TABLE sources.grads AS SELECT id, ST_Transform(geom, 4807) AS geom FROM sources.points;
CREATE TABLE sources.world AS
SELECT id, ST_Point(360 * random() - 180, 180 * random() - 90, 4326) AS geom FROM generate_series(1, 12) AS id;
CREATE TABLE sources.lines AS
SELECT id, ST_Transform(ST_MakeLine(geom, ST_Translate(geom, 9, 4)), 4326) AS geom FROM sources.points WHERE id < 200;
CREATE INDEX ON sources.lines USING gist (geom);
CREATE TABLE sources.days AS
SELECT id, day, ST_Translate(geom, day, 0) AS geom FROM sources.points, unnest('{1,2}'::int[]) AS day;
CREATE VIEW sources.inner_view AS SELECT id, geom FROM sources.points;
CREATE VIEW sources.outer_view AS SELECT id, ST_Translate(geom, 1, 1) AS geom FROM sources.inner_view;
CREATE FUNCTION sources.read_points() RETURNS SETOF sources.points LANGUAGE sql STABLE AS 'TABLE sources.points';
CREATE VIEW sources.function_view AS SELECT id, geom FROM sources.read_points()
"""

RUNS = frozendict({name: arguments for name, arguments in scenario.RUNS.items() if name != "partitioned"}) | frozendict(
    published=frozendict(table="sources.published", key="id", eps=300),
    mercator_time=frozendict(table="sources.mercator", key="id", time="seen_at", time_scale="10min=50m"),
    numeric_time=frozendict(table="sources.points", time="radius", time_scale="2=1m"),
    three_columns=frozendict(table="sources.points", columns=["radius", "angle", "weight"]),
    grads=frozendict(table="sources.grads", key="id"),
    world=frozendict(table="sources.world", key="id", min_pts=2),
    lines=frozendict(table="sources.lines", key="id", eps=100, method="sql"),
    filtered_key=frozendict(table="sources.days", key="id", eps=300, where="days.day = 2 -- the second"),
    view=frozendict(table="sources.outer_view", key="id", eps=300),
)


def populate_database(dsn: str, output_directory: Path, misestimated_view_sql: str) -> None:
    """Write the runs, and each one's labels and clusters as CSV."""
    database = pgoptics.connect(dsn)
    database.migrate()
    with psycopg.connect(dsn, autocommit=True) as connection:
        for statements in ("CREATE SCHEMA sources", scenario.SOURCE_TABLES, DERIVED_SOURCES, misestimated_view_sql):
            connection.execute(statements)
        connection.execute("DROP TABLE sources.features")
    for name, arguments in RUNS.items():
        paths = {content: output_directory / f"{name}_{content}.csv" for content in ("labels", "clusters")}
        database.run(name=name, **arguments).extract(cut=CUT, **paths)
    database.get_run("published").publish("released_labels", cut=CUT)
    database.get_run("geographic").publish("geographic_labels", cut=CUT)
    database.run("sources.function_view", name="function_view", key="id", eps=300)
    database.run("misestimated", name="misestimated", key="ref", eps=50)


if __name__ == "__main__":
    populate_database(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
