"""optics._render_template."""

import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psycopg.types.json import Jsonb

from support.queries import execute_query, fetch_scalar


def render_template(connection, template, replacements):
    return fetch_scalar(connection, t"SELECT optics._render_template({template}, {Jsonb(replacements)})")


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("", ""),
        ("SELECT '{}', '}}', 7 % 2, $1", "SELECT '{}', '}}', 7 % 2, $1"),
        ("{{name}}", "é"),
        ("{{name}}{{count}}{{empty}}{{name}}", "é12é"),
        ("a {{count}} b}} {{name}}} c", "a 12 b}} é} c"),
    ],
)
def test_placeholders_are_replaced(connection, template, expected):
    assert render_template(connection, template, {"name": "é", "count": 12, "empty": ""}) == expected


@given(st.lists(st.sampled_from(["{{", "}}", "{{first}}", "{{second}}", "\\", "\\1", "\\&", "%s", "'"])).map("".join))
def test_values_are_never_expanded(connection, value):
    assert render_template(connection, "{{first}} {{second}}", {"first": value, "second": value}) == f"{value} {value}"


@pytest.mark.parametrize("replacements", [{}, {"name": None}, {"Name": "a"}, None])
def test_missing_or_null_value_raises(connection, replacements):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match=r"placeholder \{\{name\}\}"):
        render_template(connection, "SELECT {{name}}", replacements)


def test_unterminated_placeholder_raises(connection):
    with pytest.raises(psycopg.errors.InvalidParameterValue, match="unterminated placeholder"):
        render_template(connection, "SELECT {{name", {"name": "a"})


def test_function_is_immutable_and_parallel_safe(connection):
    query = "SELECT provolatile, proparallel FROM pg_proc WHERE oid = 'optics._render_template'::regproc"
    assert execute_query(connection, query) == [("i", "s")]
