"""The aggregating queries, against the same statistics computed from every row."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction, XiExtraction
from pgoptics.store.runs import find_run
from pgoptics.visualization.data.labels import NOISE, fetch_labels
from pgoptics.visualization.data.position_range import PositionRange
from pgoptics.visualization.data.reachability import fetch_cut_counts, fetch_reachability_bins
from support.point_generators import build_grid_strategy
from support.runs import store_reference_run


def fetch_column(connection, query):
    return [value for (value,) in connection.execute(t"{query:q} ORDER BY position")]


@pytest.mark.slow
@settings(max_examples=30)
@given(
    build_grid_strategy(2, max_size=50), st.integers(1, 4), st.sampled_from([2, np.inf]), st.integers(1, 50), st.data()
)
def test_blocks_keep_extremes_labels_and_counts(connection, points, min_pts, eps, max_block_count, data):
    groups = data.draw(st.lists(st.integers(0, 1), min_size=len(points), max_size=len(points)))
    run_id = store_reference_run(connection, points, min_pts, eps, groups=groups)
    record = find_run(connection, run_id)
    group_query = t"SELECT first_position, last_position + 1 FROM optics.run_group WHERE run_id = {run_id}"
    start, stop = data.draw(st.sampled_from([(0, len(points)), *connection.execute(group_query)]))
    positions = PositionRange(start, stop).split_into_blocks(max_block_count)
    blocks = [slice(*bounds) for bounds in pairwise(positions.block_boundaries)]
    assert 0 < len(blocks) <= max_block_count

    reachability = np.array(
        fetch_column(connection, t"SELECT reachability FROM optics.ordering WHERE run_id = {run_id}")
    )
    with connection.transaction():
        bins = fetch_reachability_bins(connection, record, positions)
    statistics = np.column_stack([bins.minimum, bins.mean, bins.maximum])
    for block, block_statistics, undefined_count in zip(blocks, statistics, bins.undefined_counts, strict=True):
        defined = reachability[block][reachability[block] < np.inf]
        assert undefined_count == len(reachability[block]) - len(defined)
        expected = [defined.min(), defined.mean(), defined.max()] if len(defined) else [np.nan] * 3
        np.testing.assert_allclose(block_statistics, expected, rtol=1e-12)

    cut_levels = np.array([cut for cut in (0, 1, 2**0.5, 1.5, 2, 5, np.inf) if cut <= eps])
    cut_counts = fetch_cut_counts(connection, record, positions, cut_levels)
    extractions = [DbscanCut(run_id, cut) for cut in cut_levels.tolist()]
    extractions += [XiExtraction(run_id, 0.1, None), HdbscanExtraction(run_id, 2)]
    for index, extraction in enumerate(extractions):
        label_query = t"SELECT coalesce(cluster_id, {NOISE:l}) FROM {extraction.build_label_call():q}"
        expected_labels = fetch_column(connection, label_query)
        expected_counts = len(set(expected_labels[start:stop]) - {NOISE}), expected_labels[start:stop].count(NOISE)
        labels = fetch_labels(connection, extraction, positions)
        assert labels.values.tolist() == [expected_labels[block][-1] for block in blocks]
        assert (labels.cluster_count, labels.noise_count) == expected_counts
        if isinstance(extraction, DbscanCut):
            assert (cut_counts.cluster_counts[index], cut_counts.noise_counts[index]) == expected_counts
