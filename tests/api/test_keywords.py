"""The API's keywords, their static types and the command line's flags all follow the option dataclasses."""

import inspect

import pytest
import typer.main

import pgoptics
from pgoptics import Choice, Database, Run
from pgoptics.api.keywords import ChoiceKeywords, LoadKeywords, ResourceKeywords, RunKeywords
from pgoptics.cli.main import app
from pgoptics.cli.option_syntax import FLAG_SYNTAX
from pgoptics.messages import Option
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.option_fields import list_option_fields
from pgoptics.model.options import PublishOptions, ResourceOptions, RunOptions


@pytest.mark.parametrize(
    ("method", "keywords_type", "options_classes", "explicit_names"),
    [
        (Database.run, RunKeywords, [RunOptions, ResourceOptions, PublishOptions, Choice], {"table", "eps", "min_pts"}),
        (Database.work, ResourceKeywords, [ResourceOptions], set()),
        (Database.load, LoadKeywords, [LoadOptions], set()),
        (Run.publish, ChoiceKeywords, [Choice], set()),
    ],
)
def test_keywords_match_the_option_fields(method, keywords_type, options_classes, explicit_names):
    defaults = {
        field.option.keyword: field.default
        for options_class in options_classes
        for field in list_option_fields(options_class)
        if not field.is_required
    }
    assert keywords_type.__optional_keys__ == defaults.keys() - explicit_names
    parameters = inspect.signature(method).parameters
    assert {name: parameters[name].default for name in defaults} == defaults


def test_every_option_in_messages_is_a_real_flag():
    commands = typer.main.get_command(app).commands.values()
    flags = {flag for command in commands for parameter in command.params for flag in parameter.opts}
    assert [option for option in Option if FLAG_SYNTAX.format_name(option) not in flags] == [Option.AX, Option.TILES]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda db: db.load("a.csv", delimeter=";"), "load has no option 'delimeter': did you mean 'delimiter'"),
        (lambda db: db.work(once=True, threads=2), r"no option 'threads': help\(Database.work\) lists them"),
        (lambda db: db.run("trips", workers="2"), "workers must be an integer, got '2'"),
        (lambda db: db.run("trips", keep=1.5), "keep must be an integer"),
        (lambda db: db.prune("1"), "keep must be an integer"),
    ],
)
def test_invalid_keyword_raises_before_connecting(call, expected, tmp_path):
    with pytest.raises(pgoptics.InputError, match=expected):
        call(pgoptics.connect(f"host={tmp_path}"))
