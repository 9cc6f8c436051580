"""Creating and upgrading the optics schema, and rejecting a schema that does not match the package."""

import hashlib
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

import pgoptics
from pgoptics.store import migration
from pgoptics.store.migration import HEAD_REVISION, render_revisions
from pgoptics.store.sql_files import MIGRATIONS_DIRECTORY, read_sql_files
from support.processes import finish_command, start_command
from support.queries import execute_query, fetch_scalar
from support.servers import create_temporary_database

SCHEMA_CONTENTS = """
SELECT pg_get_functiondef(oid), proacl::text
FROM pg_proc
WHERE pronamespace = 'optics'::regnamespace AND prokind = 'f'
UNION ALL
SELECT concat_ws(' ', relname, attname, atttypid::regtype, col_description(class.oid, attnum)), relacl::text
FROM pg_class AS class
JOIN pg_attribute ON attrelid = class.oid
WHERE relnamespace = 'optics'::regnamespace
UNION ALL
SELECT * FROM optics._helper_function
UNION ALL
SELECT * FROM optics.alembic_version
ORDER BY 1
"""

HELPER_SIGNATURES = """
SELECT oid::regprocedure::text
FROM pg_proc
WHERE pronamespace = 'optics'::regnamespace AND starts_with(proname, '_')
"""


@pytest.fixture
def empty_dsn(server_dsn):
    with create_temporary_database(server_dsn) as database_dsn:
        yield database_dsn


@pytest.fixture
def migrate_with_files(empty_dsn, tmp_path, monkeypatch):
    """Migrate `empty_dsn` as a package with additional files below migrations/sql would."""

    def migrate_database(extra_files):
        for name in ("sql", "hooks"):
            shutil.rmtree(tmp_path / name, ignore_errors=True)
            shutil.copytree(MIGRATIONS_DIRECTORY / name, tmp_path / name)
        for relative_path, text in extra_files.items():
            (tmp_path / "sql" / relative_path).write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(migration, "read_sql_files", lambda: read_sql_files.__wrapped__(tmp_path))
            pgoptics.connect(empty_dsn).migrate()

    return migrate_database


def define_helper(return_type="integer", body="1"):
    text = f"CREATE OR REPLACE FUNCTION optics._get_probe() RETURNS {return_type} LANGUAGE sql RETURN {body};"
    return {"common/_get_probe.sql": text}


def test_revision_0001_emits_released_sql():
    statements = render_revisions(None, "0001").split("\n\n")
    # SQLAlchemy keeps a table's indexes in a set, so the order of these statements varies between processes.
    sorted_indexes = iter(sorted(statement for statement in statements if re.match(r"CREATE.* INDEX", statement)))
    statements = [next(sorted_indexes) if re.match(r"CREATE.* INDEX", text) else text for text in statements]
    digest = hashlib.sha256("\n\n".join(statements).encode()).hexdigest()
    assert digest == "801f88280068f01c16cd07fa3e871366e88565d38bbd1ed0fa0e449a093a227b"


@pytest.mark.slow
def test_migrate_concurrent_with_first_use(empty_dsn, dsn):
    def run_command(name):
        with start_command(empty_dsn, name) as process:
            return finish_command(process)

    with ThreadPoolExecutor(4) as pool:
        outcomes = list(pool.map(run_command, ["migrate", "runs", "migrate", "runs"]))
    assert [exit_status for exit_status, _ in outcomes] == [0] * 4, outcomes
    assert execute_query(empty_dsn, "TABLE optics.alembic_version") == [(HEAD_REVISION, read_sql_files().digest)]
    assert execute_query(empty_dsn, SCHEMA_CONTENTS) == execute_query(dsn, SCHEMA_CONTENTS)


