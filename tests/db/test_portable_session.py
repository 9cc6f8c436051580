"""The parameters and settings that another machine receives."""

import pickle

from psycopg.conninfo import conninfo_to_dict, make_conninfo

from pgoptics.db.connection import Server
from pgoptics.db.portable_session import PortableSession
from support.queries import fetch_scalar


def capture_session(dsn, *, include_secrets=True):
    server = Server.parse_dsn(dsn)
    with server.open_transaction("test") as connection:
        connection.execute("SET app.region = 'north'; SET app.unused = 's3cret'; SET IntervalStyle = iso_8601")
        query_text = "current_setting('app.region'::text) || current_setting('app.unset'::text, true)"
        return PortableSession.capture_from(server, connection, query_text, include_secrets=include_secrets)


def test_environment_and_settings_are_reproduced(dsn, monkeypatch):
    with monkeypatch.context() as environment:
        environment.setenv("PGSSLMODE", "allow")
        environment.setenv("PGOPTIONS", "-c app.tenant=1")
        environment.setenv("PGSSLCRL", "/absent/driver.crl")
        session = pickle.loads(pickle.dumps(capture_session(dsn)))
    server = session.create_server()
    parameters = conninfo_to_dict(server.conninfo)
    assert parameters["sslmode"] == conninfo_to_dict(dsn).get("sslmode", "allow")
    assert "sslcrl" not in parameters
    with server.open_transaction("test") as connection:
        session.apply_settings(connection)
        names = ["app.tenant", "app.region", "app.unset", "IntervalStyle"]
        values = [fetch_scalar(connection, t"SELECT current_setting({name}, true)") for name in names]
    assert values == ["1", "north", None, "iso_8601"]


def test_secrets_are_withheld(dsn):
    password = conninfo_to_dict(dsn).get("password", "s3cret-password")
    secret_dsn = make_conninfo(dsn, password=password, sslpassword="s3cret-key")
    assert capture_session(secret_dsn).parameters["password"] == password
    payload = pickle.dumps(capture_session(secret_dsn, include_secrets=False))
    assert password.encode() not in payload
    assert b"s3cret" not in payload
