"""Drawing runs, and reading the drawn artists back."""

from collections import Counter

import numpy as np
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from pgoptics import Choice
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.visualization.output import plot_run, save_plot
from pgoptics.visualization.style import NOISE_COLOUR, PALETTE
from support.reporters import RecordingReporter


def generate_blobs(point_count):
    """Return five Gaussian blobs of mixed densities, with outliers."""
    generator = np.random.default_rng(0)
    centres = np.array([[0, 0], [9, 0], [60, 5], [70, 40], [10, 70]])
    offsets = generator.normal(size=(point_count, 2)) * generator.choice([0.5, 1, 1, 1, 1, 12], (point_count, 1))
    return centres[generator.integers(0, 5, point_count)] + offsets


def draw_run(run, group=None, *, reporter=None, cancellation=None, **choice):
    """Return the Axes of the reachability plot and of the map."""
    axes = Figure(figsize=(12, 4)).subplots(1, 2)
    plot_run(
        run.server,
        run.record,
        Choice(**choice),
        ax=axes,
        group=group,
        reporter=reporter or RecordingReporter(),
        cancellation=cancellation or CancellationToken(),
    )
    return axes


def save_run(run, path, group=None, *, replace=False, reporter=None, **choice):
    return save_plot(
        run.server,
        run.record,
        Choice(**choice),
        path,
        group=group,
        replace=replace,
        reporter=reporter or RecordingReporter(),
        cancellation=CancellationToken(),
    )


def find_artist(ax, gid):
    [artist] = ax.figure.findobj(lambda candidate: candidate.get_gid() == gid)
    return artist


def read_bars(ax, gid="bars"):
    """Return each bar's (top, colour), by the position of its centre."""
    collection = find_artist(ax, gid)
    polygons = (path.vertices for path in collection.get_paths())
    return {
        round((vertices[0, 0] + vertices[2, 0]) / 2, 1): (vertices[1, 1], to_hex(colour))
        for vertices, colour in zip(polygons, collection.get_facecolors(), strict=False)
    }


def count_map_points(ax):
    """Return a Counter of the (x, y, colour) on a map."""
    points = ((x, y, line.get_color()) for line in ax.lines for x, y in line.get_xydata().tolist())
    return Counter(point for point in points if not np.isnan(point[0]))


def get_label_colour(label):
    return NOISE_COLOUR if label is None else PALETTE[label % len(PALETTE)]
