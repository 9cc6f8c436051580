"""The commands extract, suggest and tree."""

import csv
import json
import shlex

import geopandas
import pytest

from support.queries import fetch_scalar
from support.tables import create_point_table


@pytest.fixture(scope="module")
def run(db, connection):
    table = create_point_table(connection, [0, 1, 2, 3, 20, 21, 22, 23, 500], srid=27700, keys=range(10, 19))
    return db.run(table, eps="1km", min_pts=3, name="<b>pairs")


def test_extract_prints_counts(run_cli, run):
    assert "2 clusters; 9 points, 1 (11.1%) noise" in run_cli("extract", "<b>pairs", "--cut", "2m").stdout


@pytest.mark.slow
def test_extract_writes_and_replaces_files(run_cli, run, tmp_path):
    label_path, cluster_path = tmp_path / "labels.csv", tmp_path / "clusters.gpkg"
    process = run_cli("extract", run.id, "-o", label_path, "--clusters", cluster_path, "--json")
    assert "minimum cluster size: 3 (--min-cluster-size changes it)" in process.stderr
    assert json.loads(process.stdout)["n_noise"] == 1
    with label_path.open() as file:
        labels = {row["id"]: row["cluster_id"] for row in csv.DictReader(file)}
    assert labels == {str(key): label for key, label in enumerate([*"00001111", ""], start=10)}
    outlines = geopandas.read_file(cluster_path)
    assert (outlines.crs.to_epsg(), outlines["centre_x"].tolist()) == (27700, [1.5, 21.5])

    publish_arguments = ("extract", run.id, "--into", "published", "-o", label_path)
    assert "--replace" in run_cli(*publish_arguments, status=2).stderr
    run_cli(*publish_arguments, "--xi", 0.1, "--clusters", cluster_path, "--replace")
    assert label_path.read_text().startswith("id,cluster_id,stable_id,is_core")
    assert geopandas.read_file(cluster_path)["stable_id"].tolist() == [0, 1]


def test_suggested_commands_and_sql_reproduce_counts(run_cli, run, connection):
    suggestions = json.loads(run_cli("suggest", run.id, "--json").stdout)
    assert {suggestion["method"] for suggestion in suggestions} == {"hdbscan", "xi", "dbscan"}
    for suggestion in suggestions:
        cluster_count = fetch_scalar(connection, f"SELECT count(DISTINCT cluster_id) FROM {suggestion['sql']}")
        assert cluster_count == suggestion["n_clusters"]
    for suggestion in suggestions[1], suggestions[-1]:
        _, *arguments = shlex.split(suggestion["command"])
        result = json.loads(run_cli(*arguments, "--json").stdout)
        assert result.items() >= {(key, suggestion[key]) for key in ("n_clusters", "n_noise", "sql")}


def test_tree_prints_nested_clusters(run_cli, run):
    assert run_cli("tree", run.id).stdout.splitlines() == [
        "2: size 9, splits at 17 m",
        "  0*: size 4, dissolves at 2 m",
        "  1*: size 4, dissolves at 2 m",
    ]
    assert "size 9, positions 0 to 8, 2 more inside" in run_cli("tree", run.id, "--xi", 0.1, "--max-depth", 0).stdout


def test_tree_rejects_cut(run_cli, run):
    assert "no nested clusters: choose --xi or --hdbscan" in run_cli("tree", run.id, "--cut", 2, status=2).stderr
