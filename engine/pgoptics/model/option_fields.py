"""Introspection and type checking of option dataclasses.

An option is declared once, as a dataclass field annotated `Annotated[type, "description"]`. Type checks, command-line
flags and the signatures of the Python API are all derived from that field.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, fields
from decimal import Decimal
from enum import StrEnum
from inspect import Parameter, Signature
from numbers import Integral, Real
from pathlib import Path
from types import NoneType
from typing import Any, Union, get_args, get_origin

from pgoptics.errors import InputError
from pgoptics.messages import Option

_TYPE_DESCRIPTIONS = frozendict[Any, str](
    {
        bool: "true or false",
        int: "an integer",
        float: "a number",
        str: "a string",
        Path: "a path",
        Sequence[str]: "a list of strings",
        Sequence[int]: "a list of integers",
    }
)


@dataclass(frozen=True)
class OptionField:
    """One field of an option dataclass."""

    option: Option
    annotation: Any
    default: Any
    """`dataclasses.MISSING` if the option is required."""
    description: str

    @property
    def is_required(self) -> bool:
        """Whether the option has no default."""
        return self.default is MISSING

    @property
    def value_types(self) -> list[Any]:
        """The alternatives of the annotation, other than None."""
        alternatives = get_args(self.annotation) if get_origin(self.annotation) is Union else (self.annotation,)
        return [value_type for value_type in alternatives if value_type is not NoneType]


def list_option_fields(options_class: type) -> tuple[OptionField, ...]:
    """Return the fields of `options_class` that declare an option, in order."""
    return tuple(
        OptionField(Option[field.name.upper()], arguments[0], field.default, arguments[1])
        for field in fields(options_class)
        if (arguments := get_args(field.type))
    )


def normalize_fields(options: object) -> None:
    """Convert each field of a frozen option dataclass to its declared type in place, or raise `InputError`.

    numpy scalars become Python numbers and lists become tuples, so that the result can be stored as JSON.
    """
    for field in list_option_fields(type(options)):
        value = getattr(options, field.option.keyword)
        if value is not field.default:
            object.__setattr__(
                options, field.option.keyword, convert_option_value(field.option, value, field.value_types)
            )


def convert_option_value(option: Option, value: object, value_types: Sequence[Any]) -> Any:
    """Convert `value` to the first of `value_types` that can represent it, or raise `InputError`."""
    for value_type in value_types:
        with suppress(TypeError, ValueError):
            return _convert_value(value, value_type)
    expected = " or ".join(map(_describe_type, value_types))
    # The value of a DSN option is not shown, because it can contain a password.
    received = type(value).__name__ if option is Option.SOURCE_DSN else repr(value)
    raise InputError(t"{option} must be {expected}, got {received}")


def _convert_value(value: Any, value_type: Any) -> Any:
    if get_origin(value_type) is Sequence:
        [item_type] = get_args(value_type)
        items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(_convert_value(item, item_type) for item in items)
    if issubclass(value_type, StrEnum):
        return value_type(value)
    if value_type is bool and value in (True, False, None):
        return bool(value)
    if isinstance(value, Decimal):  # as psycopg returns numeric; it is not registered as a Real
        value = float(value)
    if value_type is int and isinstance(value, Real) and value % 1 == 0:
        return int(value)  # type: ignore[call-overload]
    if value_type is float and isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    if value_type is str and isinstance(value, str):
        return str(value)
    if value_type is Path and isinstance(value, str | os.PathLike):
        return Path(value)
    raise TypeError


def _describe_type(value_type: Any) -> str:
    return _TYPE_DESCRIPTIONS.get(value_type) or " or ".join(member.value for member in value_type)


def replace_variadic_keywords(signature: Signature, option_parameters: Sequence[Parameter]) -> Signature:
    """Return `signature` without its `**` parameter, and with `option_parameters` before its keyword-only ones."""
    parameters = signature.parameters.values()
    positional = [parameter for parameter in parameters if parameter.kind < Parameter.KEYWORD_ONLY]
    keyword_only = [parameter for parameter in parameters if parameter.kind is Parameter.KEYWORD_ONLY]
    return signature.replace(parameters=[*positional, *option_parameters, *keyword_only])
