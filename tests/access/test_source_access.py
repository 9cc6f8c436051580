"""Which runs a reader sees because it may read all of their source."""

import itertools

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics.jobs import runner
from support.queries import execute_query, fetch_scalar
from support.servers import create_temporary_database
from support.tables import create_blob_table

pytestmark = pytest.mark.database

SCHEMA_NUMBERS = itertools.count()
GRANT = "GRANT SELECT ON points TO reader;"
VIEW = "GRANT SELECT ON source_view TO maker, reader;"
ROW_SECURITY = "ALTER TABLE points ENABLE ROW LEVEL SECURITY; CREATE POLICY all_rows ON points TO maker USING (true);"


class Scenario:
    """A schema with the tables `points` and `secret`, which maker may read."""

    def __init__(self, get_dsn):
        self.get_dsn = get_dsn
        self.schema = f"scenario_{next(SCHEMA_NUMBERS)}"
        self.execute_setup(f"CREATE SCHEMA {self.schema}; GRANT USAGE ON SCHEMA {self.schema} TO reader")
        create_blob_table(self.get_schema_dsn("postgres"), "points", 30)
        self.execute_setup(f"""
        CREATE TABLE secret AS SELECT 3 AS id, 'classified' AS note;
        GRANT ALL ON SCHEMA {self.schema} TO maker;
        GRANT SELECT ON points, secret TO maker
        """)
        self.maker = pgoptics.connect(self.get_schema_dsn("maker"))

    def get_schema_dsn(self, role):
        return make_conninfo(self.get_dsn(role), options=f"-c search_path={self.schema},public")

    def execute_setup(self, statements):
        execute_query(self.get_schema_dsn("postgres"), statements.replace("{schema}", self.schema))

    def make_run(self, table="points", **options):
        return self.maker.run(table, name=self.schema, key="id", **options)

    def is_visible(self, run_id, role="reader"):
        [(has_run, has_ordering, has_group)] = execute_query(
            self.get_dsn(role),
            t"""
            SELECT EXISTS (SELECT FROM optics.run WHERE id = {run_id}),
                EXISTS (SELECT FROM optics.ordering WHERE run_id = {run_id}),
                EXISTS (SELECT FROM optics.run_group WHERE run_id = {run_id})
            """,
        )
        assert has_run == has_ordering == has_group
        return has_run


@pytest.fixture
def scenario(get_dsn):
    return Scenario(get_dsn)


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("SELECT", False),
        (GRANT, True),
        ("GRANT SELECT ON points TO PUBLIC", True),
        (GRANT + "ALTER TABLE points ADD note text; TRUNCATE points", True),
        (GRANT + "REVOKE SELECT ON points FROM reader", False),
        ("GRANT SELECT (id, at) ON points TO reader", False),
        (GRANT + "REVOKE USAGE ON SCHEMA {schema} FROM reader", False),
        (GRANT + ROW_SECURITY, False),
        (GRANT + ROW_SECURITY + "CREATE POLICY some_rows ON points TO reader USING (id < 10)", False),
        (ROW_SECURITY + "ALTER TABLE points OWNER TO reader", True),
        (ROW_SECURITY + "ALTER TABLE points OWNER TO reader, FORCE ROW LEVEL SECURITY", False),
        ("DROP TABLE points; CREATE TABLE points (id bigint, at timestamptz, geom geometry);" + GRANT, False),
        ("ALTER TABLE points RENAME TO old_points; ALTER TABLE secret RENAME TO points;" + GRANT, False),
        ("ALTER TABLE points DROP geom, ADD geom geometry;" + GRANT, False),
    ],
)
def test_run_follows_current_privileges_on_table(scenario, statements, expected):
    run_id = scenario.make_run().id
    scenario.execute_setup(statements)
    assert scenario.is_visible(run_id) is expected
    assert scenario.is_visible(run_id, "maker")
    assert not scenario.is_visible(run_id, "stranger")


