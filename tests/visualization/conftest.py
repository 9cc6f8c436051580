import pytest
lazy from playwright.sync_api import sync_playwright

from support.components import require_binary
from support.plots import generate_blobs
from support.tables import create_point_table

DISABLED_BROWSER_FEATURES = ("gpu", "quic", "background-networking", "component-update", "sync")


@pytest.fixture(scope="module")
def blob_run(db, connection):
    return db.run(create_point_table(connection, generate_blobs(400), srid=27700), eps=6, min_pts=5)


@pytest.fixture(scope="module")
def browser():
    executable_path = require_binary("chromium")
    flags = ["--no-first-run", *(f"--disable-{feature}" for feature in DISABLED_BROWSER_FEATURES)]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=flags)
