import numpy as np
import pytest
from matplotlib.colors import to_hex

from pgoptics.visualization.data.labels import NOISE, ClusterInterval
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import ReachabilityBins
from pgoptics.visualization.figure.brackets import MAX_ROWS, Bracket, arrange_brackets
from pgoptics.visualization.style import PALETTE
from support.plots import draw_run, find_artist
from support.tables import create_point_table

NARROW_AND_WIDE_CLUSTER = [0, 1, 2, *range(100, 5100)]


def read_brackets(ax):
    """Return the (first position, last position, row) of each bracket."""
    return [
        (round(vertices[0, 0] + 0.4), round(vertices[2, 0] - 0.4), round(vertices[1, 1] - 2.2))
        for vertices in find_artist(ax, "brackets").get_segments()
    ]


def read_bracket_colours(ax):
    return [to_hex(colour) for colour in find_artist(ax, "brackets").get_colors()]


def test_hdbscan_interval_stops_at_boundary_or_undefined_reachability():
    maxima = np.array([9.0, 1, 5, 1, 1, 1])
    bins = ReachabilityBins(maxima, maxima, maxima, undefined_counts=np.array([0, 0, 0, 0, 1, 0]))
    intervals = [
        ClusterInterval(NOISE, start=100, size=40, boundary_reachability=9),
        ClusterInterval(0, start=100, size=20, boundary_reachability=5),
        ClusterInterval(1, start=140, size=20, boundary_reachability=9),
    ]
    assert arrange_brackets(intervals, bins, PositionRange(100, 160, 10)) == [
        Bracket(0, 100, 120, row=0),
        Bracket(NOISE, 100, 140, row=1),
        Bracket(1, 140, 160, row=0),
    ]


@pytest.mark.parametrize(("choice", "root_brackets"), [({"xi": 0.1}, [(0, 11, 2)]), ({"hdbscan": True}, [])])
def test_brackets_match_nested_valleys(db, connection, choice, root_brackets):
    run = db.run(create_point_table(connection, [0, 1, 2, 3, 10, 11, 12, 13, 100, 101, 102, 103]), min_pts=3)
    plot_axes, _ = draw_run(run, **choice)
    assert sorted(read_brackets(plot_axes)) == sorted([(0, 3, 0), (4, 7, 0), (8, 11, 0), (0, 7, 1), *root_brackets])


def test_cluster_narrower_than_column_has_no_bracket(db, connection):
    plot_axes, _ = draw_run(
        db.run(create_point_table(connection, NARROW_AND_WIDE_CLUSTER), min_pts=2), min_cluster_size=3
    )
    assert "2 clusters" in plot_axes.get_title()
    assert read_bracket_colours(plot_axes) == [PALETTE[1]]


def test_heavy_cluster_narrower_than_column_has_no_bracket(db, connection):
    weights = [1000] * len(NARROW_AND_WIDE_CLUSTER)
    run = db.run(create_point_table(connection, NARROW_AND_WIDE_CLUSTER, weight=weights), min_pts=2, weight="weight")
    plot_axes, _ = draw_run(run, min_cluster_size=3000)
    assert "2 clusters" in plot_axes.get_title()
    assert read_bracket_colours(plot_axes) == [PALETTE[1]]


def test_deep_tree_keeps_selected_clusters_within_row_limit(db, connection):
    starts = np.cumsum(10 * 1.2 ** np.arange(30))
    run = db.run(create_point_table(connection, (starts[:, None] + np.arange(4)).ravel()), min_pts=3)
    plot_axes, _ = draw_run(run, min_cluster_size=4)
    rows = [row for *_, row in read_brackets(plot_axes)]
    assert 2 <= max(rows) < MAX_ROWS
    assert rows.count(0) == 30
