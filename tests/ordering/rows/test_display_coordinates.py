"""The two coordinates that a run on numeric columns stores for each row."""

import numpy as np
import pytest
lazy from sklearn.decomposition import PCA

from support.tables import create_point_table

VALUES = np.random.default_rng(0).normal(size=(300, 4)) @ np.array(
    [[5, 1, 0, 0], [0, -3, 1, 0], [0, 0, 1, 1], [0, 0, 0, 0.5]]
)
COLUMNS = ["x", "y", "z", "w"]


def create_feature_table(connection, values, **options):
    return create_point_table(connection, values[:, :2], indexed=False, z=values[:, 2], w=values[:, 3], **options)


def fetch_display_coordinates(connection, run):
    query = t"""
    SELECT ST_X(geom), ST_Y(geom)
    FROM optics.ordering
    WHERE run_id = {run.id} AND ST_SRID(geom) = 0 AND ST_NDims(geom) = 2
    ORDER BY point_id
    """
    return np.array(connection.execute(query).fetchall())


def test_one_or_two_axes_are_stored_as_measured(db, connection):
    table = create_feature_table(connection, VALUES)
    x, y, z, _ = VALUES.T

    run = db.run(table, columns=["y"])
    assert run.record.display_axes == ["y", ""]
    assert np.array_equal(fetch_display_coordinates(connection, run).T, [y, np.zeros_like(y)])

    run = db.run(table, columns=["x", "y"], standardize=True)
    assert run.record.display_axes == ["x (standardised)", "y (standardised)"]
    assert np.allclose(fetch_display_coordinates(connection, run).T, [x / x.std(), y / y.std()])

    run = db.run(table, columns=["x"], time="z", time_scale="2=3")
    assert run.record.display_axes == ["x", "z (as a distance)"]
    assert np.array_equal(fetch_display_coordinates(connection, run).T, [x, z / 2 * 3])


def test_more_axes_are_stored_as_principal_components(db, connection):
    run = db.run(create_feature_table(connection, VALUES), columns=COLUMNS)
    analysis = PCA(2).fit(VALUES)
    assert np.allclose(fetch_display_coordinates(connection, run), analysis.transform(VALUES))
    assert run.record.display_axes == [
        f"principal component {index + 1} ({fraction:.0%} of variance)"
        for index, fraction in enumerate(analysis.explained_variance_ratio_)
    ]


@pytest.mark.parametrize("max_sample_values", [2**18, 200])
def test_principal_components_do_not_depend_on_row_order(db, connection, monkeypatch, max_sample_values):
    monkeypatch.setattr("pgoptics.ordering.rows.display_coordinates._MAX_SAMPLE_VALUES", max_sample_values)
    grid = np.indices((4,) * 4).reshape(4, -1).T / 3  # every direction has the same variance
    shuffled_table = create_feature_table(connection, grid, row_order=np.random.default_rng(0).permutation(len(grid)))
    runs = [
        db.run(create_feature_table(connection, grid), columns=COLUMNS, workers=1),
        db.run(shuffled_table, 0.4, columns=COLUMNS, method="sql"),
    ]
    assert np.array_equal(*(fetch_display_coordinates(connection, run) for run in runs))


@pytest.mark.parametrize("row_count", [0, 1, 3])
def test_rows_without_variance_are_stored_at_origin(db, connection, row_count):
    table = create_feature_table(connection, np.ones((3, 4)))
    run = db.run(table, columns=COLUMNS, where=f"id < {row_count}", min_rows=0)
    assert fetch_display_coordinates(connection, run).tolist() == [[0, 0]] * row_count
    assert run.record.display_axes[0] == "principal component 1 (0% of variance)"
