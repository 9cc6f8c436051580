"""An embedded server whose directory was created and filled by the release."""

import pytest

from pgoptics.embedded.instance import PostgresInstance
from pgoptics.embedded.server import install_binaries
from support.released import WORKING_TREE, require_release
from support.servers import create_shared_directory
from upgrade.database_state import read_state
from upgrade.digests import find_differences, omit_added_columns

pytestmark = [pytest.mark.database, pytest.mark.slow]

SERVER_VARIABLES = ("PGOPTICS_DSN", "PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGSERVICE")


@pytest.fixture
def release():
    return require_release()


@pytest.fixture
def embedded_home(release, monkeypatch):
    """Make every subprocess use a new PGOPTICS_HOME, which links to the installed binaries to avoid a download."""
    bin_directory = install_binaries()
    with create_shared_directory() as home:
        (home / bin_directory.parent.name).symlink_to(bin_directory.parent)
        monkeypatch.setenv("PGOPTICS_HOME", str(home))
        for variable in SERVER_VARIABLES:
            monkeypatch.delenv(variable, raising=False)
        try:
            yield home
        finally:
            PostgresInstance(bin_directory, home / "server").stop_server("immediate")


def test_released_directory_opens_and_migrates(release, embedded_home, tmp_path):
    csv_path = tmp_path / "points.csv"
    rows = [f"{index % 3 + index * index % 101 / 1e4},{50 + index % 17 / 1e3}\n" for index in range(300)]
    csv_path.write_text("lon,lat\n" + "".join(rows))
    release.run_cli("load", csv_path)
    release.run_cli("run", "points", "--eps", "2km", "--into", "labels", "--cut", "500m")
    url = release.run_cli("db", "url").stdout.strip()
    assert str(embedded_home) in url
    expected_state = read_state(release, url)
    assert expected_state["SQL"]["public.labels_clusters"]["row count"] == 3

    # The current code finds the server that the release started, stops it, and starts it again.
    assert WORKING_TREE.run_cli("db", "url").stdout.strip() == url
    WORKING_TREE.run_cli("db", "stop")
    assert not (embedded_home / "server/data/postmaster.pid").exists()
    assert "pgoptics migrate" in WORKING_TREE.run_cli("runs", status=1).stderr

    WORKING_TREE.run_cli("migrate")
    migrated_state = omit_added_columns(expected_state, read_state(WORKING_TREE, url))
    assert list(find_differences(expected_state, migrated_state)) == []
    WORKING_TREE.run_cli("run", "points", "--eps", "2km", "--into", "labels", "--cut", "500m", "--keep", 1)
