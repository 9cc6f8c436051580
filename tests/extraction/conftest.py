import pytest

from support.tables import create_point_table


@pytest.fixture(scope="module")
def run(db, connection):
    """A run of two clusters of four points, and one outlier. Its keys are 10 to 18."""
    table = create_point_table(connection, [0, 1, 2, 3, 20, 21, 22, 23, 500], srid=27700, keys=range(10, 19))
    return db.run(table, eps="1km", min_pts=3, name="<b>pairs")
