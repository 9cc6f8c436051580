"""The values that the page displays in a real browser, against SQL."""

import json
import shlex

import numpy as np
import pytest
from psycopg import sql

from pgoptics import DatabaseError
from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction
from pgoptics.visualization.explorer import explorer_data
from support.plots import save_run
from support.reporters import RecordingReporter
from support.tables import create_point_table

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def town_runs(db, connection):
    """Integer coordinates give duplicates, ties, and cuts that equal a stored distance."""
    generator = np.random.default_rng(3)
    points = generator.integers(0, 400, (12, 2)).repeat(250, axis=0) + generator.laplace(size=(3000, 2)) * 12
    sides = ["east" if x > 200 else "it's west" for x, _ in points]
    table = create_point_table(connection, points.round(), srid=27700, side=sides)
    return {"ungrouped": db.run(table, eps=30, min_pts=5), "grouped": db.run(table, eps=30, min_pts=5, by="side")}


@pytest.mark.slow
@pytest.mark.parametrize("is_downsampled", [False, True], ids=["complete", "downsampled"])
@pytest.mark.parametrize(("run_name", "group"), [("ungrouped", None), ("grouped", None), ("grouped", "it's west")])
def test_counts_match_displayed_sql(explorer, town_runs, connection, monkeypatch, is_downsampled, run_name, group):
    if is_downsampled:
        monkeypatch.setattr(explorer_data, "MAX_EXPLORER_POINTS", 400)
    run = town_runs[run_name]
    page = explorer.open_run(run, group, cut=4.125)
    assert page.is_visible("#downsampling-notice") == is_downsampled
    assert sql.as_string(DbscanCut(run.id, 4.125).build_label_call()) in page.inner_text("#sql")
    explorer.assert_counts_match_sql(connection)

    distinct_counts = set()
    page.hover("#cut-line")
    page.mouse.down()
    for y_fraction in np.linspace(-0.05, 1, 9):
        page.mouse.move(*explorer.locate_in_plot(0.5, y_fraction))
        explorer.assert_counts_match_sql(connection)  # before the button is released
        distinct_counts.add(explorer.read_counts())
    page.mouse.up()
    assert len(distinct_counts) >= 6
    assert "eps => 30)" in page.inner_text("#sql")

    for cut in (0, 1, 2**0.5, 2, 5, 99):
        page.fill("#cut-input", str(cut))
        page.press("#cut-input", "Enter")
        assert float(page.input_value("#cut-input")) == pytest.approx(min(cut, 30), rel=0.005 if is_downsampled else 0)
        explorer.assert_counts_match_sql(connection)
    for method in ("xi", "hdbscan", "dbscan"):
        page.click(f"#{method}")
        assert f"optics.{method}(" in page.inner_text("#sql")
        explorer.assert_counts_match_sql(connection)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run_name", "group", "selector", "method"),
    [("grouped", "it's west", "#plot-command", "dbscan"), ("ungrouped", None, "#extract-command", "xi")],
)
def test_displayed_command_reproduces_counts(explorer, town_runs, run_cli, tmp_path, run_name, group, selector, method):
    page = explorer.open_run(town_runs[run_name], group, xi=0.1, min_cluster_size=20)
    if method == "dbscan":
        page.press("#cut-line", "PageUp")
    result = json.loads(run_cli(*shlex.split(page.inner_text(selector))[1:], "--json", cwd=tmp_path).stdout)
    assert result["method"] == method
    assert (result["n_clusters"], result["n_noise"]) == explorer.read_counts()


@pytest.mark.slow
def test_tooltip_matches_sql_for_each_point(explorer, db, connection):
    points = np.random.default_rng(5).integers(0, 14, (40, 2))
    run = db.run(create_point_table(connection, points, srid=27700), eps=4, min_pts=4)
    page = explorer.open_run(run, cut=2)
    page.uncheck("#log-scale")
    query = t"""
    SELECT position, ordering.point_id, cluster_id, is_core, reachability, core_distance
    FROM optics.dbscan({run.id}, 2)
    JOIN optics.ordering USING (position)
    WHERE run_id = {run.id}
    """
    rows = connection.execute(query).fetchall()
    assert any(label is not None and not is_core and reachability > 2 for _, _, label, is_core, reachability, _ in rows)
    for position, key, label, _, *distances in rows:
        page.mouse.move(*explorer.locate_in_plot((position + 0.5) / 40, 0.02))
        reachability, core_distance = ("undefined" if value == np.inf else f"{value:g} m" for value in distances)
        assert page.inner_text("#tooltip").splitlines() == [
            f"key {key}",
            f"position {position}, {'noise' if label is None else f'cluster {label}'}",
            f"reachability {reachability}",
            f"core distance {core_distance}",
        ]


def test_user_text_is_not_parsed_as_markup(explorer, db, connection):
    text = "</script><!--<img src=x onerror=document.title=1>$title ${x} '\""
    table = create_point_table(connection, range(6), keys=[f"{text}{index}" for index in range(6)], category=[text] * 6)
    connection.execute(f'ALTER TABLE {table} RENAME x TO "$$\\x$$"')
    run = db.run(table, name=text, by="category", columns=["$$\\x$$", "y"], min_pts=2)
    page = explorer.open_run(run, cut=1)
    assert page.inner_text("h1") == page.inner_text("#group-labels") == text
    page.mouse.move(*explorer.locate_in_plot(0.05, 0.1))
    assert page.inner_text("#tooltip").splitlines()[0] == f"key {text}0"
    assert text in shlex.split(explorer.open_run(run, text).inner_text("#plot-command"))
    assert page.locator("img").count() == 0
    assert page.title().startswith(text)


@pytest.mark.parametrize("values", [[], [5], [5] * 6, [0, 1, 2, 50]])
def test_degenerate_run_with_infinite_cut(explorer, db, connection, values):
    page = explorer.open_run(db.run(create_point_table(connection, values), min_pts=3), cut="inf")
    explorer.assert_counts_match_sql(connection)
    page.press("#cut-line", "PageDown")
    page.mouse.click(*explorer.locate_in_plot(0.5, 0.3))
    assert "Infinity" not in page.inner_text("#sql")
    explorer.assert_counts_match_sql(connection)
    assert page.is_visible("#map-pane") == bool(values)


def test_method_over_row_limit_is_omitted_unless_requested(explorer, blob_run, monkeypatch, tmp_path):
    fetch_labels = explorer_data.fetch_labels

    def fetch_labels_with_row_limit(connection, extraction, positions):
        if isinstance(extraction, HdbscanExtraction):
            raise DatabaseError("the limit is 100", "54000")
        return fetch_labels(connection, extraction, positions)

    monkeypatch.setattr(explorer_data, "fetch_labels", fetch_labels_with_row_limit)
    reporter = RecordingReporter()
    page = explorer.open_run(blob_run, reporter=reporter, xi=0.1, min_cluster_size=9)
    assert page.is_visible("#xi")
    assert not page.is_visible("#hdbscan")
    assert reporter.notices == ["the explorer omits hdbscan=True min_cluster_size=9: the limit is 100"]
    with pytest.raises(DatabaseError, match="the limit is 100"):
        save_run(blob_run, tmp_path / "hdbscan.html", hdbscan=True)
