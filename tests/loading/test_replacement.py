"""Replacing a table keeps what its owner added to it, or is rejected."""

import pytest

from pgoptics import InputError, PgopticsError
from support.queries import execute_query, fetch_scalar

ONE_POINT_CSV = "lon,lat\n1,2\n"


def test_replace_is_required_and_atomic(loader, tmp_path):
    loader.load_content(ONE_POINT_CSV)
    with pytest.raises(InputError, match="replace=True"):
        loader.database.load(tmp_path / "in.csv", "t")
    with pytest.raises(InputError, match="degrees"):
        loader.load_content("lon,lat\n1000,2000\n")
    assert loader.fetch_values("lon") == [1]


def test_replace_preserves_grants_and_index_names(loader, connection):
    loader.load_content(ONE_POINT_CSV)
    connection.execute("GRANT SELECT ON t TO PUBLIC; GRANT UPDATE ON t TO pg_monitor WITH GRANT OPTION")
    loader.load_content("lon,lat\n3,4\n")
    assert loader.fetch_values("lon") == [3]
    assert loader.fetch_values("has_table_privilege('public', 't', 'SELECT')") == [True]
    assert loader.fetch_values("has_table_privilege('pg_monitor', 't', 'UPDATE WITH GRANT OPTION')") == [True]
    query = "SELECT indexname, indexdef ~ 'gist' FROM pg_indexes WHERE tablename = 't' ORDER BY indexname"
    assert connection.execute(query).fetchall() == [("t_geom_idx", True), ("t_pkey", False)]


def test_replace_rejects_views_and_protected_relations(loader, connection, tmp_path):
    loader.load_content(ONE_POINT_CSV)
    connection.execute("CREATE VIEW on_t AS SELECT * FROM t")
    for name in ("on_t", "optics.run"):
        with pytest.raises(InputError, match="not a table that can be replaced"):
            loader.database.load(tmp_path / "in.csv", name, replace=True)


def test_replace_rejects_table_with_row_security(loader, connection):
    loader.load_content(ONE_POINT_CSV)
    connection.execute("ALTER TABLE t ENABLE ROW LEVEL SECURITY; GRANT SELECT ON t TO pg_monitor")
    with pytest.raises(InputError, match="row security"):
        loader.load_content("lon,lat\n3,4\n")
    assert loader.fetch_values("lon") == [1]


def test_replace_keeps_the_owner_and_a_revoke_of_default_privileges(loader, connection):
    connection.execute("CREATE SCHEMA open; ALTER DEFAULT PRIVILEGES IN SCHEMA open GRANT SELECT ON TABLES TO PUBLIC")
    loader.database.load(loader.write_file(ONE_POINT_CSV, "in.csv"), "open.t")
    connection.execute("REVOKE SELECT ON open.t FROM PUBLIC; ALTER TABLE open.t OWNER TO pg_monitor")
    privilege_query = (
        "SELECT relowner, ARRAY(SELECT unnest(relacl)::text ORDER BY 1) FROM pg_class WHERE oid = 'open.t'::regclass"
    )
    expected = execute_query(connection, privilege_query)
    loader.database.load(loader.write_file("lon,lat,name\n3,4,a\n", "in.csv"), "open.t", replace=True)
    assert fetch_scalar(connection, "SELECT name FROM open.t") == "a"
    assert execute_query(connection, privilege_query) == expected
    assert not fetch_scalar(connection, "SELECT has_table_privilege('public', 'open.t', 'SELECT')")


