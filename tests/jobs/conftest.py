import pytest

from support.tables import create_blob_table


@pytest.fixture(scope="module")
def trips_table(dsn):
    create_blob_table(dsn, "trips")
