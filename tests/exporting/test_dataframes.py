"""Reading orderings and labels as batches of DataFrames."""

import pytest

from pgoptics import InputError
from support.tables import create_point_table


@pytest.fixture(scope="module")
def run(db, connection):
    source = create_point_table(connection, [0, 1, 2, 900, 1800], category=list("abcde"))
    return db.run(source, min_pts=3, key=["category", "id"])


def test_batches_have_equal_dtypes_with_and_without_nulls(run):
    frames = list(run.iter_labels(cut=2, rows=3))
    assert [list(frame["cluster_id"].isna()) for frame in frames] == [[False] * 3, [True] * 2]
    for frame in frames:
        assert frame.dtypes.astype(str).to_dict() == {"position": "int64", "cluster_id": "Int64", "is_core": "bool"}


def test_composite_key_becomes_typed_multi_index(run):
    index = run.ordering().index
    assert (index.names, index[0]) == (["category", "id"], ("a", 0))


def test_batch_size_must_be_positive(run):
    with pytest.raises(InputError, match="rows must be at least 1, got 0"):
        next(run.iter_ordering(rows=0))
