"""The examples in the README and the reference pages. A text block is the expected output of the example before it."""

import pytest

from support.doc_examples import list_code_blocks, run_examples


@pytest.fixture(scope="module")
def demo_and_trips(connection, run_cli, tmp_path_factory):
    run_cli("demo", cwd=tmp_path_factory.mktemp("demo"))
    connection.execute("""
    CREATE TABLE trips AS
    SELECT n AS id, ST_Point(4.9 + n % 41 / 1e3, 52.3 + n % 37 / 1e3, 4326) AS geom, 1 + n % 3 AS riders,
        n % 2 AS operator, now() - n * interval '1 min' AS at, n % 19 AS fare, n % 23 AS minutes
    FROM generate_series(1, 900) AS n;
    ALTER TABLE trips ADD PRIMARY KEY (id);
    CREATE INDEX ON trips USING gist (geom)
    """)


@pytest.fixture(scope="module")
def sightings(docs_root, connection, db):
    """The table that the cookbook's first block creates, and a run on it."""
    connection.execute(list_code_blocks(docs_root / "docs/cookbook.md")[0][1])
    db.run("sightings")


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md", "docs/python.md", "docs/scale.md"])
def test_general_examples(demo_and_trips, docs_root, dsn, tmp_path, page):
    run_examples(list_code_blocks(docs_root / page), dsn, tmp_path)


@pytest.mark.parametrize(("page", "start"), [("cookbook.md", 1), ("sql.md", 0), ("choosing.md", 0)])
def test_extraction_examples(sightings, docs_root, dsn, tmp_path, page, start):
    run_examples(list_code_blocks(docs_root / "docs" / page)[start:], dsn, tmp_path)
