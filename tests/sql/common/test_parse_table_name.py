"""optics._parse_table_name."""

import pytest

from pgoptics.db.identifiers import split_qualified_name
from support.queries import execute_query


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Trips", ("public", "Trips")),
        ("Sales.Trips", ("Sales", "Trips")),
        ("sales.trips.2024", ("sales", "trips.2024")),
        ('"sales.trips"', ("public", "sales.trips")),
        ('"a ""b"""."c.d"', ('a "b"', "c.d")),
        ('unbalanced"quote', ("public", 'unbalanced"quote')),
    ],
)
def test_sql_and_python_parsers_agree(connection, name, expected):
    assert execute_query(connection, t"SELECT * FROM optics._parse_table_name({name})") == [expected]
    assert ("public", *split_qualified_name(name))[-2:] == expected


def test_unqualified_name_resolves_to_visible_table(connection):
    with connection.transaction(force_rollback=True):
        connection.execute("CREATE SCHEMA second; CREATE TABLE second.trips (); SET LOCAL search_path = public, second")
        assert execute_query(connection, "SELECT * FROM optics._parse_table_name('trips')") == [("second", "trips")]
