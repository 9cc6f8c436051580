import io

import numpy as np
import pytest
from PIL import Image, ImageColor

from pgoptics.visualization.style import PALETTE
from support.plots import save_run
from support.processes import wait_until

WAIT_FOR_REDRAW_SCRIPT = """
new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(resolve, 50))))
"""
READ_RANGES_SCRIPT = """
Bokeh.documents.map((document) => document.roots()[0]).map((figure) => [figure.x_range.start, figure.y_range.start])
"""


class ExplorerDriver:
    """Operates the explorer in a Playwright `page`."""

    def __init__(self, page, path):
        self.page = page
        self.path = path

    def open_run(self, run, group=None, **choice):
        save_run(run, self.path, group, **choice)
        self.page.goto(self.path.as_uri())
        self.page.wait_for_selector("body[data-ready]")
        return self.page

    def read_counts(self):
        """Return the displayed numbers of clusters and of noise points."""
        texts = (self.page.inner_text(selector) for selector in ("#cluster-count", "#noise-count"))
        return tuple(int(text.replace(",", "")) for text in texts)

    def assert_counts_match_sql(self, connection):
        label_query = self.page.inner_text("#sql").rstrip(";")
        query = f"SELECT count(DISTINCT cluster_id), count(*) - count(cluster_id) FROM ({label_query}) AS labels"
        assert self.read_counts() == connection.execute(query).fetchone()

    def locate_in_plot(self, x_fraction, y_fraction):
        """Return the page coordinates at fractions of the reachability plot's width and height."""
        line, pane = (self.page.locator(selector).bounding_box() for selector in ("#cut-line", "#plot-pane"))
        return line["x"] + x_fraction * line["width"], pane["y"] + 20 + (1 - y_fraction) * (pane["height"] - 80)

    def pan_figure(self, start, end):
        """Drag between two page coordinates.

        Bokeh takes a press that does not move for 300 ms as a long press, so on a busy machine a drag may need a retry.
        """
        initial_ranges = self.page.evaluate(READ_RANGES_SCRIPT)

        def try_drag():
            self.page.mouse.move(*start)
            self.page.mouse.down()
            self.page.mouse.move(*end, steps=4)
            self.page.mouse.up()
            return self.page.evaluate(READ_RANGES_SCRIPT) != initial_ranges

        wait_until(try_drag, timeout_seconds=30)

    def find_cluster_pixels(self, pane_selector):
        """Return the (row, column) pairs of the pixels in each cluster's solid colour, by label."""
        self.page.evaluate(WAIT_FOR_REDRAW_SCRIPT)
        image = np.asarray(Image.open(io.BytesIO(self.page.locator(pane_selector).screenshot())).convert("RGB"))
        matches = (np.argwhere((image == ImageColor.getrgb(colour)).all(axis=2)) for colour in PALETTE)
        return {label: pixels for label, pixels in enumerate(matches) if len(pixels) > 20}

    def find_visible_labels(self, pane_selector):
        return set(self.find_cluster_pixels(pane_selector))


@pytest.fixture
def explorer(browser, tmp_path):
    """Fail the test if the page raises an error, logs a warning, or requests anything but itself."""
    context = browser.new_context(viewport={"width": 1200, "height": 720}, offline=True)
    context.set_default_timeout(15_000)
    page, path, errors = context.new_page(), tmp_path / "page.html", []

    def record_console_message(message):
        if message.type in ("error", "warning"):
            errors.append(message.text)

    def record_request(request):
        if not request.url.startswith((path.as_uri(), "data:")):
            errors.append(request.url)

    page.on("pageerror", errors.append)
    page.on("console", record_console_message)
    page.on("request", record_request)
    yield ExplorerDriver(page, path)
    context.close()
    assert errors == []
