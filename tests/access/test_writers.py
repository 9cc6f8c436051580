"""Writers are isolated from each other: their names, locks, jobs and SECURITY DEFINER functions."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo
from psycopg.errors import CheckViolation, InsufficientPrivilege

import pgoptics
from pgoptics.db.connection import Server
from pgoptics.jobs.lease import acquire_lease
from support.queries import execute_query, fetch_scalar, fetch_status
from support.tables import create_blob_table

pytestmark = pytest.mark.database

# Every other SECURITY DEFINER function must take a run_id, and reject another role's run.
FUNCTIONS_WITHOUT_RUN_ID = frozendict(
    {
        "_delete_abandoned_rows": "removes only what no run can use",
        "_drop_obsolete_table": "removes only what no run can use",
        "_list_obsolete_tables": "returns only what pg_class shows",
        "_prune_runs": "selects the caller's runs",
        "share": "shares the caller's runs",
    }
)


@pytest.fixture(scope="module", autouse=True)
def source_table(get_dsn):
    create_blob_table(get_dsn("postgres"), "places", 30)
    execute_query(get_dsn("postgres"), 'GRANT SELECT ON places TO admin, maker, "other writer", reader')


def test_writer_owns_nothing_in_schema(get_dsn):
    pgoptics.connect(get_dsn("maker")).run("places", name="owned")
    owners = """
    SELECT relowner::regrole::text FROM pg_class WHERE relnamespace = 'optics'::regnamespace
    UNION
    SELECT proowner::regrole::text FROM pg_proc WHERE pronamespace = 'optics'::regnamespace
    """
    assert execute_query(get_dsn("maker"), owners) == [("owner",)]


def test_every_definer_function_checks_its_caller(get_dsn):
    run_id = pgoptics.connect(get_dsn("maker")).run("places", name="definer").id
    functions = execute_query(
        get_dsn("admin"),
        """
        SELECT proname, proconfig, proargnames[:pronargs], proargtypes::regtype[]::text[], prorettype::regtype::text
        FROM pg_proc
        WHERE pronamespace = 'optics'::regnamespace AND prosecdef
        """,
    )
    assert FUNCTIONS_WITHOUT_RUN_ID.keys() < {name for name, *_ in functions}
    for name, settings, argument_names, argument_types, return_type in functions:
        assert "search_path=pg_catalog, pg_temp" in settings, name
        if return_type == "trigger":
            statement = f"""
            CREATE TEMPORARY TABLE copied_run AS SELECT * FROM optics.run LIMIT 0;
            CREATE TRIGGER copied_trigger AFTER INSERT ON copied_run FOR EACH ROW EXECUTE FUNCTION optics.{name}();
            INSERT INTO copied_run (id, name, owned_by) VALUES ({run_id}, 'copied', current_user)
            """
        else:
            values = {"boolean": "true", "text": "'a'", "bigint": "1"}
            arguments = [
                f"{run_id if argument_name == 'run_id' else values.get(type_name, 'NULL')}::{type_name}"
                for argument_name, type_name in zip(argument_names or [], argument_types, strict=True)
            ]
            statement = f"SELECT optics.{name}({', '.join(arguments)})"
        for role in ["reader"] if name in FUNCTIONS_WITHOUT_RUN_ID else ["reader", "other writer"]:
            with pytest.raises(InsufficientPrivilege, match=r"no write access|does not own run|must be a trigger on"):
                execute_query(get_dsn(role), statement)


def test_writer_cannot_forge_identity_or_access(get_dsn):
    maker_run_id = pgoptics.connect(get_dsn("maker")).run("places", name="forged").id
    other_dsn = get_dsn("other writer")
    run_id = pgoptics.connect(other_dsn).run("places", name="forged").id
    for statement in (
        t"INSERT INTO optics.run (name, state, submitted_by) VALUES ('x', 'queued', 'maker')",
        t"INSERT INTO optics.run (name, state, owned_by) VALUES ('x', 'done', 'maker')",
        t"INSERT INTO optics.run (id, name, state) OVERRIDING SYSTEM VALUE VALUES (99999, 'x', 'done')",
        t"UPDATE optics.run SET owned_by = 'maker' WHERE id = {run_id}",
        t"UPDATE optics.run SET name = 'renamed' WHERE id = {run_id}",
        t"UPDATE optics.run SET format_version = 1 WHERE id = {run_id}",
        t"INSERT INTO optics.run (name, state, format_version, source_table) VALUES ('x', 'done', 1, 'places')",
        t"UPDATE optics.run SET source_dependencies = '[]' WHERE id = {run_id}",
        t"INSERT INTO optics.run_share VALUES ('forged', 'maker', 'stranger')",
        t"INSERT INTO optics.run_group VALUES ({maker_run_id}, 1, 'x', 0, 0)",
        t"INSERT INTO optics.publication (table_schema, table_name, run_id) VALUES ('public', 'x', {maker_run_id})",
        t"SELECT optics._add_to_run_set(ARRAY[{maker_run_id}::bigint], 'stranger', NULL)",
        t"SELECT optics._delete_runs(ARRAY[{maker_run_id}::bigint])",
    ):
        with pytest.raises(InsufficientPrivilege):
            execute_query(other_dsn, statement)


def test_name_means_own_runs_or_else_those_of_its_first_user(get_dsn):
    maker, other_writer = (pgoptics.connect(get_dsn(role)) for role in ("maker", "other writer"))
    maker.run("places", name="nightly")
    other_id = other_writer.run("places", name="nightly").id
    maker_id = maker.run("places", name="nightly", keep=1).id
    with pytest.raises(pgoptics.PgopticsError, match="min_rows"):
        other_writer.run("places", name="nightly", min_rows=1000)
    forgery = "UPDATE optics.run SET finished_at = finished_at + interval '1 year' WHERE name = 'nightly'"
    execute_query(get_dsn("other writer"), forgery)
    for role, expected in {"maker": maker_id, "other writer": other_id, "reader": maker_id, "admin": maker_id}.items():
        assert fetch_scalar(get_dsn(role), "SELECT optics.latest('nightly')") == expected
        health = pgoptics.connect(get_dsn(role)).check("nightly")
        assert (health.last_success_id, health.problem is None) == (expected, role != "other writer")


def test_running_name_does_not_block_other_writer(get_dsn):
    maker_dsn = get_dsn("maker")
    with acquire_lease(Server.parse_dsn(maker_dsn), "overlapping"):
        statement = "INSERT INTO optics.run (name, state, started_at) VALUES ('overlapping', 'running', now())"
        execute_query(maker_dsn, statement)
        for role in ("other writer", "admin"):
            pgoptics.connect(get_dsn(role)).run("places", name="overlapping", keep=1)
        with pytest.raises(pgoptics.AlreadyRunning):
            pgoptics.connect(maker_dsn).run("places", name="overlapping")
        assert fetch_status(maker_dsn, "overlapping") == ("running", None)


def test_open_transaction_does_not_block_runs_of_same_source(get_dsn):
    with psycopg.connect(get_dsn("maker")) as connection:
        connection.execute("SELECT optics.cancel(optics.submit('places', 'uncommitted'))")
        for role in ("maker", "other writer"):
            dsn = make_conninfo(get_dsn(role), options="-c lock_timeout=5s")
            run_id = pgoptics.connect(dsn).run("places", name="unblocked").id
            assert fetch_scalar(get_dsn("reader"), t"SELECT count(*) FROM optics.dbscan({run_id}, 100)") == 30


def test_run_under_set_role_belongs_to_that_role(get_dsn):
    database = pgoptics.connect(make_conninfo(get_dsn("postgres"), options="-c role=maker"))
    run_ids = [database.run("places", name="set role", keep=1).id for _ in range(2)]
    assert [record.id for record in database.runs("set role")] == run_ids[1:]
    with pytest.raises(pgoptics.DatabaseError, match="does not own"):
        pgoptics.connect(make_conninfo(get_dsn("postgres"), options="-c role=other\\ writer")).drop(run_ids[1])


def test_name_of_dropped_publication_is_free_for_other_writer(get_dsn):
    create_blob_table(get_dsn("maker"), "private_places", 30)
    pgoptics.connect(get_dsn("maker")).run("private_places", into="reused_labels", cut=100)
    other_writer = pgoptics.connect(get_dsn("other writer"))
    with pytest.raises(pgoptics.PgopticsError, match="reused_labels"):
        other_writer.run("places", into="reused_labels", cut=100)
    execute_query(get_dsn("maker"), "DROP TABLE reused_labels, reused_labels_clusters")
    other_writer.run("places", into="reused_labels", cut=100)


@pytest.mark.parametrize("source_options", [{"user": "postgres"}, {"user": "postgres", "options": "-c role=maker"}])
def test_worker_rejects_source_dsn_of_other_role(get_dsn, source_options):
    maker_dsn = get_dsn("maker")
    maker = pgoptics.connect(maker_dsn)
    execute_query(maker_dsn, "SELECT optics.submit('places', 'delegated')")
    with pytest.raises(pgoptics.InputError, match="submitter's role 'maker', got 'postgres'"):
        maker.work(once=True, source_dsn=make_conninfo(maker_dsn, **source_options))
    assert fetch_status(maker_dsn, "delegated") == ("queued", None)
    maker.work(once=True, source_dsn=maker_dsn)
    assert fetch_status(maker_dsn, "delegated") == ("done", None)


def test_demoted_administrator_keeps_its_runs_and_readers(get_dsn):
    execute_query(get_dsn("postgres"), "CREATE ROLE demoted LOGIN IN ROLE owner; GRANT SELECT ON places TO demoted")
    demoted = pgoptics.connect(get_dsn("demoted"))
    demoted.run("places", name="demoted job")
    execute_query(get_dsn("postgres"), "REVOKE owner FROM demoted")
    pgoptics.connect(get_dsn("admin")).migrate(grant_write="demoted")
    run_id = demoted.run("places", name="demoted job", keep=1).id
    reader = pgoptics.connect(get_dsn("reader"))
    assert [record.id for record in reader.runs("demoted job")] == [reader.get_run("demoted job").id] == [run_id]


@pytest.mark.parametrize("assignment", [t"state = 'queued'", t"max_attempts = 2"])
def test_run_under_set_role_cannot_be_queued(get_dsn, assignment):
    role_dsn = make_conninfo(get_dsn("postgres"), options="-c role=maker")
    statement = "INSERT INTO optics.run (name, state, attempts) VALUES ('requeued', 'running', 1) RETURNING id"
    run_id = fetch_scalar(role_dsn, statement)
    with pytest.raises(CheckViolation, match="job_is_owned_by_submitter"):
        execute_query(get_dsn("maker"), t"UPDATE optics.run SET {assignment:q} WHERE id = {run_id}")
    execute_query(get_dsn("maker"), t"SELECT optics.cancel({run_id})")


@pytest.mark.parametrize("timestamp", ["infinity", "-infinity", "10000-01-01", "0001-01-01 BC"])
def test_timestamp_outside_client_range_is_rejected(get_dsn, timestamp):
    for column in ("submitted_at", "retry_at", "started_at", "heartbeat_at", "snapshot_at", "finished_at"):
        statement = t"INSERT INTO optics.run (name, state, {column:i}) VALUES ('x', 'running', {timestamp})"
        with pytest.raises(CheckViolation, match=f"{column}_in_range"):
            execute_query(get_dsn("maker"), statement)


def test_domain_constraint_of_writer_does_not_run_as_other_role(get_dsn):
    execute_query(
        get_dsn("maker"),
        """
        CREATE DOMAIN maker_key AS text CHECK (current_user = 'maker');
        CREATE TABLE domain_places AS SELECT id::text::maker_key AS id, geom FROM places
        """,
    )
    run_id = pgoptics.connect(get_dsn("maker")).run("domain_places", key="id").id
    for role, expected in {"maker": "maker_key", "admin": "text"}.items():
        table = f"{role}_domain_labels"
        execute_query(get_dsn(role), t"SELECT optics.publish({run_id}, {table}, cut => 100)")
        assert fetch_scalar(get_dsn(role), t"SELECT pg_typeof(id)::text FROM {table:i} LIMIT 1") == expected


def test_administrator_cannot_publish_private_run_into_table_of_writer(get_dsn):
    pgoptics.connect(get_dsn("maker")).run("places", name="target", into="maker_labels", cut=100)
    execute_query(get_dsn("maker"), "GRANT ALL ON maker_labels, maker_labels_clusters TO admin")
    create_blob_table(get_dsn("admin"), "admin_places", 60)
    admin = pgoptics.connect(get_dsn("admin"))
    with pytest.raises(pgoptics.PgopticsError, match="is owned by role maker"):
        admin.run("admin_places", into="maker_labels", cut=100)
    run_id = admin.run("admin_places").id
    statement = t"SELECT optics.publish({run_id}, 'maker_labels', cut => 100)"
    with pytest.raises(InsufficientPrivilege, match="is owned by role maker"):
        execute_query(get_dsn("admin"), statement)
    assert fetch_scalar(get_dsn("maker"), "SELECT count(*) FROM maker_labels") == 30
    execute_query(get_dsn("admin"), "GRANT SELECT ON admin_places TO maker")
    execute_query(get_dsn("admin"), statement)


@pytest.mark.parametrize("is_restored", [False, True])
def test_new_role_does_not_inherit_runs_of_dropped_role(get_dsn, is_restored):
    role = f"recreated_{is_restored}"
    superuser_dsn, admin = get_dsn("postgres"), pgoptics.connect(get_dsn("admin"))
    execute_query(superuser_dsn, t"CREATE ROLE {role:i} LOGIN; GRANT SELECT ON places TO {role:i}")
    admin.migrate(grant_write=role)
    writer = pgoptics.connect(get_dsn(role))
    run_id = writer.run("places", name=role).id
    writer.share(role, "guest")
    execute_query(get_dsn(role), t"SELECT optics.submit('places', {role})")
    if is_restored:
        execute_query(superuser_dsn, t"UPDATE optics._run_name SET owner_oid = 1, table_oid = 1 WHERE name = {role}")
    admin.migrate(grant_write=role)
    assert writer.get_run(role).id == run_id

    execute_query(superuser_dsn, t"DROP OWNED BY {role:i}; DROP ROLE {role:i}; CREATE ROLE {role:i} LOGIN")
    admin.migrate(grant_read=role)
    query = t"""
    SELECT (SELECT count(*) FROM optics.run WHERE name = {role}), count(*) FROM optics.ordering WHERE run_id = {run_id}
    """
    for reader, expected in {role: (0, 0), "guest": (0, 0), "reader": (2, 30), "admin": (2, 30)}.items():
        assert execute_query(get_dsn(reader), query) == [expected]
