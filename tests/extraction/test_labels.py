import psycopg
import pytest
from psycopg import sql
from psycopg.rows import dict_row

from pgoptics.extraction.labels import count_labels
from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction, XiExtraction
from support.runs import store_reference_run

POINTS = [0, 1, 2, 3, 20, 22, 24, 26, 28, 500]
LABEL_COLUMNS = ["position", "point_id", "point_key", "weight", "cluster_id", "is_core", "level", "geom"]


def fetch_label_query(connection, extraction):
    """Return a query for (position, point_id, point_key, weight, cluster_id, is_core, level), one row per point."""
    parameters = extraction.parameters
    query = t"""
        SELECT optics._build_label_query(
            optics._get_finished_run({extraction.run_id}),
            cut => {parameters["cut"]},
            xi => {parameters["xi"]},
            min_cluster_size => {parameters["min_cluster_size"]}
        )
    """
    [(label_query,)] = connection.execute(query)
    return t"{sql.SQL(label_query):q}"


def fetch_label_rows(connection, extraction):
    query = t"SELECT * FROM ({fetch_label_query(connection, extraction):q}) AS labels ORDER BY position"
    return connection.cursor(row_factory=dict_row).execute(query).fetchall()


@pytest.mark.parametrize("weights", [None, [1, 2] * 5], ids=["unweighted", "weighted"])
@pytest.mark.parametrize(
    ("extraction_class", "fields"), [(DbscanCut, [2]), (XiExtraction, [0.1, 4]), (HdbscanExtraction, [4])]
)
def test_label_query_matches_public_function(connection, extraction_class, fields, weights):
    extraction = extraction_class(store_reference_run(connection, POINTS, 3, weights=weights), *fields)
    rows = fetch_label_rows(connection, extraction)
    public_query = t"SELECT position, point_id, cluster_id FROM {extraction.build_label_call():q} ORDER BY position"
    expected = connection.execute(public_query).fetchall()
    assert list(rows[0]) == LABEL_COLUMNS
    assert [(row["position"], row["point_id"], row["cluster_id"]) for row in rows] == expected
    assert [row["weight"] for row in rows] == (weights or [1] * len(POINTS))
    assert {row["cluster_id"] for row in rows} == {0, 1, None}


@pytest.mark.parametrize(
    ("extraction_class", "fields", "expected_levels", "expected_core_keys"),
    [
        (DbscanCut, [2], {0: 2, 1: 2}, [0, 1, 2, 3, 5, 6, 7]),
        (XiExtraction, [0.1, 4], {0: 2, 1: 4}, list(range(9))),
        (HdbscanExtraction, [4], {0: 2, 1: 4}, list(range(9))),
    ],
)
def test_label_query_levels_and_core_points(connection, extraction_class, fields, expected_levels, expected_core_keys):
    rows = fetch_label_rows(connection, extraction_class(store_reference_run(connection, POINTS, 3), *fields))
    levels = {(row["cluster_id"], row["level"]) for row in rows if row["cluster_id"] is not None}
    assert levels == set(expected_levels.items())
    assert [row["point_id"] for row in rows if row["is_core"]] == expected_core_keys


def test_label_query_keeps_every_digit_of_the_cut(connection):
    cut = 2 - 2**-51
    extraction = DbscanCut(store_reference_run(connection, POINTS, 3), cut)
    with connection.transaction():
        connection.execute("SET LOCAL extra_float_digits = -5")
        label_query = fetch_label_query(connection, extraction)
    assert connection.execute(t"SELECT DISTINCT level FROM ({label_query:q}) AS labels").fetchall() == [(cut,)]


@pytest.mark.parametrize(
    ("xi", "min_cluster_size", "message"),
    [(0.1, None, "choose one of cut and xi"), (None, 4, "min_cluster_size requires xi or HDBSCAN")],
)
def test_label_query_rejects_cut_with_other_parameters(connection, xi, min_cluster_size, message):
    run_id = store_reference_run(connection, POINTS, 3)
    query = t"SELECT optics._build_label_query(optics._get_finished_run({run_id}), 1, {xi}, {min_cluster_size})"
    with pytest.raises(psycopg.DataError, match=message):
        connection.execute(query)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [([], (0, 0, 0, 0)), ([None, None], (2, 0, 2, 0)), ([0, 1, 1, None, None, None], (6, 2, 3, 2))],
)
def test_count_labels_separates_noise(connection, labels, expected):
    counts = count_labels(connection, t"unnest({labels}::integer[]) AS labels (cluster_id)")
    assert counts == dict(zip(["n_points", "n_clusters", "n_noise", "n_largest"], expected, strict=True))
