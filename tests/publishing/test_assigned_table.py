"""`assign --replace` preserves what users have attached to its table, or refuses."""

import pytest

from pgoptics import InputError
from support.queries import execute_query, fetch_scalar
from support.tables import create_point_table


@pytest.fixture(scope="module", autouse=True)
def publication(db, connection, two_clusters):
    db.run(create_point_table(connection, two_clusters), min_pts=3, into="hot", cut=2)


def test_replace_merges_rows_by_primary_key(db, connection):
    source = create_point_table(connection, [1, 51, 30])
    db.assign("hot", source, into="merged")
    connection.execute(f"""
        ALTER TABLE merged ADD PRIMARY KEY (id), ADD note text;
        UPDATE merged SET note = id;
        CREATE TABLE reviews (id bigint REFERENCES merged ON DELETE CASCADE);
        INSERT INTO reviews VALUES (0), (1);
        UPDATE {source} SET geom = ST_Point(2, 0) WHERE id = 1;
        UPDATE {source} SET id = 3 WHERE id = 2
    """)
    unchanged_row = "SELECT xmin::text FROM merged WHERE id = 0"
    original_version = fetch_scalar(connection, unchanged_row)
    db.assign("hot", source, into="merged", replace=True)
    rows = execute_query(connection, "SELECT id, stable_id, note FROM merged ORDER BY id")
    assert rows == [(0, 0, "0"), (1, 0, "1"), (3, None, None)]
    assert fetch_scalar(connection, "SELECT count(*) FROM reviews") == 2
    assert fetch_scalar(connection, unchanged_row) == original_version


@pytest.mark.parametrize(
    ("statement", "input_columns", "message"),
    [
        ("ALTER TABLE {0} ADD note text", "id, geom", "values of column 'note'"),
        (
            "ALTER TABLE {0} ADD UNIQUE (id); CREATE TABLE reviews_{0} (id bigint REFERENCES {0} (id))",
            "id, geom",
            "rows",
        ),
        ("ALTER TABLE {0} ADD note text", "x, geom", "column 'note'"),
        ("CREATE INDEX ON {0} (id)", "x, geom", "index"),
        ("GRANT SELECT (id) ON {0} TO pg_monitor", "x, geom", "its privileges"),
    ],
)
def test_replace_refuses_to_lose_user_objects(db, connection, statement, input_columns, message):
    source = create_point_table(connection, [1, 51])
    table = db.assign("hot", source)["table"]
    connection.execute(f"{statement.format(table)}; CREATE VIEW {source}_view AS SELECT {input_columns} FROM {source}")
    with pytest.raises(InputError, match=f"would lose .*{message}"):
        db.assign("hot", f"{source}_view", into=table, replace=True)


def test_replace_refuses_table_that_the_input_reads(db, connection):
    db.assign("hot", create_point_table(connection, [1, 51]), into="labelled")
    connection.execute("CREATE VIEW first_labelled AS SELECT id, geom FROM labelled WHERE id = 0")
    with pytest.raises(InputError, match="the input reads it"):
        db.assign("hot", "first_labelled", into="labelled", replace=True)
