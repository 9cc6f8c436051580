"""The privileges of administrators, readers and other roles, none of which is a superuser."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import InsufficientPrivilege

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.processes import finish_command, start_command, wait_until
from support.queries import execute_query, fetch_scalar, fetch_status, list_orphaned_tables
from support.servers import start_temporary_server
from support.tables import create_blob_table

pytestmark = pytest.mark.database


@pytest.fixture(scope="module")
def get_dsn():
    """Return a role's DSN. alice and bob are administrators, and only alice may read `secret`."""
    with start_temporary_server(install_binaries()) as instance:
        for table in ("common", "secret", "row_secured"):
            create_blob_table(instance.url, table)
        execute_query(
            instance.url,
            """
            CREATE ROLE owner;
            CREATE SCHEMA optics AUTHORIZATION owner;
            CREATE ROLE alice LOGIN IN ROLE owner;
            CREATE ROLE bob LOGIN IN ROLE owner;
            CREATE ROLE "the viewer" LOGIN;
            CREATE ROLE unprivileged LOGIN;
            GRANT CREATE ON SCHEMA public TO alice, bob;
            GRANT SELECT ON common, row_secured TO alice, bob;
            GRANT SELECT ON common TO "the viewer";
            GRANT SELECT ON secret TO alice;
            ALTER TABLE row_secured ENABLE ROW LEVEL SECURITY;
            CREATE POLICY first_rows ON row_secured TO bob USING (id <= 100)
            """,
        )
        pgoptics.connect(make_conninfo(instance.url, user="alice")).migrate(["the viewer"])
        yield lambda role: make_conninfo(instance.url, user=role)


def process_queue(dsn):
    return pgoptics.connect(dsn).work(once=True)


@pytest.mark.slow
def test_administrators_share_schema(get_dsn):
    bob_dsn = get_dsn("bob")
    alice, bob = pgoptics.connect(get_dsn("alice")), pgoptics.connect(bob_dsn)
    alice.run("common", name="shared")
    with start_command(get_dsn("alice"), "run", "common", "--name", "shared", pause_stage="publish"):
        assert list_orphaned_tables(bob_dsn) != []
        bob.migrate(["the viewer"])
    wait_until(lambda: fetch_status(bob_dsn, "shared")[0] == "died")
    latest_run = bob.run("common", name="shared", keep=1, into="bob_labels")
    assert [record.submitted_by for record in alice.runs("shared")] == ["alice", "alice", "bob"]
    assert alice.get_run("shared").id == latest_run.id
    assert list_orphaned_tables(bob_dsn) == []
    owners = """
    SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'optics'::regnamespace
    UNION
    SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'optics'::regnamespace
    """
    assert execute_query(bob_dsn, owners) == [("owner",)]


def test_reader_can_extract_and_check_but_not_write(get_dsn):
    run_id = pgoptics.connect(get_dsn("alice")).run("common", name="readable").id
    viewer_dsn = get_dsn("the viewer")
    for call in (t"dbscan({run_id}, 100)", t"xi({run_id}, 0.1)", t"hdbscan({run_id})"):
        assert fetch_scalar(viewer_dsn, t"SELECT count(*) FROM optics.{call:q}") == 300
    assert pgoptics.connect(viewer_dsn).check("readable", "1h").problem is None
    for statement in ("SELECT optics.submit('optics.run')", "SELECT optics.cancel(1)", "DELETE FROM optics.ordering"):
        with pytest.raises(InsufficientPrivilege):
            execute_query(viewer_dsn, statement)
    with pytest.raises(pgoptics.DatabaseError, match="permission denied"):
        pgoptics.connect(viewer_dsn).drop(run_id)


def test_migrate_extends_function_grants_to_helpers_only(get_dsn):
    alice = pgoptics.connect(get_dsn("alice"))
    alice.run("common", name="granted")
    execute_query(
        get_dsn("postgres"),
        """
        CREATE ROLE "the analyst" LOGIN;
        GRANT USAGE ON SCHEMA optics TO "the analyst";
        GRANT SELECT ON optics.run, optics.run_group, optics.ordering, common TO "the analyst";
        GRANT EXECUTE ON FUNCTION optics.latest, optics.dbscan TO "the analyst"
        """,
    )
    alice.migrate()
    analyst_dsn = get_dsn("the analyst")
    assert fetch_scalar(analyst_dsn, "SELECT count(*) FROM optics.dbscan(optics.latest('granted'), 100)") == 300
    with pytest.raises(InsufficientPrivilege):
        execute_query(analyst_dsn, "SELECT optics.hdbscan(optics.latest('granted'))")
    for call in ("_drop_run(optics.latest('granted'))", "_create_staging_table(optics.latest('granted'), now(), NULL)"):
        with pytest.raises(InsufficientPrivilege):
            execute_query(analyst_dsn, f"SELECT optics.{call}")
    executable_functions = """
    SELECT proname FROM pg_proc WHERE pronamespace = 'optics'::regnamespace AND has_function_privilege(oid, 'EXECUTE')
    """
    assert execute_query(get_dsn("unprivileged"), executable_functions) == []


def test_unprivileged_role_is_denied_with_hint(get_dsn):
    with pytest.raises(InsufficientPrivilege):
        execute_query(get_dsn("unprivileged"), "SELECT optics.submit('secret')")
    with start_command(get_dsn("unprivileged"), "runs") as process:
        exit_status, stderr = finish_command(process)
    assert exit_status == 1
    assert "--grant-read" in stderr