@pytest.mark.parametrize(
    ("definition", "later_statements", "expected"),
    [
        ("AS SELECT id, ST_Translate(geom, 1, 1) AS geom FROM points WHERE at < now()", "", True),
        ("AS TABLE points", "CREATE OR REPLACE VIEW source_view AS SELECT * FROM points WHERE id < 5", False),
        ("AS TABLE points", "ALTER VIEW source_view OWNER TO stranger", False),
        ("AS TABLE points", "ALTER VIEW source_view SET (security_invoker)", False),
        ("WITH (security_invoker) AS TABLE points", "", False),
        ("WITH (security_invoker) AS TABLE points", GRANT, True),
        ("WITH (security_invoker) AS TABLE points", GRANT + ROW_SECURITY, False),
        ("AS SELECT * FROM points WHERE current_user = 'maker'", GRANT, False),
        ("AS SELECT * FROM points WHERE pg_has_role('maker', 'USAGE')", GRANT, False),
        ("AS SELECT * FROM points WHERE current_setting('app.tenant', true) IS NULL", GRANT, False),
        ("AS SELECT * FROM points WHERE is_maker()", GRANT, False),
        ("AS SELECT * FROM points WHERE id IN (SELECT id FROM maker_view)", GRANT, False),
    ],
)
def test_run_follows_view(scenario, definition, later_statements, expected):
    scenario.execute_setup(f"""
    CREATE FUNCTION is_maker() RETURNS boolean IMMUTABLE RETURN session_user = 'maker';
    CREATE VIEW maker_view AS SELECT * FROM points WHERE session_user = 'maker';
    CREATE VIEW source_view {definition};
    {VIEW}
    """)
    run_id = scenario.make_run("source_view").id
    scenario.execute_setup(later_statements)
    assert scenario.is_visible(run_id) is expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("at < now() + interval '1 day' AND ST_X(geom) > 0 AND length(id::text) < 9 AND 'select' <> 'table'", True),
        ("id NOT IN (SELECT id FROM secret)", False),
        ("EXISTS (TABLE secret)", False),
        ("id <> get_secret_id()", False),
        ('id <> "get_secret_id" /* ( */ ()', False),
        ("points.is_not_secret", False),
        ("id <@#> 1", False),
        ("table_to_xml('secret', true, true, '') IS NOT NULL", False),
    ],
)
def test_run_follows_filter(scenario, where, expected):
    scenario.execute_setup(f"""
    CREATE FUNCTION get_secret_id() RETURNS integer IMMUTABLE RETURN (SELECT id FROM secret);
    CREATE FUNCTION is_not_secret(point points) RETURNS boolean STABLE RETURN point.id <> get_secret_id();
    CREATE FUNCTION differs(a bigint, b integer) RETURNS boolean STABLE RETURN a <> get_secret_id();
    CREATE OPERATOR <@#> (FUNCTION = differs, LEFTARG = bigint, RIGHTARG = integer);
    {GRANT}
    """)
    assert scenario.is_visible(scenario.make_run(where=where).id) is expected
    scenario.execute_setup("DROP FUNCTION get_secret_id CASCADE")


def test_error_that_quotes_another_table_is_hidden(scenario):
    scenario.execute_setup(GRANT)
    with pytest.raises(pgoptics.InputError, match="classified"):
        scenario.make_run(where="id > (SELECT note::integer FROM secret)")
    assert pgoptics.connect(scenario.get_dsn("reader")).runs(scenario.schema) == []


def test_resubmitted_job_hides_error_of_earlier_source(scenario):
    scenario.execute_setup(GRANT)
    maker_dsn = scenario.get_schema_dsn("maker")
    run_id = fetch_scalar(maker_dsn, t"SELECT optics.submit('secret', {scenario.schema})")
    execute_query(maker_dsn, t"UPDATE optics.run SET error = 'classified' WHERE id = {run_id}")
    execute_query(maker_dsn, t"SELECT optics.submit('points', {scenario.schema})")
    [record] = pgoptics.connect(scenario.get_dsn("reader")).runs(scenario.schema)
    scenario.maker.drop(run_id)
    assert "classified" not in record.error


def test_foreign_table_and_its_parent_have_no_dependencies(scenario):
    scenario.execute_setup("""
    CREATE FOREIGN DATA WRAPPER {schema};
    CREATE SERVER {schema} FOREIGN DATA WRAPPER {schema};
    CREATE FOREIGN TABLE foreign_points () INHERITS (points) SERVER {schema};
    CREATE VIEW source_view AS TABLE points
    """)
    query = """
    SELECT optics._list_source_dependencies(relation) IS NULL
    FROM unnest('{foreign_points, points, source_view, secret}'::regclass[]) AS relation
    """
    assert execute_query(scenario.get_schema_dsn("maker"), query) == [(True,), (True,), (True,), (False,)]


def test_remote_source_is_hidden_despite_local_table_of_its_name(scenario):
    scenario.execute_setup(GRANT)
    with create_temporary_database(scenario.get_dsn("postgres")) as remote_dsn:
        execute_query(remote_dsn, f"CREATE EXTENSION postgis; CREATE SCHEMA {scenario.schema}")
        table = f"{scenario.schema}.points"
        create_blob_table(remote_dsn, table, 30)
        scenario.make_run(table, source_dsn=remote_dsn)
        with pytest.raises(pgoptics.PgopticsError, match="min_rows"):
            scenario.make_run(table, source_dsn=remote_dsn, min_rows=1000)
    assert pgoptics.connect(scenario.get_dsn("reader")).runs(scenario.schema) == []
    assert scenario.is_visible(scenario.make_run(source_dsn=scenario.get_schema_dsn("maker")).id)


