"""What users attach to published tables survives publishing again."""

import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics import DatabaseError, InputError
from support.queries import execute_query, fetch_scalar
from support.servers import create_temporary_database
from support.tables import create_point_table

FORMAT_1_KEYS = """
DO $$ BEGIN
    EXECUTE format(
        'ALTER TABLE {table}_clusters DROP CONSTRAINT %I, DROP CONSTRAINT {table}_clusters_cluster_id_key',
        (SELECT cluster_marker FROM optics.publication WHERE table_name = '{table}')
    );
END $$;
ALTER TABLE {table}_clusters ADD PRIMARY KEY (cluster_id), ADD UNIQUE (stable_id)
"""


def publish_blobs(db, connection, table, centres):
    """Publish three points at each of `centres`. Keys are x coordinates, so cluster ids ascend with x."""
    x_values = [centre + offset for centre in centres for offset in range(3)]
    db.run(create_point_table(connection, x_values, keys=x_values), eps=2, min_pts=3, into=table, cut=2)


@pytest.mark.parametrize("has_format_1_keys", [False, True])
def test_user_columns_and_references_follow_stable_ids(db, connection, has_format_1_keys):
    table = f"merged_{has_format_1_keys:d}"
    publish_blobs(db, connection, table, [10, 20, 30])
    if has_format_1_keys:
        connection.execute(FORMAT_1_KEYS.format(table=table))
    connection.execute(f"""
        ALTER TABLE {table}_clusters ADD title text;
        UPDATE {table}_clusters SET title = ST_X(centre)::text;
        ALTER TABLE {table} ADD original_id bigint, ADD FOREIGN KEY (stable_id) REFERENCES {table}_clusters (stable_id);
        UPDATE {table} SET original_id = id;
        CREATE TABLE {table}_cascading (stable_id bigint REFERENCES {table}_clusters (stable_id) ON DELETE CASCADE);
        CREATE TABLE {table}_plain (stable_id bigint REFERENCES {table}_clusters (stable_id));
        INSERT INTO {table}_cascading VALUES (0), (1), (2);
        INSERT INTO {table}_plain VALUES (0), (1)
    """)
    publish_blobs(db, connection, table, [0, 10, 20])
    clusters = execute_query(connection, f"SELECT cluster_id, stable_id, title FROM {table}_clusters ORDER BY 1")
    assert clusters == [(0, 3, None), (1, 0, "11"), (2, 1, "21")]
    assert execute_query(connection, f"TABLE {table}_cascading ORDER BY 1") == [(0,), (1,)]
    assert fetch_scalar(connection, f"SELECT count(*) FROM {table} WHERE original_id = id") == 6

    with pytest.raises(DatabaseError, match=rf"of table {table}_plain blocks publishing .*=\(1\).*SET NULL") as raised:
        publish_blobs(db, connection, table, [0, 10])
    assert "\n" not in str(raised.value)
    assert fetch_scalar(connection, f"SELECT count(*) FROM {table}") == 9


def test_triggers_see_only_changed_clusters(db, connection):
    for _ in range(2):  # the second publication fills previous_ids
        publish_blobs(db, connection, "audited", [10, 20, 30])
    connection.execute("""
        CREATE TABLE audit_log (operation text, stable_id bigint, cluster_id integer);
        CREATE FUNCTION log_change() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO audit_log VALUES (TG_OP, coalesce(NEW.stable_id, OLD.stable_id), NEW.cluster_id);
            RETURN NULL;
        END $$;
        CREATE TRIGGER audit AFTER INSERT OR UPDATE OR DELETE ON audited_clusters
        FOR EACH ROW EXECUTE FUNCTION log_change()
    """)
    publish_blobs(db, connection, "audited", [10, 20, 30])
    assert execute_query(connection, "TABLE audit_log") == []
    publish_blobs(db, connection, "audited", [10, 30, 40])
    expected = [("DELETE", 1, None), ("INSERT", 3, 2), ("UPDATE", 2, 1)]
    assert execute_query(connection, "TABLE audit_log ORDER BY 1") == expected


def test_inheritance_children_are_not_written(db, connection):
    publish_blobs(db, connection, "inherited", [10, 20])
    connection.execute("CREATE TABLE archive () INHERITS (inherited); INSERT INTO archive TABLE inherited")
    rows_before = execute_query(connection, "TABLE archive")
    publish_blobs(db, connection, "inherited", [0, 20])
    assert execute_query(connection, "TABLE archive") == rows_before


def test_foreign_key_between_cluster_ids_is_rejected(db, connection):
    publish_blobs(db, connection, "linked", [10, 20])
    connection.execute(FORMAT_1_KEYS.format(table="linked"))
    connection.execute("ALTER TABLE linked ADD FOREIGN KEY (cluster_id) REFERENCES linked_clusters ON DELETE CASCADE")
    with pytest.raises(InputError, match="make it reference stable_id"):
        publish_blobs(db, connection, "linked", [20])


def test_run_without_groups_clears_group_values(db, connection):
    source = create_point_table(connection, [0, 1, 2], category=["a"] * 3)
    db.run(source, min_pts=3, by="category", into="regrouped", cut=2)
    db.run(source, min_pts=3, into="regrouped", cut=2)
    assert execute_query(connection, "SELECT stable_id, group_value FROM regrouped_clusters") == [(0, None)]


def test_publishing_under_quote_all_identifiers(db, connection, dsn):
    quoting_dsn = make_conninfo(dsn, options="-c quote_all_identifiers=on")
    for _ in range(2):
        publish_blobs(pgoptics.connect(quoting_dsn), connection, "quoted", [10, 20])
    query = "SELECT n_clusters FROM optics.publication, optics.publish(run_id, 'quoted', 2) WHERE table_name = 'quoted'"
    assert fetch_scalar(quoting_dsn, query) == 2
    publish_blobs(db, connection, "quoted", [10])


def test_publishing_and_assigning_under_logical_replication(server_dsn):
    with create_temporary_database(server_dsn) as dsn:
        db = pgoptics.connect(dsn)
        db.migrate()
        execute_query(
            dsn,
            """
            CREATE PUBLICATION everything FOR ALL TABLES;
            CREATE TABLE points (id integer PRIMARY KEY, geom geometry(Point, 27700));
            INSERT INTO points SELECT n, ST_Point(n + n / 3 * 10, 0, 27700) FROM generate_series(0, 8) AS n;
            CREATE VIEW keyless AS SELECT * FROM points
            """,
        )
        for min_id in (0, 3):
            db.run("points", min_pts=3, where=f"id >= {min_id}", into="hot", cut=2, keep=1)
            for new_table in ("points", "keyless"):
                assert db.assign("hot", new_table, replace=True)["n_assigned"] == 9 - min_id
        query = "SELECT array_agg(relreplident::text) FROM pg_class WHERE relname IN ('hot', 'hot_clusters')"
        assert fetch_scalar(dsn, query) == ["d", "d"]
