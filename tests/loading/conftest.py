import pytest

from support.loader import BASELINE_CSV, FileReader, TableLoader


@pytest.fixture
def loader(dsn, connection, tmp_path):
    return TableLoader(dsn, connection, tmp_path)


@pytest.fixture
def reader(tmp_path):
    return FileReader(tmp_path)


@pytest.fixture(scope="session")
def baseline_table(tmp_path_factory):
    """The Arrow table of `BASELINE_CSV`."""
    return FileReader(tmp_path_factory.mktemp("baseline")).read_content(BASELINE_CSV)