@pytest.mark.parametrize(
    ("statement", "description"),
    [
        ("GRANT SELECT (lon) ON t TO pg_monitor", "grant or NOT NULL constraint on column lon"),
        ("ALTER TABLE t ADD CONSTRAINT positive CHECK (lon > 0)", "constraint positive"),
        ("ALTER TABLE t ALTER lat SET NOT NULL", "constraint"),
        ("ALTER TABLE t ALTER lat SET DEFAULT 0", "default value"),
        ("CREATE INDEX by_lon ON t (lon)", "index by_lon"),
        ("CREATE VIEW dependent AS TABLE t", "view dependent"),
        ("CREATE TABLE parent (id bigint); ALTER TABLE t INHERIT parent", "parent table parent"),
        ("CREATE TABLE child () INHERITS (t)", "table child"),
        ("CREATE PUBLICATION replicated FOR TABLE t", "publication replicated"),
        ("COMMENT ON COLUMN t.lon IS 'east'", "a comment"),
        ("ALTER TABLE t REPLICA IDENTITY FULL", "storage settings"),
        (
            "CREATE TRIGGER audit BEFORE UPDATE ON t FOR EACH ROW"
            " EXECUTE FUNCTION suppress_redundant_updates_trigger()",
            "trigger audit",
        ),
    ],
)
def test_customized_table_is_kept_or_the_load_is_rejected(loader, connection, statement, description):
    loader.load_content("lon,lat\n1.5,2\n")
    connection.execute(statement)
    oid = fetch_scalar(connection, "SELECT 't'::regclass::oid")
    loader.load_content("lon,lat\n3,4\n5,6\n")
    with pytest.raises(
        InputError, match=f"no column 'name' of type text, and recreating it would lose .*{description}"
    ):
        loader.load_content("lon,lat,name\n7,8,a\n")
    assert loader.fetch_values("ST_X(geom)") == loader.fetch_values("lon") == [3, 5]
    assert fetch_scalar(connection, "SELECT 't'::regclass::oid") == oid
    assert fetch_scalar(connection, "SELECT count(*) FROM pg_class WHERE relname LIKE 'pgoptics_load%'") == 0


def test_schema_wide_replication_keeps_the_table(loader, connection):
    loader.load_content(ONE_POINT_CSV)
    oid = fetch_scalar(connection, "SELECT 't'::regclass::oid")
    connection.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    try:
        loader.load_content("lon,lat\n3,4\n")
    finally:
        connection.execute("DROP PUBLICATION everything")
    assert (loader.fetch_values("lon"), fetch_scalar(connection, "SELECT 't'::regclass::oid")) == ([3], oid)


def test_rows_that_violate_a_check_leave_the_table_unchanged(loader, connection):
    loader.load_content(ONE_POINT_CSV)
    connection.execute("ALTER TABLE t ADD CONSTRAINT positive CHECK (lon > 0)")
    with pytest.raises(PgopticsError, match="positive"):
        loader.load_content("lon,lat\n-3,4\n")
    assert loader.fetch_values("lon") == [1]


@pytest.mark.parametrize("content", [ONE_POINT_CSV, "a,b\n1,2\n"])
@pytest.mark.parametrize("statement", ["SELECT", "COMMENT ON TABLE t IS 'kept'"])
def test_values_in_an_added_column_are_not_lost(loader, connection, content, statement):
    loader.load_content(content)
    connection.execute(f"ALTER TABLE t ADD note text; UPDATE t SET note = 'mine'; {statement}")
    with pytest.raises(InputError, match="added column 'note' would be lost"):
        loader.load_content(content)
    assert loader.fetch_values("note") == ["mine"]


def test_referenced_table_is_not_replaced(loader, connection):
    loader.load_content(ONE_POINT_CSV)
    connection.execute("CREATE TABLE notes (id bigint REFERENCES t ON DELETE CASCADE); INSERT INTO notes VALUES (1)")
    with pytest.raises(InputError, match="notes_id_fkey on table notes references it"):
        loader.load_content("lon,lat\n3,4\n")
    assert fetch_scalar(connection, "SELECT count(*) FROM notes") == 1


@pytest.mark.parametrize("table", ["hot", "hot_clusters"])
def test_published_table_is_not_replaced(loader, connection, table):
    loader.load_content("lon,lat\n1,2\n1,2.001\n1,2.002\n")
    loader.database.run("t", "1km", 2, into="hot", cut="1km")
    expected = execute_query(connection, t"TABLE {table:i}")
    with pytest.raises(InputError, match="clusters are published in it"):
        loader.database.load(loader.write_file(ONE_POINT_CSV, "in.csv"), table, replace=True)
    assert execute_query(connection, t"TABLE {table:i}") == expected


def test_header_only_file_does_not_replace_rows(loader):
    loader.load_content(ONE_POINT_CSV)
    with pytest.raises(InputError, match="the input has no rows"):
        loader.load_content("lon,lat\n")
    assert loader.fetch_values("lon") == [1]
