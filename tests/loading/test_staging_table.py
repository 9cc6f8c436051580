"""Creating and replacing the target table."""

import uuid

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

import pgoptics
from pgoptics import InputError

ONE_POINT_CSV = "lon,lat\n1,2\n"


@pytest.mark.parametrize(
    ("table", "message"),
    [("optics.mine", "schema optics"), ("absent.t", "schema of table 'absent.t'"), ("x" * 64, "1 to 63 bytes")],
)
def test_invalid_target_is_rejected(loader, table, message):
    with pytest.raises(InputError, match=message):
        loader.database.load(loader.write_file(ONE_POINT_CSV, "in.csv"), table)


def test_target_name_with_special_characters(loader, connection):
    path = loader.write_file(ONE_POINT_CSV, "in.csv")
    connection.execute('CREATE SCHEMA "My %s"')
    for _ in range(2):
        loader.database.load(path, 'My %s."a.b ""{c}"" %"', replace=True)
    assert connection.execute('SELECT count(*) FROM "My %s"."a.b ""{c}"" %"').fetchone() == (1,)


def test_missing_postgis_extension_is_created(server_dsn, tmp_path):
    (tmp_path / "in.csv").write_text(ONE_POINT_CSV)
    name = f"pgoptics_test_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server_dsn, autocommit=True) as admin_connection:
        admin_connection.execute(t"CREATE DATABASE {name:i} TEMPLATE template0")
        try:
            assert pgoptics.connect(make_conninfo(server_dsn, dbname=name)).load(tmp_path / "in.csv").srid == 4326
        finally:
            admin_connection.execute(t"DROP DATABASE {name:i} WITH (FORCE)")
