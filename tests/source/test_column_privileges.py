"""Sources on which the role may select only the columns that a run uses, and so neither ctid nor tableoid."""

import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.embedded.server import install_binaries
from pgoptics.model.run_record import Stage
from pgoptics.progress import Reporter
from support.queries import execute_query
from support.runs import compute_ordering_digest
from support.servers import start_temporary_server

pytestmark = pytest.mark.database

CREATE_TABLES = """
CREATE EXTENSION IF NOT EXISTS postgis;
CREATE TABLE large AS
SELECT id, ST_Point(id % 400 * 10, id / 400 * 10, 27700)::geometry(Point, 27700) AS geom, 'secret' AS note
FROM generate_series(1, 140000) AS id;
CREATE TABLE small AS SELECT * FROM large WHERE id <= 3000;
CREATE TABLE partitioned (LIKE large) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF partitioned FOR VALUES FROM (0) TO (1000);
CREATE TABLE late PARTITION OF partitioned FOR VALUES FROM (1000) TO (5000);
INSERT INTO partitioned TABLE small;
CREATE INDEX ON small USING gist (geom);
CREATE INDEX ON partitioned USING gist (geom);
ANALYZE large, small, partitioned;
CREATE ROLE analyst LOGIN;
GRANT SELECT (id, geom) ON large, small, partitioned TO analyst;
GRANT CREATE ON SCHEMA public TO analyst;
CREATE SCHEMA optics AUTHORIZATION analyst
"""


@pytest.fixture(scope="module")
def superuser_dsn():
    with start_temporary_server(install_binaries()) as instance:
        execute_query(instance.url, CREATE_TABLES)
        yield instance.url


@pytest.fixture(scope="module")
def analyst_dsn(superuser_dsn):
    dsn = make_conninfo(superuser_dsn, user="analyst")
    pgoptics.connect(dsn).migrate()
    return dsn


@pytest.mark.parametrize(
    ("table", "options"),
    [("large", {}), ("small", {"method": "sql"}), ("partitioned", {}), ("partitioned", {"tiles": 4})],
)
def test_column_grant_gives_same_ordering(superuser_dsn, analyst_dsn, table, options):
    run = pgoptics.connect(analyst_dsn).run(table, 15, key="id", **options)
    expected_run = pgoptics.connect(superuser_dsn).run(table, 15, key="id", **options)
    assert compute_ordering_digest(superuser_dsn, run) == compute_ordering_digest(superuser_dsn, expected_run)
    assert run.verify(5)["checked"] == 5


def test_partition_attached_during_run_fails_it(superuser_dsn, analyst_dsn):
    class AttachingReporter(Reporter):
        def stage(self, name, total=None):
            if name == Stage.READ:
                execute_query(
                    superuser_dsn,
                    "CREATE TABLE added (LIKE large);"
                    "ALTER TABLE partitioned ATTACH PARTITION added FOR VALUES FROM (5000) TO (6000)",
                )

    with pytest.raises(pgoptics.DatabaseError, match="partition was attached"):
        pgoptics.connect(analyst_dsn, reporter=AttachingReporter()).run("partitioned", 15, key="id")
