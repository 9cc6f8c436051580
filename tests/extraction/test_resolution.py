import pytest

import pgoptics
from pgoptics import Choice, InputError
from pgoptics.extraction.methods import DbscanCut, HdbscanExtraction, XiExtraction
from pgoptics.extraction.resolution import resolve_choice
from support.reporters import RecordingReporter
from support.tables import create_point_table

DEFAULT_SIZE_INFO = "minimum cluster size: 3 (min_cluster_size changes it)"


@pytest.mark.parametrize(
    ("choice", "expected_class", "expected_fields", "expected_infos"),
    [
        (Choice(cut="0.5km"), DbscanCut, [500], []),
        (Choice(cut="p75"), DbscanCut, [2], ["cut: p75 is 2 m"]),
        (Choice(xi=0.1), XiExtraction, [0.1, 3], [DEFAULT_SIZE_INFO]),
        (Choice(), HdbscanExtraction, [3], [DEFAULT_SIZE_INFO]),
        (Choice(min_cluster_size=4), HdbscanExtraction, [4], []),
    ],
)
def test_resolve_choice_reports_derived_values(
    connection, run, choice, expected_class, expected_fields, expected_infos
):
    reporter = RecordingReporter()
    assert resolve_choice(connection, run.record, choice, reporter) == expected_class(run.id, *expected_fields)
    assert reporter.infos == expected_infos


def test_default_cluster_size_differs_by_group(connection, dsn):
    reporter = RecordingReporter()
    table = create_point_table(connection, range(104), category=[0] * 100 + [1] * 4)
    db = pgoptics.connect(dsn, reporter=reporter)
    assert db.run(table, min_pts=3).extract()["min_cluster_size"] == 10
    assert db.run(table, min_pts=3, by="category").extract()["min_cluster_size"] is None
    assert "3 to 10, by group" in reporter.infos[-1]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cut": "2km"}, r"cut must be at most run \d+'s eps of 1000 m, got 2000"),
        ({"cut": "-1"}, "cut must be a distance of 0 or more"),
        ({"cut": "near"}, "cut must be a distance such as"),
        ({"cut": "p101"}, "cut must be a percentile"),
        ({"cut": 1, "xi": 0.1}, "choose one"),
        ({"cut": 1, "min_cluster_size": 4}, "min_cluster_size requires xi or hdbscan"),
        ({"xi": 5}, "xi must be between 0 and 1"),
        ({"min_cluster_size": 0.5}, "min_cluster_size must be an integer"),
        ({"eps": 1}, "has no option 'eps'"),
    ],
)
def test_extract_rejects_invalid_choice(run, keywords, message):
    with pytest.raises(InputError, match=message):
        run.extract(**keywords)


def test_percentile_above_eps_is_rejected(db, connection):
    run = db.run(create_point_table(connection, [0, 1, 2, 3, 20, 21, 22, 23, 500]), eps=5, min_pts=3)
    with pytest.raises(InputError, match="fewer than 95%"):
        run.dbscan("p95")
