"""A run reads the rows that its SQLAlchemy Engine sees."""

from contextvars import ContextVar

import pytest
import sqlalchemy
from psycopg import ClientCursor
from psycopg.conninfo import conninfo_to_dict

import pgoptics
from pgoptics.embedded.server import install_binaries
from support.processes import wait_until
from support.queries import execute_query, fetch_scalar
from support.servers import start_temporary_server
from support.tables import create_blob_table

pytestmark = pytest.mark.database

CREATE_POLICY = """
CREATE ROLE tenant;
CREATE SCHEMA optics AUTHORIZATION tenant;
GRANT CREATE ON SCHEMA public TO tenant;
GRANT SELECT ON points TO tenant;
ALTER TABLE points ENABLE ROW LEVEL SECURITY;
CREATE POLICY first_rows ON points TO tenant
    USING (id <= coalesce(current_setting('app.max_id', true), '100')::int)
"""


@pytest.fixture(scope="module")
def superuser_dsn():
    with start_temporary_server(install_binaries()) as instance:
        execute_query(instance.url, "CREATE EXTENSION IF NOT EXISTS postgis")
        create_blob_table(instance.url, "points")
        execute_query(instance.url, CREATE_POLICY)
        pgoptics.connect(instance.url).migrate()
        yield instance.url


@pytest.fixture
def engine(superuser_dsn):
    """An Engine with one pooled connection, and driver options that pgoptics cannot work with."""
    arguments = conninfo_to_dict(superuser_dsn) | {"cursor_factory": ClientCursor}
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://", connect_args=arguments, pool_size=1, max_overflow=0, isolation_level="SERIALIZABLE"
    )
    yield engine
    engine.dispose()


def add_pool_hook(engine, event_name, get_statement):
    def execute_statement(driver_connection, *_):
        driver_connection.execute(get_statement())
        driver_connection.commit()

    sqlalchemy.event.listen(engine, event_name, execute_statement)


@pytest.mark.parametrize("options", [{}, {"tiles": 4, "workers": 2}, {"method": "sql"}])
def test_connect_hook_sets_role(engine, options):
    add_pool_hook(engine, "connect", lambda: "SET ROLE tenant")
    with engine.connect() as engine_connection:  # exhausts the Engine's own pool
        run = pgoptics.connect(engine).run("points", 30, **options)
        assert run.record.n_points == engine_connection.exec_driver_sql("SELECT count(*) FROM points").scalar() == 100
    assert run.verify(5)["n_points"] == 100


def test_checkout_hook_reads_context_variable_on_every_thread(engine):
    max_id = ContextVar("max_id")
    add_pool_hook(engine, "checkout", lambda: f"SET ROLE tenant; SET app.max_id = {max_id.get()}")
    with max_id.set(0):
        database = pgoptics.connect(engine)
    for row_count in (60, 200):
        with max_id.set(row_count):
            assert database.run("points", 30, tiles=4, workers=2).record.n_points == row_count


def test_engine_connect_hook_applies_to_assign_and_leaves_no_session(engine, superuser_dsn):
    @sqlalchemy.event.listens_for(engine, "engine_connect")
    def set_role(engine_connection):
        engine_connection.exec_driver_sql("SET ROLE tenant")

    database = pgoptics.connect(engine)
    database.run("points", 30, into="labels", cut=30)
    result = database.assign("labels", "points")
    assert result["n_assigned"] + result["n_noise"] == 100
    count_sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    wait_until(lambda: fetch_scalar(superuser_dsn, count_sessions) == 1)


def test_failing_hook_is_database_error(engine):
    add_pool_hook(engine, "connect", lambda: "SET ROLE absent")
    with pytest.raises(pgoptics.DatabaseError, match='the Engine cannot connect: role "absent" does not exist'):
        pgoptics.connect(engine)


def test_begin_hook_is_rejected(engine):
    sqlalchemy.event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("SET LOCAL ROLE tenant"))
    with pytest.raises(pgoptics.InputError, match="has a 'begin' hook"):
        pgoptics.connect(engine)


@pytest.mark.parametrize("event_name", ["do_connect", "connect", "checkout", "engine_connect"])
def test_other_driver_is_rejected_only_with_hooks(superuser_dsn, monkeypatch, event_name):
    engine = sqlalchemy.create_engine(superuser_dsn.replace("postgresql:", "postgresql+psycopg:"))
    monkeypatch.setattr(engine.dialect, "driver", "pg8000")
    assert pgoptics.connect(engine).estimate("points")["rows"] == 300
    sqlalchemy.event.listen(engine, event_name, lambda *_: None)
    with pytest.raises(pgoptics.InputError, match="must use the synchronous psycopg driver, got pg8000"):
        pgoptics.connect(engine)
