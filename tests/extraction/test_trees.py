import pytest

from pgoptics import InputError
from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction
from pgoptics.extraction.trees import fetch_hdbscan_relations, require_hierarchy, sort_depth_first
from support.runs import store_reference_run
from support.tables import create_point_table

NESTED_POINTS = [0, 1, 2, 10, 11, 12, 100, 101, 102, 103, 900]


def make_nodes(parent_ids):
    return [{"cluster_id": cluster_id, "parent_id": parent_id} for cluster_id, parent_id in enumerate(parent_ids)]


@pytest.mark.parametrize(
    ("parent_ids", "expected"),
    [
        pytest.param([], [], id="empty"),
        pytest.param([4, 4, 5, None, 3, None, 3], [3, 4, 0, 1, 6, 5, 2], id="forest"),
        pytest.param([None, *range(5000)], list(range(5001)), id="deeper than the recursion limit"),
    ],
)
def test_sort_depth_first_gives_preorder(parent_ids, expected):
    assert [node["cluster_id"] for node in sort_depth_first(make_nodes(parent_ids))] == expected


def test_require_hierarchy_rejects_cut():
    with pytest.raises(InputError, match="no nested clusters: choose xi or hdbscan"):
        require_hierarchy(DbscanCut(1, 2.0))


def test_tree_has_group_values_only_for_grouped_run(db, connection, run):
    table = create_point_table(connection, [0, 1, 2, 10, 11, 12] * 2, category=["a"] * 6 + [None] * 6)
    nodes = db.run(table, min_pts=2, by="category").tree(min_cluster_size=3)
    assert [node["depth"] for node in nodes] == [0, 1, 1] * 2
    assert {node["group_value"] for node in nodes} == {"a", None}
    assert all("group_value" not in node for node in run.tree())


@pytest.mark.parametrize("min_cluster_size", [3, 100, None])
@pytest.mark.parametrize("points", [NESTED_POINTS, []], ids=["nested", "empty"])
def test_hdbscan_relations_match_public_functions(connection, points, min_cluster_size):
    extraction = HdbscanExtraction(store_reference_run(connection, points, 2), min_cluster_size)
    relations = fetch_hdbscan_relations(connection, extraction)
    labels = connection.execute(t"{relations.with_clause:q} SELECT * FROM {relations.labels:q} AS labels")
    expected_labels = connection.execute(t"SELECT position, cluster_id FROM {extraction.build_label_call():q}")
    assert sorted(labels) == sorted(expected_labels)

    columns = t"cluster_id, birth_level, size, depth"
    clusters = connection.execute(
        t"{relations.with_clause:q} SELECT {columns:q}, is_selected FROM {relations.clusters:q} AS clusters"
    )
    expected_clusters = connection.execute(t"SELECT {columns:q}, selected FROM {extraction.build_tree_call():q}")
    assert sorted(clusters) == sorted(expected_clusters)


def test_hdbscan_relations_share_one_tree(connection):
    extraction = HdbscanExtraction(store_reference_run(connection, NESTED_POINTS, 2), 3)
    relations = fetch_hdbscan_relations(connection, extraction)
    query = t"""
        {relations.with_clause:q}
        SELECT first_position, min(position)
        FROM {relations.labels:q} AS labels
        JOIN {relations.clusters:q} AS clusters USING (cluster_id)
        GROUP BY first_position
    """
    assert sorted(connection.execute(query)) == [(0, 0), (3, 3), (6, 6)]
    plan = [line for (line,) in connection.execute(t"EXPLAIN {query:q}")]
    assert sum("_build_condensed_tree" in line for line in plan) == 1
