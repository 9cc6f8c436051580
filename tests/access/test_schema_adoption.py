"""Migration touches only the objects that it created."""

import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from support.queries import execute_query, fetch_scalar
from support.servers import create_temporary_database

pytestmark = pytest.mark.database

PRIVILEGES = """
SELECT nspname, nspacl::text FROM pg_namespace WHERE nspname = 'optics'
UNION ALL
SELECT relname, concat(relacl, relrowsecurity) FROM pg_class WHERE relnamespace = 'optics'::regnamespace
UNION ALL
SELECT proname, proacl::text FROM pg_proc WHERE pronamespace = 'optics'::regnamespace
ORDER BY 1
"""


@pytest.fixture
def empty_dsn(get_dsn):
    with create_temporary_database(get_dsn("postgres")) as dsn:
        yield dsn


@pytest.mark.parametrize(
    "definition",
    [
        "TABLE optics.lenses ()",
        "TABLE optics.alembic_version AS SELECT '0001' AS version_num",
        "FUNCTION optics.focus() RETURNS integer RETURN 1",
        "TYPE optics.coating AS ENUM ()",
    ],
)
def test_schema_in_use_is_rejected_unchanged(empty_dsn, definition):
    execute_query(empty_dsn, f"CREATE SCHEMA optics; GRANT USAGE ON SCHEMA optics TO PUBLIC; CREATE {definition}")
    privileges = execute_query(empty_dsn, PRIVILEGES)
    database = pgoptics.connect(empty_dsn)
    for operation in (database.migrate, database.runs):
        with pytest.raises(pgoptics.DatabaseError, match="schema optics must be empty or absent, but it contains"):
            operation()
    assert execute_query(empty_dsn, PRIVILEGES) == privileges
    assert execute_query(empty_dsn, "SELECT extname FROM pg_extension") == [("plpgsql",)]


def test_migrate_leaves_privileges_on_user_objects(empty_dsn):
    database = pgoptics.connect(empty_dsn)
    database.migrate("reader")
    execute_query(
        empty_dsn,
        """
        CREATE TABLE optics.user_private_table ();
        CREATE TABLE optics._user_public_table ();
        GRANT SELECT ON optics._user_public_table TO PUBLIC, stranger;
        CREATE FUNCTION optics._user_function() RETURNS integer RETURN 1
        """,
    )

    def list_user_privileges():
        return [row for row in execute_query(empty_dsn, PRIVILEGES) if "user_" in row[0]]

    privileges = list_user_privileges()
    assert "reader" not in str(privileges)
    database.migrate("guest", "maker")
    assert list_user_privileges() == privileges
    assert "stranger" not in str(set(execute_query(empty_dsn, PRIVILEGES)) - set(privileges))


def test_migrate_keeps_writer_and_does_not_undo_revoke(empty_dsn):
    database = pgoptics.connect(empty_dsn)
    database.migrate(["reader", "guest"], "maker")
    execute_query(empty_dsn, "ALTER TABLE optics.run ADD new_column text; DROP OWNED BY guest")
    database.migrate()
    query = """
    SELECT has_column_privilege(role_name, 'optics.run', 'new_column', 'SELECT'),
        has_column_privilege(role_name, 'optics.run', 'new_column', 'UPDATE')
    FROM unnest('{maker, reader, guest}'::name[]) AS role_name
    """
    assert execute_query(empty_dsn, query) == [(True, True), (True, False), (False, False)]


def test_full_script_runs_on_fresh_database_with_quoted_identifiers(get_dsn, empty_dsn):
    quoting = "-c quote_all_identifiers=on"
    migrated = pgoptics.connect(make_conninfo(get_dsn("admin"), options=quoting))
    assert migrated.migration_sql() == pgoptics.connect(get_dsn("admin")).migration_sql()
    dsn = make_conninfo(empty_dsn, options=quoting)
    execute_query(dsn, migrated.migration_sql("reader", full=True))
    privileges = execute_query(empty_dsn, PRIVILEGES)
    pgoptics.connect(dsn).migrate()
    assert execute_query(empty_dsn, PRIVILEGES) == privileges
    assert fetch_scalar(make_conninfo(dsn, user="reader"), "SELECT count(*) FROM optics.status") == 0


@pytest.mark.parametrize(("schema", "grantee"), [("public", "maker"), ("public", "PUBLIC"), ("extensions", "maker")])
def test_grant_write_rejects_role_with_create_on_shared_schema(empty_dsn, schema, grantee):
    execute_query(empty_dsn, "CREATE SCHEMA extensions; CREATE EXTENSION postgis SCHEMA extensions")
    execute_query(empty_dsn, f"GRANT CREATE ON SCHEMA {schema} TO {grantee}")
    database = pgoptics.connect(empty_dsn)
    with pytest.raises(pgoptics.PgopticsError, match=f"role maker has CREATE on schema {schema}"):
        database.migrate(grant_write="maker")
    execute_query(empty_dsn, f"REVOKE CREATE ON SCHEMA {schema} FROM PUBLIC, maker; CREATE SCHEMA AUTHORIZATION maker")
    database.migrate(grant_write="maker")
