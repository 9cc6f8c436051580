"""Counting, publishing and exporting in one transaction."""

import csv

import pytest

from pgoptics import InputError
from support.queries import fetch_scalar
from support.tables import create_point_table


@pytest.fixture(scope="module")
def run(db, connection):
    return db.run(create_point_table(connection, [0, 1, 2, 50, 51, 52, 53, 900]), min_pts=3)


def read_csv_rows(path, omitted_columns=()):
    with path.open(newline="") as file:
        rows = [{name: row[name] for name in row if name not in omitted_columns} for row in csv.DictReader(file)]
    return sorted(rows, key=str)


@pytest.mark.parametrize("choice", [{"cut": 2}, {"xi": 0.1}, {}])
def test_files_and_counts_are_equal_with_and_without_publishing(run, tmp_path, choice):
    counted = run.extract(**choice)
    exported = run.extract(labels=tmp_path / "labels.csv", clusters=tmp_path / "clusters.csv", **choice)
    assert exported == counted | {f"{name}_file": str(tmp_path / f"{name}.csv") for name in ("labels", "clusters")}
    assert (counted["n_points"], counted["n_clusters"], counted["n_noise"], counted["n_largest"]) == (8, 2, 1, 4)

    run.extract(into="exported", labels=tmp_path / "labels_2.csv", clusters=tmp_path / "clusters_2.csv", **choice)
    for name in ("labels", "clusters"):
        published_rows = read_csv_rows(tmp_path / f"{name}_2.csv", omitted_columns=("stable_id", "previous_ids"))
        assert read_csv_rows(tmp_path / f"{name}.csv") == published_rows


def test_failed_export_rolls_back_publication_and_writes_no_file(run, connection, tmp_path):
    with pytest.raises(InputError, match="no CRS"):
        run.extract(into="rolled_back", labels=tmp_path / "labels.csv", clusters=tmp_path / "clusters.geojson")
    assert fetch_scalar(connection, "SELECT to_regclass('rolled_back')") is None
    assert not list(tmp_path.iterdir())


def test_labels_and_clusters_require_different_files(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(InputError, match="labels and clusters must be different files"):
        run.extract(labels=tmp_path / "out.csv", clusters="~/out.csv")
