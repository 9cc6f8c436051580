from psycopg.conninfo import make_conninfo

import pgoptics
from support.reporters import RecordingReporter


def test_suggested_cuts_are_distinct_ascending_and_end_at_eps(run):
    suggestions = run.suggest()
    assert [suggestion["method"] for suggestion in suggestions[:3]] == ["hdbscan", "xi", "xi"]
    assert [suggestion["cut"] for suggestion in suggestions[3:]] == [1, 2, 480, 1000]


def test_suggest_keeps_only_cuts_above_row_limit(run, dsn):
    reporter = RecordingReporter()
    db = pgoptics.connect(make_conninfo(dsn, options="-c optics.max_rows=5"), reporter=reporter)
    assert {suggestion["method"] for suggestion in db.get_run(run.id).suggest()} == {"dbscan"}
    assert reporter.notices[0].startswith("skipped hdbscan=True min_cluster_size=3: ")
    assert "the limit is 5" in reporter.notices[0]