def test_share_covers_past_and_future_runs_of_sharer_only(scenario):
    scenario.execute_setup('GRANT USAGE ON SCHEMA {schema} TO PUBLIC; GRANT SELECT ON points TO "other writer"')
    earlier_id = scenario.make_run().id
    assert [scenario.maker.share(scenario.schema, "guest") for _ in range(2)] == [True, False]
    later_id = scenario.make_run().id
    other_name_id = scenario.maker.run("points").id
    other_writer_id = pgoptics.connect(scenario.get_schema_dsn("other writer")).run("points", name=scenario.schema).id
    run_ids = (earlier_id, later_id, other_name_id, other_writer_id)
    assert [scenario.is_visible(run_id, "guest") for run_id in run_ids] == [True, True, False, False]
    assert scenario.maker.share(scenario.schema, "guest", revoke=True)
    assert not any(scenario.is_visible(run_id, "guest") for run_id in run_ids)


@pytest.mark.parametrize(
    ("role", "expected"), [("nobody", "role 'nobody' does not exist"), ("pg_monitor", "migrate --grant-read")]
)
def test_share_rejects_role(scenario, role, expected):
    scenario.make_run()
    with pytest.raises(pgoptics.InputError, match=expected):
        scenario.maker.share(scenario.schema, role)


def test_large_run_has_no_readable_partition(scenario):
    create_blob_table(scenario.get_schema_dsn("maker"), "large_points", 12_000)
    run_id = scenario.make_run("large_points").id
    query = t"SELECT DISTINCT tableoid::regclass::text FROM optics.ordering WHERE run_id = {run_id}"
    partition = fetch_scalar(scenario.get_dsn("maker"), query)
    assert "shared" not in partition
    assert not scenario.is_visible(run_id, "stranger")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        execute_query(scenario.get_dsn("stranger"), f"TABLE {partition}")
    statements = f"SET ROLE pg_read_all_data; SELECT count(*) FROM {partition}"
    with psycopg.connect(scenario.get_dsn("postgres")) as connection:
        assert connection.execute(statements).set_result(-1).fetchone() == (0,)


@pytest.mark.parametrize(("statements", "expected"), [(GRANT, {"reader"}), (GRANT + ROW_SECURITY, set())])
def test_output_tables_get_default_privileges_only_for_readers_of_source(scenario, statements, expected):
    scenario.execute_setup(f"""
    {statements}
    ALTER DEFAULT PRIVILEGES FOR ROLE maker IN SCHEMA {{schema}} GRANT SELECT ON TABLES TO reader, stranger, PUBLIC
    """)
    scenario.make_run(into="labels", cut=100)
    scenario.maker.assign("labels", "points", into="assigned")
    maker_dsn = scenario.get_schema_dsn("maker")

    def list_readers(table):
        roles = "reader", "stranger", "guest"
        return {
            role for role in roles if fetch_scalar(maker_dsn, t"SELECT has_table_privilege({role}, {table}, 'SELECT')")
        }

    assert [list_readers(table) for table in ("labels", "labels_clusters", "assigned")] == [expected] * 3
    execute_query(maker_dsn, "GRANT SELECT ON labels TO guest")
    scenario.make_run(into="labels", cut=100)
    assert list_readers("labels") == expected | {"guest"}


def test_reader_cut_does_no_work_per_run_or_row(scenario):
    scenario.execute_setup(GRANT)
    scenario.make_run()

    def count_work():
        """Return the evaluations of the visible set, and the rows that a cut reads from tables other than orderings."""
        with psycopg.connect(scenario.get_dsn("postgres")) as connection:
            connection.execute("SET LOCAL track_functions = 'all'; SET LOCAL ROLE reader")
            connection.execute(t"SELECT * FROM optics.dbscan(optics.latest({scenario.schema}), 100)")
            return connection.execute("""
            SELECT pg_stat_get_xact_function_calls('optics._get_visible_runs'::regproc),
                sum(seq_tup_read + idx_tup_fetch)
            FROM pg_stat_xact_user_tables
            WHERE schemaname = 'optics' AND relname !~ 'ordering'
            """).fetchone()

    call_count, row_count = count_work()
    assert call_count < 10
    execute_query(
        scenario.get_schema_dsn("maker"),
        t"""
        INSERT INTO optics.run (name, state, source_oid, finished_at)
        SELECT {scenario.schema}, 'done', 'points'::regclass, '2000-01-01' FROM generate_series(1, 1000)
        """,
    )
    scenario.execute_setup("VACUUM ANALYZE optics.run, optics._run_set, optics._run_name")
    later_call_count, later_row_count = count_work()
    assert later_call_count == call_count
    assert later_row_count < row_count + 300  # the planner may choose other plans


@pytest.mark.parametrize("is_narrowed", [False, True])
def test_view_narrowed_during_publishing_run_needs_share(scenario, monkeypatch, is_narrowed):
    scenario.execute_setup("CREATE VIEW source_view AS TABLE points;" + VIEW)
    order_table = runner.order_table

    def order_and_narrow(*arguments, **options):
        ordering = order_table(*arguments, **options)
        if is_narrowed:
            scenario.execute_setup("CREATE OR REPLACE VIEW source_view AS SELECT * FROM points WHERE id < 5")
        return ordering

    monkeypatch.setattr(runner, "order_table", order_and_narrow)
    run_id = scenario.make_run("source_view", into="labels", cut=100).id
    assert scenario.is_visible(run_id) is not is_narrowed