def test_migration_script_equals_migrate(empty_dsn, dsn, run_cli):
    script = run_cli("migrate", "--sql", "--dsn", empty_dsn).stdout
    assert fetch_scalar(empty_dsn, "SELECT to_regnamespace('optics')") is None
    execute_query(empty_dsn, script)
    assert execute_query(empty_dsn, SCHEMA_CONTENTS) == execute_query(dsn, SCHEMA_CONTENTS)
    execute_query(empty_dsn, run_cli("migrate", "--sql", "--dsn", empty_dsn).stdout)
    assert execute_query(empty_dsn, SCHEMA_CONTENTS) == execute_query(dsn, SCHEMA_CONTENTS)


def test_first_use_ignores_other_alembic_version_table(empty_dsn):
    execute_query(empty_dsn, "CREATE TABLE alembic_version AS SELECT 'other' AS version_num")
    assert pgoptics.connect(empty_dsn).runs() == []
    assert execute_query(empty_dsn, "TABLE public.alembic_version") == [("other",)]


def test_check_does_not_create_schema(empty_dsn, run_cli):
    assert "never ran" in run_cli("check", "nightly", "--dsn", empty_dsn, status=1).stdout
    assert fetch_scalar(empty_dsn, "SELECT to_regnamespace('optics')") is None


@pytest.mark.parametrize(
    ("revision", "arguments", "hint"),
    [
        ("9999", ["run", "t"], "upgrade pgoptics"),
        ("9999", ["migrate"], "upgrade pgoptics"),
        ("9999", ["worker"], "upgrade pgoptics"),
        ("0000", ["runs"], "run `pgoptics migrate`"),
    ],
)
def test_command_rejects_other_revision(connection, run_cli, revision, arguments, hint):
    connection.execute(t"UPDATE optics.alembic_version SET version_num = {revision}")
    try:
        assert hint in run_cli(*arguments, status=1, timeout=60).stderr.splitlines()[-1]
    finally:
        connection.execute(t"UPDATE optics.alembic_version SET version_num = {HEAD_REVISION}")


def test_command_on_revision_0001_requests_migrate(empty_dsn, dsn, run_cli):
    execute_query(empty_dsn, "CREATE SCHEMA optics;" + render_revisions(None, "0001"))
    line = run_cli("runs", "--dsn", empty_dsn, status=1).stderr.splitlines()[-1]
    assert line == (
        f"error: the optics schema is at version 0001, but this pgoptics requires {HEAD_REVISION}: "
        "run `pgoptics migrate`"
    )
    pgoptics.connect(empty_dsn).migrate()
    assert execute_query(empty_dsn, SCHEMA_CONTENTS) == execute_query(dsn, SCHEMA_CONTENTS)


def test_changed_function_requests_migrate(empty_dsn, migrate_with_files):
    migrate_with_files(define_helper())
    database = pgoptics.connect(empty_dsn)
    for operation in (database.runs, database.work, lambda: database.check("a"), lambda: database.run("a")):
        with pytest.raises(pgoptics.PgopticsError, match=r"SQL functions .* differ .*: run `pgoptics migrate`$"):
            operation()
    database.migrate()
    assert database.runs() == []


def test_migrate_records_every_helper(connection):
    recorded_signatures = execute_query(connection, "SELECT signature FROM optics._helper_function")
    assert sorted(recorded_signatures) == sorted(execute_query(connection, HELPER_SIGNATURES))


def test_migrate_drops_only_recorded_helpers(empty_dsn, dsn, migrate_with_files):
    migrate_with_files(define_helper())
    execute_query(empty_dsn, "CREATE FUNCTION optics._get_probe(integer) RETURNS integer RETURN 2")
    migrate_with_files({})
    extra_signatures = set(execute_query(empty_dsn, HELPER_SIGNATURES)) - set(execute_query(dsn, HELPER_SIGNATURES))
    assert extra_signatures == {("optics._get_probe(integer)",)}