def test_job_respects_row_level_security(get_dsn):
    bob_dsn = get_dsn("bob")
    run_id = fetch_scalar(bob_dsn, "SELECT optics.submit('row_secured', eps => 200, publish_into => 'partial')")
    assert process_queue(get_dsn("postgres")) == process_queue(get_dsn("alice")) == {"done": 0, "failed": 0}
    assert process_queue(bob_dsn) == {"done": 1, "failed": 0}
    stored_rows = t"SELECT count(*), max(point_id) FROM optics.ordering WHERE run_id = {run_id}"
    assert execute_query(bob_dsn, stored_rows) == [(100, 100)]
    assert fetch_scalar(bob_dsn, "SELECT count(*) FROM partial") == 100


def test_job_cannot_read_table_denied_to_submitter(get_dsn):
    alice_dsn, bob_dsn = get_dsn("alice"), get_dsn("bob")
    alice_job_id = fetch_scalar(alice_dsn, "SELECT optics.submit('common', 'alice job')")
    execute_query(alice_dsn, "SELECT optics.submit('secret', 'cancelled')")
    execute_query(bob_dsn, "SELECT optics.cancel(run_id) FROM optics.status WHERE name = 'cancelled'")
    bob_job_id = fetch_scalar(bob_dsn, "SELECT optics.submit('common', 'bob job')")
    secret_options = '{"table": "secret"}'
    for statement in (
        t"SELECT optics.submit('secret')",
        t"INSERT INTO optics.run (name, state, options, submitted_by) VALUES ('x', 'queued', '{{}}', 'alice')",
        t"UPDATE optics.run SET submitted_by = 'alice' WHERE id = {bob_job_id}",
        t"UPDATE optics.run SET options = {secret_options} WHERE id = {alice_job_id}",
        t"""UPDATE optics.run SET delivery = '{{"into": "copy"}}' WHERE id = {alice_job_id}""",
        t"UPDATE optics.run SET state = 'queued' WHERE name = 'cancelled'",
    ):
        with pytest.raises(InsufficientPrivilege):
            execute_query(bob_dsn, statement)

    # bob can modify only his own jobs, which only a worker with his privileges executes.
    execute_query(bob_dsn, t"UPDATE optics.run SET options = {secret_options} WHERE id = {bob_job_id}")
    execute_query(bob_dsn, "SELECT optics.submit('common', 'alice job', where_sql => 'id IN (SELECT id FROM secret)')")
    execute_query(bob_dsn, "CREATE VIEW bob_view AS TABLE secret; SELECT optics.submit('bob_view', key => '{id}')")
    assert process_queue(alice_dsn) == {"done": 1, "failed": 0}
    assert process_queue(bob_dsn) == {"done": 0, "failed": 3}
    assert all("permission denied" in fetch_status(bob_dsn, name)[1] for name in ("bob job", "alice job", "bob_view"))
    assert fetch_scalar(bob_dsn, t"SELECT count(*) FROM optics.ordering WHERE run_id > {alice_job_id}") == 0


def test_submit_rejects_set_role(get_dsn):
    statement = "SET ROLE bob; SELECT optics.submit('common', where_sql => 'EXISTS (TABLE secret)')"
    with pytest.raises(psycopg.Error, match="runs as its login role postgres"):
        execute_query(get_dsn("postgres"), statement)


def test_write_by_reader_names_required_grant(get_dsn):
    viewer = pgoptics.connect(get_dsn("the viewer"))
    for operation in (lambda: viewer.run("common"), lambda: viewer.drop(1), lambda: viewer.prune(1), viewer.work):
        with pytest.raises(pgoptics.DatabaseError, match="migrate --grant-write"):
            operation()


def test_multipart_ordering_is_read_cleaned_up_and_dropped_by_other_roles(get_dsn, monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.output.MIN_PART_ROWS", 100)
    bob_dsn = get_dsn("bob")
    alice, bob, viewer = (pgoptics.connect(get_dsn(role)) for role in ("alice", "bob", "the viewer"))
    create_blob_table(get_dsn("alice"), "large", 10_000)
    execute_query(get_dsn("alice"), "GRANT SELECT ON large TO PUBLIC")
    alice.migrate("the viewer")
    run_id = alice.run("large", 5, name="parts", workers=2).id
    part_tables = execute_query(bob_dsn, t"SELECT table_name FROM optics._ordering_table WHERE run_id = {run_id}")
    assert len(part_tables) == 2
    assert viewer.get_run("parts").ordering()["position"].tolist() == list(range(10_000))
    with pytest.raises(InsufficientPrivilege):
        execute_query(get_dsn("the viewer"), t"TABLE optics.{part_tables[0][0]:i}")

    with monkeypatch.context() as patch:  # fails after the parts are written, and skips the cleanup, as a crash would
        patch.setattr("pgoptics.ordering.output.attach_ordering", lambda *_: 1 / 0)
        patch.setattr("pgoptics.store.retention.drop_abandoned_output", lambda _: None)
        with pytest.raises(ZeroDivisionError):
            alice.run("large", 5, name="parts", workers=2)
    assert len(list_orphaned_tables(bob_dsn)) == 2
    bob.drop(run_id)
    assert list_orphaned_tables(bob_dsn) == []
