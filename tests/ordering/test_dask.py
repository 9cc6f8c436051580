"""Tiles on a real Dask cluster, with separate worker processes that listen on the loopback interface only."""

import os
import signal
from contextlib import contextmanager

import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict, make_conninfo
lazy from distributed import Client, LocalCluster

import pgoptics
from pgoptics.embedded.server import install_binaries
from pgoptics.messages import Option
from pgoptics.model.run_record import Stage
from pgoptics.ordering.executors.dask import DaskScheduler
from pgoptics.progress import Reporter
from support.queries import execute_query, fetch_scalar
from support.runs import compute_ordering_digest, count_geometry_mismatches
from support.servers import start_temporary_server
from support.tables import create_skewed_table

pytestmark = pytest.mark.slow

PASSWORD = "correct-horse-battery"


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def towns(connection):
    return create_skewed_table(connection, "towns", 80_000, key="'row ' || n")


@pytest.fixture(scope="module")
def expected_digest(db, connection, towns):
    return compute_ordering_digest(connection, db.run(towns, 300))


def fetch_transition_log(client):
    """Return the state transitions of every task, as the scheduler recorded them."""
    return client.run_on_scheduler(
        lambda dask_scheduler: [tuple(map(str, entry)) for entry in dask_scheduler.transition_log]
    )


def test_dask_run_equals_local_run_and_logs_no_password(client, dsn, connection, towns, expected_digest):
    password = conninfo_to_dict(dsn).get("password", PASSWORD)
    run = pgoptics.connect(make_conninfo(dsn, password=password)).run(towns, 300, scheduler=client.scheduler.address)
    assert compute_ordering_digest(connection, run) == expected_digest
    assert count_geometry_mismatches(connection, run.id, towns) == 0
    transitions = fetch_transition_log(client)
    finished_keys = {key for key, _, state, *_ in transitions if state == "memory"}
    assert len(finished_keys) == run.record.n_tiles >= 4
    assert password not in str(
        [transitions, client.get_scheduler_logs(), client.get_worker_logs(), client.get_events()]
    )


def test_worker_error_keeps_its_options(client, db, connection, towns, monkeypatch):
    connection.execute(f"CREATE VIEW null_keys AS SELECT nullif(id, 'row 1') AS id, geom FROM {towns}")
    # Disabling the check in this process alone leaves the workers to find the NULL keys.
    monkeypatch.setattr("pgoptics.source.query.Source.raise_if_fatal", lambda *_: None)
    with pytest.raises(pgoptics.InputError, match="must not be NULL") as error:
        db.run("null_keys", 300, key="id", scheduler=client.scheduler.address)
    assert Option.KEY in error.value.message.parts


def test_declined_tiles_run_on_driver(client, db, connection, towns, expected_digest, monkeypatch):
    monkeypatch.setattr("pgoptics.ordering.executors.dask.DaskTileExecutor.execute_task", lambda *_: None)
    run = db.run(towns, 300, scheduler=client.scheduler.address)
    assert run.record.n_tiles >= 4
    assert compute_ordering_digest(connection, run) == expected_digest


def test_run_survives_killed_worker(client, dsn, connection, towns, expected_digest):
    pids_to_kill = list(client.run(os.getpid).values())[:1]

    class WorkerKillingReporter(Reporter):
        is_reading = False

        def stage(self, name, total=None):
            self.is_reading = name == Stage.READ

        def advance(self, steps=1):
            if self.is_reading and pids_to_kill:
                os.kill(pids_to_kill.pop(), signal.SIGKILL)

    db = pgoptics.connect(dsn, reporter=WorkerKillingReporter())
    run = db.run(towns, 300, scheduler=client.scheduler.address, tiles=40)
    assert not pids_to_kill
    assert compute_ordering_digest(connection, run) == expected_digest


def test_untiled_run_stays_on_driver_with_notice(client, db, towns):
    run = db.run(towns, scheduler=client.scheduler.address)
    assert run.record.n_tiles == 1
    assert "Dask is not used" in run.record.notices[0]


@contextmanager
def set_worker_variable(client, name, value):
    client.wait_for_workers(2)
    client.run(lambda: os.environ.update({name: value}))
    try:
        yield
    finally:
        client.run(lambda: os.environ.pop(name))


