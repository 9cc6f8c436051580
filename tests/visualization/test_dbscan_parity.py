"""A DBSCAN cut has three implementations: `optics.dbscan`, the count query and dbscan.js. They must agree."""

import base64
from dataclasses import dataclass

import numpy as np
import pytest

from pgoptics.model.run_record import RunRecord
from pgoptics.store.runs import find_run
from pgoptics.visualization.data.labels import NOISE
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import fetch_cut_counts, fetch_point_distances
from pgoptics.visualization.explorer.page import read_static_file
from support.runs import store_reference_run

POINT_COUNT = 150
COMPUTE_LABELS_SCRIPT = """
async ({ moduleUrl, ordering, cuts }) => {
  const { computeDbscanLabels } = await import(moduleUrl);
  return cuts.map((cut) => {
    const { labels, clusterCount, noiseCount } = computeDbscanLabels(ordering, cut);
    return [Array.from(labels), clusterCount, noiseCount];
  });
}
"""


@dataclass(frozen=True)
class CutCase:
    """A run, some cuts, and the labels by position that `optics.dbscan` returns for each cut."""

    record: RunRecord
    cuts: list[float]
    labels: list[list[int]]

    @property
    def counts(self):
        return [(len(set(labels) - {NOISE}), labels.count(NOISE)) for labels in self.labels]


@pytest.fixture(
    scope="module",
    params=[
        pytest.param({"min_pts": 4, "eps": 3}, id="finite_eps"),
        pytest.param({"min_pts": 5}, id="infinite_eps"),
        pytest.param({"min_pts": 1, "eps": 2}, id="all_core"),
        pytest.param({"min_pts": 7, "eps": 3, "weights": np.arange(POINT_COUNT) % 4 + 1}, id="weighted"),
        pytest.param({"min_pts": 3, "groups": np.arange(POINT_COUNT) % 3}, id="grouped"),
    ],
)
def cut_case(request, connection):
    """Integer coordinates give duplicates and ties. The cuts are at, and just below, each stored distance."""
    points = np.random.default_rng(7).integers(0, 25, (POINT_COUNT, 2))
    record = find_run(connection, store_reference_run(connection, points, **request.param))
    distance_query = t"""
    SELECT DISTINCT unnest(ARRAY[reachability, core_distance, border_distance])
    FROM optics.ordering
    WHERE run_id = {record.id}
    """
    distances = np.array([distance for (distance,) in connection.execute(distance_query) if distance <= record.eps])
    cuts = np.unique([0, record.eps, *distances, *np.nextafter(distances, 0)]).tolist()
    label_query = "SELECT coalesce(cluster_id, %s) FROM optics.dbscan(%s, %s) ORDER BY position"
    labels = [[label for (label,) in connection.execute(label_query, [NOISE, record.id, cut])] for cut in cuts]
    case = CutCase(record, cuts, labels)
    assert len(set(case.counts)) >= 4
    return case


def test_count_query_matches_sql_function(cut_case, connection):
    counts = fetch_cut_counts(connection, cut_case.record, PositionRange(0, POINT_COUNT), np.array(cut_case.cuts))
    assert list(zip(counts.cluster_counts, counts.noise_counts, strict=True)) == cut_case.counts


@pytest.mark.browser
def test_javascript_module_matches_sql_function(cut_case, connection, browser):
    with connection.transaction():
        distances = fetch_point_distances(connection, cut_case.record, PositionRange(0, POINT_COUNT))
    ordering = {
        "peakReachability": distances.reachability.tolist(),
        "coreDistance": distances.core_distance.tolist(),
        "borderDistance": distances.border_distance.tolist(),
        "borderIndex": distances.border_index.tolist(),
    }
    module_url = "data:text/javascript;base64," + base64.b64encode(read_static_file("dbscan.js").encode()).decode()
    with browser.new_context(offline=True) as context:
        arguments = {"moduleUrl": module_url, "ordering": ordering, "cuts": cut_case.cuts}
        results = context.new_page().evaluate(COMPUTE_LABELS_SCRIPT, arguments)
    assert [labels for labels, *_ in results] == cut_case.labels
    assert [tuple(counts) for _, *counts in results] == cut_case.counts
