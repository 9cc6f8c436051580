"""The JSON in optics.run.options and optics.run.delivery, which queued jobs and old runs depend on."""

import json

from pgoptics.jobs.option_syntax import SubmitSyntax
from pgoptics.messages import PYTHON_SYNTAX, Option
from pgoptics.model.choice import Choice
from pgoptics.model.option_fields import list_option_fields
from pgoptics.model.options import PublishOptions, RunOptions
from pgoptics.model.serialization import (
    decode_publish_options,
    decode_run_options,
    encode_publish_options,
    encode_run_options,
)
from support.queries import execute_query, fetch_scalar

STORED_OPTIONS = {
    "table": "public.source",
    "eps": "500m",
    "min_pts": 7,
    "name": "nightly",
    "key": ["a", "b"],
    "geom": None,
    "z": False,
    "columns": ["x", "y"],
    "standardize": True,
    "where": "a > 0",
    "weight": "w",
    "by": "g",
    "time": "at",
    "time_scale": "1min=5",
    "start": "core",
    "method": "sql",
    "min_rows": 3,
}
STORED_PUBLISH_OPTIONS = {
    "into": "labels",
    "choice": {"cut": None, "xi": 0.1, "hdbscan": False, "min_cluster_size": 9},
    "keep": 2,
}

SUBMIT_ONLY_ARGUMENTS = {"max_attempts"}
# optics.submit has no argument for HDBSCAN, which is the default choice.
SUBMITTED_OPTIONS = [
    field.option
    for options_class in (RunOptions, PublishOptions, Choice)
    for field in list_option_fields(options_class)
    if field.option is not Option.HDBSCAN
]


def test_run_options_golden_json():
    encoded = encode_run_options(decode_run_options(STORED_OPTIONS))
    assert json.loads(json.dumps(encoded)) == STORED_OPTIONS


def test_publish_options_golden_json():
    options = PublishOptions(into="labels", choice=Choice(xi=0.1, min_cluster_size=9), keep=2)
    assert decode_publish_options(STORED_PUBLISH_OPTIONS) == options
    assert encode_publish_options(options) == STORED_PUBLISH_OPTIONS


def test_submit_arguments_match_option_fields(connection):
    argument_names = fetch_scalar(connection, "SELECT proargnames FROM pg_proc WHERE oid = 'optics.submit'::regproc")
    syntax = SubmitSyntax(PYTHON_SYNTAX)
    assert set(argument_names) == set(map(syntax.format_name, SUBMITTED_OPTIONS)) | SUBMIT_ONLY_ARGUMENTS


def test_submit_stores_each_argument_under_its_keyword(connection):
    # The values are valid only for their SQL types: it is the worker that validates them.
    connection.execute("CREATE TABLE source ()")
    choice_values = STORED_PUBLISH_OPTIONS["choice"] | {"cut": "p25"}
    values = STORED_OPTIONS | {"geom": "shape"} | STORED_PUBLISH_OPTIONS | choice_values
    syntax = SubmitSyntax(PYTHON_SYNTAX)
    arguments = ", ".join(syntax.format_assignment(option, values[option.keyword]) for option in SUBMITTED_OPTIONS)
    connection.execute(f"SELECT optics.submit({arguments})")

    [(name, options, publish_options)] = execute_query(connection, "SELECT name, options, delivery FROM optics.run")
    assert options | {"name": name} == STORED_OPTIONS | {"geom": "shape"}
    assert publish_options == STORED_PUBLISH_OPTIONS | {"choice": {"cut": "p25", "xi": 0.1, "min_cluster_size": 9}}