@pytest.fixture(scope="module")
def tenant_dsn():
    """A superuser's DSN. The role `tenant` needs a password, and sees the third of `shops` that app.tenant selects."""
    with start_temporary_server(install_binaries()) as instance:
        execute_query(
            instance.url,
            t"""
            CREATE EXTENSION IF NOT EXISTS postgis;
            CREATE ROLE tenant LOGIN PASSWORD {PASSWORD:l};
            CREATE SCHEMA optics AUTHORIZATION tenant;
            CREATE TABLE shops (id int PRIMARY KEY, geom geometry(Point, 27700));
            INSERT INTO shops
            SELECT n, ST_Point(mod(n, 59) * 10, n / 59 * 10, 27700) FROM generate_series(1, 3000) AS n;
            CREATE INDEX ON shops USING gist (geom);
            CREATE VIEW tenant_shops AS
            SELECT * FROM shops WHERE mod(id, 3) = coalesce(current_setting('app.tenant', true), '0')::int;
            CREATE VIEW role_shops AS SELECT * FROM tenant_shops WHERE current_user = 'tenant' OR id < 0;
            CREATE FUNCTION get_tenant() RETURNS int LANGUAGE plpgsql IMMUTABLE
                AS $$ BEGIN RETURN coalesce(current_setting('app.tenant', true), '0'); END $$;
            CREATE VIEW opaque_shops AS SELECT * FROM shops WHERE mod(id, 3) = get_tenant();
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO tenant
            """,
        )
        rules = "local all tenant scram-sha-256\nlocal all all trust\n"
        (instance.data_directory / "pg_hba.conf").write_text(rules)
        execute_query(instance.url, "SELECT pg_reload_conf()")
        pgoptics.connect(instance.url).migrate()
        yield instance.url


def list_ordered_tenants(client, tenant_dsn, database, table):
    run = database.run(table, 20, key="id", scheduler=client.scheduler.address)
    assert run.record.n_tiles > 1
    query = t"SELECT array_agg(DISTINCT mod(point_id, 3)) FROM optics.ordering WHERE run_id = {run.id}"
    return fetch_scalar(tenant_dsn, query)


def create_tenant_engine(tenant_dsn):
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=conninfo_to_dict(tenant_dsn))
    sqlalchemy.event.listen(
        engine, "connect", lambda connection, _: connection.execute("SET ROLE tenant; SET app.tenant = 2")
    )
    return engine


def test_workers_use_driver_options_instead_of_their_own(client, tenant_dsn, monkeypatch):
    database = pgoptics.connect(tenant_dsn)
    with set_worker_variable(client, "PGOPTIONS", "-c app.tenant=2"):
        assert list_ordered_tenants(client, tenant_dsn, database, "tenant_shops") == [0]
        monkeypatch.setenv("PGOPTIONS", "-c app.tenant=1")
        assert list_ordered_tenants(client, tenant_dsn, database, "opaque_shops") == [1]


def test_workers_use_role_and_settings_of_engine_hook(client, tenant_dsn):
    database = pgoptics.connect(create_tenant_engine(tenant_dsn))
    assert list_ordered_tenants(client, tenant_dsn, database, "role_shops") == [2]


def test_checksum_rejects_other_rows_of_equal_count(client, tenant_dsn):
    database = pgoptics.connect(create_tenant_engine(tenant_dsn))
    with pytest.raises(pgoptics.PgopticsError, match="checksum of the rows"):
        list_ordered_tenants(client, tenant_dsn, database, "opaque_shops")


def test_password_reaches_workers_only_if_cluster_is_confidential(client, tenant_dsn, monkeypatch):
    client.wait_for_workers(2)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    database = pgoptics.connect(make_conninfo(tenant_dsn, user="tenant"))
    assert list_ordered_tenants(client, tenant_dsn, database, "role_shops") == [0]
    monkeypatch.setattr(DaskScheduler, "is_confidential", lambda _: False)
    with pytest.raises(pgoptics.DatabaseError, match=r"no password supplied.*give each worker PGPASSWORD"):
        list_ordered_tenants(client, tenant_dsn, database, "role_shops")
    with set_worker_variable(client, "PGPASSWORD", PASSWORD):
        assert list_ordered_tenants(client, tenant_dsn, database, "role_shops") == [0]
