from collections import Counter

import numpy as np
import pytest

from pgoptics import InputError
from pgoptics.visualization.data import plot_data
from pgoptics.visualization.style import PALETTE
from support.plots import count_map_points, draw_run, get_label_colour, read_bars
from support.tables import create_point_table


@pytest.mark.parametrize(
    ("choice", "call"),
    [({"cut": 1}, "dbscan(%s, 1)"), ({"xi": 0.1}, "xi(%s, 0.1)"), ({"min_cluster_size": 6}, "hdbscan(%s, 6)")],
)
def test_bars_and_map_points_match_sql(blob_run, connection, choice, call):
    plot_axes, map_axes = draw_run(blob_run, **choice)
    query = f"""
    SELECT position, reachability, cluster_id, x, y
    FROM optics.{call} AS labels
    JOIN optics.ordering USING (position)
    JOIN {blob_run.record.source_table} ON id = labels.point_id
    WHERE run_id = %s
    """
    rows = connection.execute(query, [blob_run.id, blob_run.id]).fetchall()
    bars = read_bars(plot_axes)
    assert bars == {
        position: (reachability, get_label_colour(label))
        for position, reachability, label, *_ in rows
        if reachability < np.inf
    }
    markers = read_bars(plot_axes, "undefined-markers")
    assert markers.keys() == {position for position, reachability, *_ in rows if reachability == np.inf}
    assert min(top for top, _ in markers.values()) > max(top for top, _ in bars.values())
    assert count_map_points(map_axes) == Counter((x, y, get_label_colour(label)) for *_, label, x, y in rows)
    assert f"{len({row[2] for row in rows} - {None})} clusters" in plot_axes.get_title()
    assert "(m)" in plot_axes.get_ylabel()
    assert map_axes.get_aspect() == 1


def test_downsampling_keeps_single_peak_and_valley(db, connection, monkeypatch):
    monkeypatch.setattr(plot_data, "MAX_MAP_POINTS", 2000)
    gaps = np.ones(30_000)
    gaps[[7_777, 20_001]] = 0.1, 9
    plot_axes, map_axes = draw_run(db.run(create_point_table(connection, gaps.cumsum()), min_pts=2), cut=2)
    maxima, minima = read_bars(plot_axes), read_bars(plot_axes, "minimum-bars")
    assert len(maxima) <= plot_axes.bbox.width
    assert count_map_points(map_axes).total() == 2000
    assert map_axes.get_title("right") == "1 point in 15"
    peak_position, valley_position = max(maxima, key=maxima.get), min(minima, key=minima.get)
    assert (maxima[peak_position][0], minima[valley_position][0]) == pytest.approx((9, 0.1))
    assert (peak_position, valley_position) == pytest.approx((20_001, 7_777), abs=40)


@pytest.mark.parametrize(
    ("values", "expected_scale"), [([0, 1, 2, 4, 6, 9], "linear"), ([0, 0, 1, 2, 3, 1000, 1001, 1002], "log")]
)
def test_scale_is_logarithmic_only_across_orders_of_magnitude(db, connection, values, expected_scale):
    plot_axes, _ = draw_run(db.run(create_point_table(connection, values), min_pts=2), xi=0.1)
    assert plot_axes.get_yscale() == expected_scale


@pytest.fixture(scope="module")
def grouped_run(db, connection):
    categories = ["a", "a", "a", "$b^$", "$b^$", None, None, None]
    table = create_point_table(connection, [0, 1, 2, 5, 6, 10, 11, 12], category=categories)
    return db.run(table, eps=1, min_pts=3, by="category")


def test_groups_are_labelled_with_literal_text(grouped_run):
    plot_axes, _ = draw_run(grouped_run, cut=1)
    plot_axes.figure.draw_without_rendering()
    assert [text.get_text() for text in plot_axes.texts] == ["$b^$", "a", "NULL"]


def test_group_option_selects_null_group(grouped_run):
    plot_axes, map_axes = draw_run(grouped_run, "NULL", cut=1)
    assert sorted(count_map_points(map_axes)) == [(x, 0, PALETTE[1]) for x in (10, 11, 12)]
    assert "1 cluster, 0.0% noise" in plot_axes.get_title()


def test_group_option_rejects_unknown_group(grouped_run, blob_run):
    with pytest.raises(InputError, match=r"no group 'c': choose from '\$b\^\$', 'a', 'NULL'"):
        draw_run(grouped_run, "c")
    with pytest.raises(InputError, match="has no groups, got group='a': omit group, or run again with by"):
        draw_run(blob_run, "a")


def test_plot_of_glass_data_has_every_point(db, real_data):
    db.load(real_data / "glass.csv.gz", "glass")
    run = db.run("glass", columns=["RI", "Na", "Mg", "Al", "Si", "K", "Ca", "Ba", "Fe"])
    plot_axes, map_axes = draw_run(run, xi=0.05)
    assert len(read_bars(plot_axes)) == 213
    assert count_map_points(map_axes).total() == 214
