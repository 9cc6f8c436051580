"""The option keywords that API methods accept.

The option dataclasses in `pgoptics.model` declare the options. The `TypedDict`s here only restate their types for
static type checkers, and a test keeps the two in step.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from types import FunctionType
from typing import Any, Literal, TypedDict
lazy import difflib

from pgoptics.errors import InputError
from pgoptics.model.option_fields import list_option_fields, replace_variadic_keywords
from pgoptics.runtime.atomic_file import FilePath


class ChoiceKeywords(TypedDict, total=False):
    """The fields of `Choice`."""

    cut: float | str | None
    xi: float | None
    hdbscan: bool
    min_cluster_size: int | None


class ResourceKeywords(TypedDict, total=False):
    """The fields of `ResourceOptions`."""

    memory: float | str | None
    workers: int | None
    spool: FilePath | None
    scheduler: str | None
    source_dsn: str | None
    tiles: int | None


class RunKeywords(ChoiceKeywords, ResourceKeywords, total=False):
    """The keyword-only options of a run."""

    name: str | None
    key: Sequence[str] | None
    geom: str | None
    z: bool
    columns: Sequence[str] | None
    standardize: bool
    where: str | None
    weight: str | None
    by: str | None
    time: str | None
    time_scale: str | None
    start: Literal["any", "core"]
    method: Literal["tiles", "sql"] | None
    min_rows: float | None
    into: str | None
    keep: int | None


class LoadKeywords(TypedDict, total=False):
    """The fields of `LoadOptions`."""

    x: str | None
    y: str | None
    z: str | None
    wkt: str | None
    crs: str | int | None
    layer: str | None
    encoding: str | None
    delimiter: str | None
    quotes: bool
    decimal: str | None
    dates: Literal["dmy", "mdy"] | None
    text: Sequence[str]
    header_line: int | None
    skip_lines: Sequence[int]


def accept_options[**Parameters, Result](
    *options_classes: type,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Make a method's `**` parameter accept exactly the fields of `options_classes`.

    They appear as keyword-only parameters in `help` and `inspect.signature`. Any other keyword raises `InputError`.
    """

    def decorate_method(method: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        # Inspect a copy without annotations: evaluating them would resolve the lazy imports of pandas and matplotlib.
        unannotated = FunctionType(method.__code__, {}, argdefs=method.__defaults__, kwdefaults=method.__kwdefaults__)
        signature = inspect.signature(unannotated)
        option_parameters = [
            inspect.Parameter(field.option.keyword, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for options_class in options_classes
            for field in list_option_fields(options_class)
            if field.option.keyword not in signature.parameters
        ]
        signature = replace_variadic_keywords(signature, option_parameters)

        @wraps(method)
        def call_method(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
            for keyword in keywords:
                if keyword not in signature.parameters:
                    matches = difflib.get_close_matches(keyword, list(signature.parameters), n=1)
                    hint = f"did you mean {matches[0]!r}?" if matches else f"help({method.__qualname__}) lists them"
                    raise InputError(f"{method.__name__} has no option {keyword!r}", hint=hint)
            return method(*arguments, **keywords)

        call_method.__signature__ = signature  # type: ignore[attr-defined]
        return call_method

    return decorate_method


def build_options[Options](options_class: type[Options], keywords: Mapping[str, object], **others: Any) -> Options:
    """Construct `options_class` from those of `keywords` that are its fields, and from `others`."""
    names = [field.option.keyword for field in list_option_fields(options_class)]
    return options_class(**{name: keywords[name] for name in names if name in keywords}, **others)
