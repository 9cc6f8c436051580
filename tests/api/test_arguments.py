"""Arguments in the forms that scripts pass them."""

import numpy as np
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict

import pgoptics
from support.queries import execute_query
from support.tables import create_blob_table


@pytest.fixture(scope="module")
def run(db, dsn):
    create_blob_table(dsn, "trips")
    return db.run("trips", "200m")


def test_engine_connect_args_select_the_schema(dsn, run):
    execute_query(dsn, "CREATE SCHEMA tenant")
    create_blob_table(dsn, "tenant.trips", 30)
    arguments = {"password": "s3cret"} | conninfo_to_dict(dsn) | {"options": "-c search_path=tenant,public"}
    engine = sqlalchemy.create_engine("postgresql+psycopg://", connect_args=arguments, poolclass=sqlalchemy.NullPool)
    database = pgoptics.connect(engine)
    assert database.run("trips", name="tenant").record.n_points == 30
    assert conninfo_to_dict(database.server.conninfo)["password"] == arguments["password"]
    assert arguments["password"] not in repr(database)


def test_drop_accepts_a_numpy_id(db, run):
    temporary_run = db.run("trips", name="temporary")
    assert db.drop(np.int64(temporary_run.id)) == temporary_run.id
    assert db.runs("temporary") == []


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda run: pgoptics.connect(sqlalchemy.create_engine("sqlite://")), "must be postgresql, got sqlite"),
        (lambda run: pgoptics.connect(sqlalchemy.make_url("postgresql://")), "SQLAlchemy Engine, got URL"),
        (lambda run: run.dbscan(None), "eps must not be None"),
        (lambda run: run.xi(None), "xi must not be None"),
        (lambda run: run.xi_tree(None), "xi must not be None"),
        (lambda run: run.publish(None), "into must not be None"),
        (lambda run: run.extract(pgoptics.Choice(), cut=5), "either a Choice or the keywords"),
        (lambda run: run.extract(eps=5), "extract has no option 'eps'"),
    ],
)
def test_invalid_argument_is_rejected_by_name(run, call, expected):
    with pytest.raises(pgoptics.InputError, match=expected):
        call(run)
