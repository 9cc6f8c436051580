"""Rendering options as the arguments of optics.submit."""

import pytest

from pgoptics.jobs.option_syntax import JobReporter
from pgoptics.messages import Option, OptionSyntax
from support.reporters import RecordingReporter


class FlagSyntax(OptionSyntax):
    def format_name(self, option):
        return f"--{option.keyword}"


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        (Option.TABLE, "source"),
        (Option.WHERE, "where_sql"),
        (Option.BY, "group_by"),
        (Option.TIME, "time_column"),
        (Option.INTO, "publish_into"),
        (Option.MIN_PTS.with_value(7), "min_pts => 7"),
        (Option.Z.with_value(True), "z => true"),
        (Option.BY.with_value("it's"), "group_by => 'it''s'"),
        (Option.KEY.with_value("id"), "key => ARRAY['id']"),
        (Option.COLUMNS.with_value(["a", "b"]), "columns => ARRAY['a', 'b']"),
        (Option.SPOOL, "--spool"),
        (Option.MEMORY.with_value("1GB"), "--memory='1GB'"),
    ],
)
def test_job_reporter_formats_option(option, expected):
    worker_reporter = RecordingReporter()
    worker_reporter.option_syntax = FlagSyntax()
    reporter = JobReporter(worker_reporter)
    reporter.notice(reporter.format_message(t"{option}"))
    assert worker_reporter.notices == [expected]
