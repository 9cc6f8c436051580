"""`pgoptics.OPTICS` against the scikit-learn estimator that it replaces."""

import subprocess
import sys

import geopandas
import numpy as np
import pytest
import sklearn.cluster
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.utils.estimator_checks import check_estimator

from pgoptics import OPTICS, InputError

# scikit-learn's own ξ extraction divides by zero on duplicates.
pytestmark = pytest.mark.filterwarnings("ignore:divide by zero:RuntimeWarning")


def assert_fit_equals_sklearn(X, **parameters):
    actual = vars(OPTICS(**parameters).fit(X))
    expected = vars(sklearn.cluster.OPTICS(**parameters).fit(X))
    assert actual.keys() == expected.keys()
    for name in ("reachability_", "core_distances_"):
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)
    for name in {"ordering_", "predecessor_", "labels_", "cluster_hierarchy_"} & expected.keys():
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name, strict=True)


def test_estimator_passes_sklearn_checks():
    results = check_estimator(OPTICS(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"min_samples": 6, "max_eps": 0.9},
        {"min_samples": 0.1, "xi": 0.01},
        {"cluster_method": "dbscan", "eps": 0.5},
    ],
)
def test_fit_equals_sklearn_on_iris(parameters):
    assert_fit_equals_sklearn(load_iris().data, **parameters)


@pytest.mark.slow
@pytest.mark.parametrize("dataset_name", ["iris_uci", "glass"])
@pytest.mark.parametrize("min_samples", [2, 6, 20])
def test_fit_equals_sklearn_on_real_decimal_data(real_data, dataset_name, min_samples):
    X = np.genfromtxt(real_data / f"{dataset_name}.csv.gz", delimiter=",")[1:, :-1]
    assert_fit_equals_sklearn(X, min_samples=min_samples)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(2, 12), st.sampled_from([np.inf, 1.23]), st.booleans())
def test_fit_equals_sklearn_on_random_data(seed, axis_count, min_samples, max_eps, is_rounded):
    X = np.random.default_rng(seed).normal(size=(150, axis_count))
    assert_fit_equals_sklearn(X.round(1) if is_rounded else X, min_samples=min_samples, max_eps=max_eps)


def test_fit_equals_sklearn_with_haversine():
    X = np.random.default_rng(0).uniform((-1.5, -3.14), (1.5, 3.14), (300, 2))
    actual = OPTICS(metric="haversine", max_eps=0.3).fit(X)
    expected = sklearn.cluster.OPTICS(metric="haversine", max_eps=0.3).fit(X)
    np.testing.assert_allclose(actual.core_distances_, expected.core_distances_, atol=1e-14)
    np.testing.assert_allclose(actual.reachability_, expected.reachability_, atol=1e-14)
    np.testing.assert_array_equal(actual.labels_, expected.labels_)


@pytest.mark.parametrize(("crs", "expected_distance"), [(4326, 55.80), (4979, 55.80), (3857, 55.80), (32632, 55.78)])
def test_fit_measures_geodataframe_by_crs(crs, expected_distance):
    frame = geopandas.GeoDataFrame(
        {"name": list("abc")}, geometry=geopandas.points_from_xy([10, 10.001, 11], [60] * 3, crs=4326)
    )
    estimator = OPTICS(min_samples=2, max_eps=100, cluster_method="dbscan").fit(frame.to_crs(crs))
    assert estimator.labels_.tolist() == [0, 0, -1]
    assert estimator.reachability_[1] == pytest.approx(expected_distance, abs=0.005)


@pytest.mark.parametrize(
    ("parameters", "X", "expected_message"),
    [
        ({"metric": "cosine"}, np.eye(6), "got 'cosine'"),
        ({"p": 1}, np.eye(6), "minkowski with {'p': 1}"),
        ({"metric": "haversine"}, np.eye(6), "requires 2 columns.*got 6"),
        ({"min_samples": 7}, np.eye(6), r"n_samples=6\), got 7"),
        ({"cluster_method": "dbscan", "eps": 2, "max_eps": 1}, np.eye(6), "at most max_eps=1, got 2"),
        ({}, np.eye(6) * -1e200, r"at most 1e150.*got 1e\+200"),
    ],
)
def test_fit_rejects_invalid_input(parameters, X, expected_message):
    with pytest.raises(InputError, match=expected_message):
        OPTICS(**parameters).fit(X)


@pytest.mark.parametrize(
    ("wkt", "expected_message"),
    [
        ("LINESTRING (0 0, 1 1)", "1 of 2 are not"),
        ("POINT EMPTY", "1 of 2 are not"),
        (None, "1 of 2 are not"),
        ("POINT (10 91)", r"range of their CRS, got \(10, 91\)"),
    ],
)
def test_fit_rejects_invalid_geometry(wkt, expected_message):
    with pytest.raises(InputError, match=expected_message):
        OPTICS(min_samples=2).fit(geopandas.GeoSeries.from_wkt(["POINT (0 0)", wkt], crs=4326))


@pytest.mark.slow
def test_fit_imports_no_database_code():
    script = "import sys, numpy; from pgoptics import OPTICS; OPTICS().fit(numpy.eye(6)); print(*sys.modules)"
    module_names = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "pgoptics.kernels.array_ordering" in module_names
    assert not module_names & {"psycopg", "sqlalchemy", "alembic", "pgoptics.db"}
