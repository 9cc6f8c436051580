"""Parameters that several commands share, and flags generated from the option dataclasses."""

import inspect
from collections.abc import Callable, Sequence
from enum import EnumType
from typing import Annotated, Any
lazy import csv

import typer

from pgoptics.cli.option_syntax import FLAG_SYNTAX
from pgoptics.messages import Option
from pgoptics.model.option_fields import OptionField, list_option_fields, replace_variadic_keywords

# Plain aliases: Typer does not find the `Annotated` metadata inside a `type` statement.
Dsn = Annotated[
    str | None,
    typer.Option("--dsn", help="Database URL. Default: PGOPTICS_DSN, then PG* variables, then the embedded server."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or a name for its latest finished run.")]

_PYTHON_ONLY_OPTIONS = (Option.TILES,)
_COMMA_SEPARATED_OPTIONS = (Option.KEY, Option.COLUMNS)
_ENVIRONMENT_VARIABLES = frozendict({Option.SOURCE_DSN: "PGOPTICS_SOURCE_DSN"})


def add_option_flags[Command: Callable[..., None]](*options_classes: type) -> Callable[[Command], Command]:
    """Give a command a flag for each field of `options_classes`. It receives them in its `**` parameter."""

    def decorate_command(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [
            _build_parameter(field)
            for options_class in options_classes
            for field in list_option_fields(options_class)
            if field.option not in _PYTHON_ONLY_OPTIONS and field.option.keyword not in signature.parameters
        ]
        command.__signature__ = replace_variadic_keywords(signature, parameters)  # type: ignore[attr-defined]
        return command

    return decorate_command


def _build_parameter(field: OptionField) -> inspect.Parameter:
    name, keyword_only = field.option.keyword, inspect.Parameter.KEYWORD_ONLY
    if field.is_required:
        argument = typer.Argument(metavar=name.upper(), help=field.description)
        return inspect.Parameter(name, keyword_only, annotation=Annotated[str, argument])

    flag = FLAG_SYNTAX.format_name(field.option)
    settings: dict[str, Any] = {"help": field.description, "envvar": _ENVIRONMENT_VARIABLES.get(field.option)}
    value_type, default = field.value_types[0], field.default
    flag_type: Any = str | None  # the option class parses units and validates choices
    if field.option in _COMMA_SEPARATED_OPTIONS:
        settings |= {"metavar": "A,B", "callback": _split_names}
    elif isinstance(value_type, EnumType):
        settings["metavar"] = "|".join(value_type.__members__.values())
    elif value_type in (Sequence[str], Sequence[int]):
        flag_type = list[str] if value_type == Sequence[str] else list[int]
        settings |= {"help": f"{field.description} Repeatable.", "metavar": "VALUE"}
        default = []
    elif value_type is bool:
        flag_type = bool
        if default:  # a flag such as --no-quotes turns the option off
            settings |= {"help": f"Disable this default: {field.description}", "callback": _negate_flag}
            default = False
    elif str not in field.value_types:
        flag_type = value_type | None
    annotation = Annotated[flag_type, typer.Option(flag, **settings)]
    return inspect.Parameter(name, keyword_only, default=default, annotation=annotation)


def _negate_flag(value: bool) -> bool:  # noqa: FBT001
    return not value


def _split_names(text: str | None) -> list[str] | None:
    """Split comma-separated names. A name that contains a comma is double-quoted."""
    return None if text is None else next(csv.reader([text], skipinitialspace=True))
