"""Tiles on threads must read the rows that the driver counted."""

import pytest

import pgoptics
from support.tables import create_blob_table

# Like a corrupt index or a session's own state, it changes only what the queries of tiles return.
CREATE_FUNCTION = """
CREATE FUNCTION get_offset() RETURNS int LANGUAGE plpgsql IMMUTABLE
AS $$ BEGIN RETURN (current_query() LIKE '%ST_MakeEnvelope%')::int; END $$
"""


@pytest.fixture(scope="module")
def points(connection):
    create_blob_table(connection, "points")
    connection.execute(CREATE_FUNCTION)


@pytest.mark.parametrize(
    "options", [{"key": "changed"}, {"key": ["id", "changed"]}, {"weight": "changed"}, {"by": "changed"}]
)
def test_tiles_that_read_other_values_fail_run(db, connection, points, options):
    connection.execute("CREATE OR REPLACE VIEW unstable AS SELECT *, id + get_offset() AS changed FROM points")
    with pytest.raises(pgoptics.PgopticsError, match="checksum of the rows"):
        db.run("unstable", 10, tiles=4, **{"key": "id"} | options)