def test_migrate_keeps_helper_with_changed_body(empty_dsn, migrate_with_files):
    migrate_with_files(define_helper())
    execute_query(empty_dsn, "CREATE VIEW user_view AS SELECT optics._get_probe()")
    migrate_with_files(define_helper(body="2"))
    assert fetch_scalar(empty_dsn, "TABLE user_view") == 2


def test_migrate_replaces_helper_with_changed_declaration(empty_dsn, migrate_with_files):
    view = {"views/probe.sql": "CREATE OR REPLACE VIEW optics.probe AS SELECT optics._get_probe()::text AS value;"}
    migrate_with_files(define_helper() | view)
    execute_query(empty_dsn, "CREATE VIEW user_view AS TABLE optics.probe")
    signatures = sorted(execute_query(empty_dsn, HELPER_SIGNATURES))
    migrate_with_files(define_helper("boolean", "true") | view)
    assert fetch_scalar(empty_dsn, "TABLE user_view") == "true"
    assert sorted(execute_query(empty_dsn, HELPER_SIGNATURES)) == signatures


def test_migrate_rolls_back_if_user_view_calls_obsolete_helper(empty_dsn, migrate_with_files):
    migrate_with_files(define_helper())
    execute_query(empty_dsn, "CREATE VIEW user_view AS SELECT optics._get_probe()")
    contents = execute_query(empty_dsn, SCHEMA_CONTENTS)
    with pytest.raises(pgoptics.DatabaseError, match=r"view user_view depends on .*_get_probe") as raised:
        migrate_with_files({})
    assert "CASCADE" not in str(raised.value)
    assert execute_query(empty_dsn, SCHEMA_CONTENTS) == contents
    assert fetch_scalar(empty_dsn, "TABLE user_view") == 1


def test_public_functions_create_no_dependency_on_helpers(connection):
    # Inlining and argument defaults are expanded by the planner, so neither is stored in a view or a function body.
    query = """
    SELECT latest_id, optics.core_percentile(latest_id, 50), optics.key_text(1), optics.cancel(1),
        optics.submit('optics.run'), optics.publish(1, 'a')::text, optics.assign('a', NULL)::text
    FROM optics.latest('a') AS latest_id, optics.status, optics.dbscan(1, 1), optics.xi(1), optics.xi_tree(1),
        optics.hdbscan(1), optics.hdbscan_tree(1)
    """
    dependants = """
    SELECT DISTINCT pg_describe_object(classid, objid, 0)
    FROM pg_depend
    JOIN optics._helper_function ON refclassid = 'pg_proc'::regclass AND refobjid = signature::regprocedure
    """
    own_dependants = sorted(execute_query(connection, dependants))
    with connection.transaction():
        connection.execute(f"CREATE VIEW user_view AS {query}")
        connection.execute(f"CREATE FUNCTION user_function() RETURNS void BEGIN ATOMIC {query}; END")
        assert sorted(execute_query(connection, dependants)) == own_dependants
        raise psycopg.Rollback


def test_migrate_revokes_default_privileges_of_public(empty_dsn):
    execute_query(empty_dsn, "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC")
    execute_query(empty_dsn, "ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO PUBLIC")
    pgoptics.connect(empty_dsn).migrate()
    public_objects = """
    SELECT proname
    FROM pg_proc
    WHERE pronamespace = 'optics'::regnamespace AND has_function_privilege('public', oid, 'EXECUTE')
    UNION ALL
    SELECT relname
    FROM pg_class
    WHERE relnamespace = 'optics'::regnamespace AND has_table_privilege('public', oid, 'SELECT, INSERT, UPDATE, DELETE')
    UNION ALL
    SELECT 'the schema' WHERE has_schema_privilege('public', 'optics', 'USAGE, CREATE')
    """
    assert execute_query(empty_dsn, public_objects) == []


@pytest.mark.parametrize("role", ["public", "nobody's role"])
def test_grant_read_rejects_missing_role(run_cli, role):
    assert "does not exist" in run_cli("migrate", "--grant-read", role, status=2).stderr
