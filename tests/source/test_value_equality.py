"""Groups and keys compare as GROUP BY compares them, whatever their texts."""

import pytest
from psycopg import sql

import pgoptics
from support.queries import fetch_scalar
from support.runs import compute_ordering_digest

# The first two values of each type are equal, and the third differs from them.
VALUES_BY_TYPE = {
    "text COLLATE case_insensitive": ["Paris", "PARIS", "Rome"],
    "text[] COLLATE case_insensitive": ["{a}", "{A}", "{b}"],
    "case_insensitive_name": ["é", "É", "z"],
    "interval": ["1 day", "24 hours", "1 hour"],
    "numeric[]": ["{1.0}", "{1.00}", "{2}"],
    "numrange": ["[1.0,2)", "[1.00,2)", "[1,3)"],
    "jsonb": ['{"a": 1.0}', '{"a": 1}', '{"a": 2}'],
    "bpchar": ["a", "a  ", "b"],
    "numeric": ["1.50", "1.5", "2"],
}


@pytest.fixture(scope="module", autouse=True)
def create_types(connection):
    connection.execute("""
    CREATE COLLATION case_insensitive (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    CREATE DOMAIN case_insensitive_name AS text COLLATE case_insensitive
    """)


def create_grouped_table(connection, name, type_sql, values):
    """Create 40 points per value and 40 with NULL, all interleaved on one line."""
    type_name = sql.SQL(type_sql.partition(" COLLATE")[0])
    connection.execute(t"""
    DROP TABLE IF EXISTS {name:i};
    CREATE TABLE {name:i} (id int PRIMARY KEY, label {sql.SQL(type_sql):q}, geom geometry(Point, 27700));
    INSERT INTO {name:i}
    SELECT id, ({values:l}::text[])[mod(id, 4)]::{type_name:q}, ST_Point(id, 0, 27700)
    FROM generate_series(0, 159) AS id;
    CREATE INDEX ON {name:i} USING gist (geom)
    """)


def list_group_sizes(connection, run):
    query = t"SELECT last_position - first_position + 1 FROM optics.run_group WHERE run_id = {run.id} ORDER BY 1"
    return [size for (size,) in connection.execute(query)]


@pytest.mark.parametrize(("type_sql", "values"), VALUES_BY_TYPE.items())
def test_equal_values_form_one_group_and_assign_agrees(db, connection, type_sql, values):
    create_grouped_table(connection, "grouped", type_sql, values)
    run = db.run("grouped", 5, 3, by="label", into="labels", cut=5)
    assert list_group_sizes(connection, run) == [40, 40, 80]
    db.assign("labels", "grouped", replace=True)
    query = "SELECT count(*) FROM labels JOIN grouped_assigned USING (id, cluster_id)"
    assert fetch_scalar(connection, query) == 160
    query = t"""
    SELECT (optics.assign('labels', ST_Point(80, 0, 27700), value)).cluster_id
    FROM unnest({values}::text[]) AS value
    """
    first, second, third = (cluster_id for (cluster_id,) in connection.execute(query))
    assert first == second != third
    assert None not in (first, third)


def test_tiles_sql_join_and_verify_agree(db, connection):
    create_grouped_table(connection, "cities", "text COLLATE case_insensitive", ["Paris", "PARIS", "Rome"])
    runs = [db.run("cities", 5, 3, by="label", **options) for options in ({}, {"tiles": 4}, {"method": "sql"})]
    assert runs[1].record.n_tiles > 1
    assert len({compute_ordering_digest(connection, run) for run in runs}) == 1
    assert runs[0].verify()["checked"] == 160


@pytest.mark.parametrize(
    ("run_type", "new_type", "expected_count"),
    [("text COLLATE case_insensitive", "text", 160), ("text", "text COLLATE case_insensitive", 40)],
)
def test_assign_compares_by_collation_of_run(db, connection, run_type, new_type, expected_count):
    create_grouped_table(connection, "known", run_type, ["Paris", "Paris", "Rome"])
    create_grouped_table(connection, "arrivals", new_type, ["pARIS", "paris", "ROME"])
    db.run("known", 5, 3, by="label", into="known_labels", cut=5)
    assert db.assign("known_labels", "arrivals", replace=True)["n_assigned"] == expected_count


def test_type_without_equality_is_grouped_by_text(db, connection):
    create_grouped_table(connection, "documents", "json", ["1", "1", "2"])
    run = db.run("documents", 5, 3, by="label", into="document_labels", cut=5)
    assert list_group_sizes(connection, run) == [40, 40, 80]
    assert db.assign("document_labels", "documents")["n_assigned"] == 160


def test_too_many_variants_are_rejected(db, connection, monkeypatch):
    monkeypatch.setattr("pgoptics.source.value_equality.MAX_GROUP_VARIANTS", 1)
    create_grouped_table(connection, "variants", "interval", ["1 day", "24 hours", "2 days -24 hours"])
    with pytest.raises(pgoptics.InputError, match="at most 1 values that equal another"):
        db.run("variants", by="label")


@pytest.mark.parametrize("type_sql", ["text COLLATE case_insensitive", "interval", "numeric"])
def test_equal_keys_are_duplicates(db, connection, type_sql):
    create_grouped_table(connection, "keyed", type_sql, VALUES_BY_TYPE[type_sql])
    with pytest.raises(pgoptics.InputError, match=r"several rows have the key .*, which equals"):
        db.run("keyed", key="label", where="id IN (1, 2, 3)")
    assert db.run("keyed", key="label", where="id IN (2, 3)").record.n_points == 2
