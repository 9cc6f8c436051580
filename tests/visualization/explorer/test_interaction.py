"""Dragging, selecting, zooming and resizing in a real browser."""

import numpy as np
import pytest
from playwright.sync_api import expect

from support.tables import create_point_table

pytestmark = pytest.mark.browser

PLOT, MAP = "#plot-pane", "#map-pane"
EXPECTED_SLOPE = 30 / 80  # from the centre of cluster 0 to that of cluster 2


@pytest.fixture(scope="module")
def three_cluster_run(db, connection):
    """Three horizontal lines of 20 points, which start at positions 0, 20 and 40."""
    points = [(left + offset, y) for left, y in ((0, 0), (40, 10), (80, 30)) for offset in range(20)]
    return db.run(create_point_table(connection, points, srid=27700, keys=range(100, 160)), min_pts=3)


def test_dragging_cut_line_recolours_both_panes(explorer, three_cluster_run):
    page = explorer.open_run(three_cluster_run, cut=3)
    assert explorer.find_visible_labels(PLOT) == explorer.find_visible_labels(MAP) == {0, 1, 2}
    page.hover("#cut-line")
    page.mouse.down()
    page.mouse.move(*explorer.locate_in_plot(0.5, 1))
    assert explorer.find_visible_labels(PLOT) == explorer.find_visible_labels(MAP) == {0}


@pytest.mark.slow
def test_selection_and_zoom_link_both_panes(explorer, three_cluster_run):
    page = explorer.open_run(three_cluster_run, cut=3)
    initial_pixels = explorer.find_cluster_pixels(MAP)
    (first_y, first_x), (last_y, last_x) = initial_pixels[0].mean(axis=0), initial_pixels[2].mean(axis=0)
    assert (first_y - last_y) / (last_x - first_x) == pytest.approx(EXPECTED_SLOPE, rel=0.02)

    page.mouse.click(*explorer.locate_in_plot(0.5, 0.6))
    expect(page.locator("#selection")).to_have_text("cluster 1: 20 points")
    zoomed_pixels = explorer.find_cluster_pixels(MAP)
    assert set(zoomed_pixels) == {1}
    assert np.ptp(zoomed_pixels[1][:, 1]) > 2 * np.ptp(initial_pixels[1][:, 1])

    page.click("#reset")
    assert explorer.find_visible_labels(MAP) == {0, 1, 2}
    map_box = page.locator(MAP).bounding_box()
    page.mouse.click(map_box["x"] + last_x, map_box["y"] + last_y)
    assert explorer.find_visible_labels(PLOT) == {2}
    page.mouse.move(map_box["x"] + initial_pixels[0][:, 1].min(), map_box["y"] + first_y)
    expect(page.locator("#tooltip")).to_contain_text("key 100\n")

    page.keyboard.press("Escape")
    page.mouse.move(*explorer.locate_in_plot(0.1, 0.6))
    for _ in range(10):
        page.mouse.wheel(0, -120)
    assert explorer.find_visible_labels(PLOT) == explorer.find_visible_labels(MAP) == {0}
    for _ in range(3):
        explorer.pan_figure(explorer.locate_in_plot(0.9, 0.7), explorer.locate_in_plot(0.05, 0.7))
    assert 0 not in explorer.find_visible_labels(MAP)
    assert page.inner_text("#selection") == ""


def test_click_over_noise_selects_valley_below_pointer(explorer, three_cluster_run):
    page = explorer.open_run(three_cluster_run, cut=0.5)
    page.uncheck("#log-scale")
    page.mouse.click(*explorer.locate_in_plot(0.2, 0.2))
    expect(page.locator("#selection")).to_have_text("this valley: 20 points")
    page.mouse.click(*explorer.locate_in_plot(0.2, 0.8))
    expect(page.locator("#selection")).to_have_text("this valley: 40 points")


@pytest.mark.slow
def test_map_keeps_aspect_through_zoom_pan_and_resize(explorer, three_cluster_run):
    page = explorer.open_run(three_cluster_run, cut=3)

    def measure_map():
        """Assert the aspect. Return the (row, column) of cluster 0, and the number of columns to cluster 2."""
        pixels = explorer.find_cluster_pixels(MAP)
        origin = pixels[0].mean(axis=0)
        row_offset, column_offset = pixels[2].mean(axis=0) - origin
        assert -row_offset / column_offset == pytest.approx(EXPECTED_SLOPE, rel=0.03)
        return origin, column_offset

    _, initial_width = measure_map()
    page.hover(MAP)
    page.mouse.wheel(0, 200)
    zoomed_origin, zoomed_width = measure_map()
    assert zoomed_width < 0.9 * initial_width

    map_box = page.locator(MAP).bounding_box()
    centre_x, centre_y = map_box["x"] + map_box["width"] / 2, map_box["y"] + map_box["height"] / 2
    explorer.pan_figure((centre_x, centre_y), (centre_x, centre_y + 60))
    panned_origin, _ = measure_map()
    assert panned_origin - zoomed_origin == pytest.approx([60, 0], abs=2)

    page.set_viewport_size({"width": 900, "height": 900})
    page.wait_for_timeout(300)
    measure_map()
