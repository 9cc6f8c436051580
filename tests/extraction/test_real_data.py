import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score

from support.queries import fetch_scalar
from support.runs import compute_sklearn_xi
from support.tables import create_point_table

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["earthquakes_m55", "lancashire_asb"])
def real_run(request, db, real_data):
    db.load(real_data / f"{request.param}.csv.gz", request.param)
    return db.run(request.param)


@pytest.mark.parametrize(("xi", "min_cluster_size"), [(0.05, 5), (0.01, 100)])
def test_sklearn_variant_matches_sklearn(real_run, connection, xi, min_cluster_size):
    expected_labels, expected_intervals = compute_sklearn_xi(connection, real_run.id, 5, xi, min_cluster_size)
    tree = real_run.xi_tree(xi, min_cluster_size, variant="sklearn")
    assert sorted(zip(tree["first_position"], tree["last_position"], strict=True)) == expected_intervals
    labels = real_run.xi(xi, min_cluster_size, variant="sklearn")["cluster_id"]
    assert labels.fillna(-1).tolist() == expected_labels


def test_default_choice_gives_tens_of_valid_outlines(real_run, connection):
    labels = f"{real_run.record.name}_map"
    clusters = f"{labels}_clusters"
    assert 10 <= real_run.publish(labels)["n_clusters"] < 100
    assert fetch_scalar(connection, t"SELECT bool_and(ST_IsValid(geom)) FROM {clusters:i}")
    width_query = t"SELECT max(ST_XMax(parts.geom) - ST_XMin(parts.geom)) FROM {clusters:i}, ST_Dump(geom) AS parts"
    assert fetch_scalar(connection, width_query) < 180
    coverage_query = t"""
        SELECT bool_and(ST_Covers(clusters.geom, labels.geom))
        FROM {labels:i} AS labels
        JOIN {clusters:i} AS clusters USING (cluster_id)
    """
    assert fetch_scalar(connection, coverage_query)


def test_hdbscan_is_within_sklearn_row_order_variation(db, connection, real_data):
    points = pd.read_csv(real_data / "gb_postcodes_bng.csv.gz", nrows=8000)[["x", "y"]].to_numpy(float)
    labels = db.run(create_point_table(connection, points)).hdbscan(25)["cluster_id"].sort_index().fillna(-1)

    def fit_shuffled(seed):
        permutation = np.random.default_rng(seed).permutation(len(points))
        return HDBSCAN(25, 5, copy=True).fit_predict(points[permutation])[np.argsort(permutation)]

    sklearn_labels = [fit_shuffled(seed) for seed in range(3)]
    sklearn_agreement = min(adjusted_rand_score(sklearn_labels[index], sklearn_labels[index - 1]) for index in range(3))
    assert min(adjusted_rand_score(labels, other) for other in sklearn_labels) > sklearn_agreement - 0.02
