import copy
import pickle

import pytest

from pgoptics import DatabaseError, InputError, MissingExtra
from pgoptics.cli.option_syntax import FLAG_SYNTAX
from pgoptics.messages import Message, Option


def test_error_renders_options_in_the_callers_syntax():
    error = InputError(t"{Option.MIN_PTS} is {1234:,}, not {'x'!r}", hint=t"try {Option.WHERE.with_value('a > 1')}")
    assert str(error) == "min_pts is 1,234, not 'x': try where='a > 1'"
    assert error.message.render_text(FLAG_SYNTAX) == "--min-pts is 1,234, not 'x': try --where 'a > 1'"


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        (Option.REPLACE.with_value(True), "--replace"),
        (Option.QUOTES.with_value(False), "--no-quotes"),
        (Option.SKIP_LINES.with_value(3), "--skip-line 3"),
    ],
)
def test_flag_syntax_irregular_assignments(assignment, expected):
    assert Message.build_from(t"{assignment}").render_text(FLAG_SYNTAX) == expected


def test_wrapped_error_keeps_its_options():
    inner = InputError(t"bad {Option.TIME_SCALE}")
    assert InputError(t"outer: {inner.message}").message.render_text(FLAG_SYNTAX) == "outer: bad --time-scale"


@pytest.mark.parametrize("duplicate", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))])
@pytest.mark.parametrize("error", [MissingExtra(t"{Option.KEY}"), DatabaseError(t"{Option.KEY}", "40001")])
def test_error_survives_copying_and_pickling(duplicate, error):
    result = duplicate(error)
    assert (type(result), str(result), vars(result)) == (type(error), "key", vars(error))
    assert result.message.render_text(FLAG_SYNTAX) == "--key"
