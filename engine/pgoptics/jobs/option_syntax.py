"""Naming options, in the messages of a queued job, as the arguments of optics.submit."""

from collections.abc import Sequence

from pgoptics.messages import Option, OptionSyntax
from pgoptics.model.option_fields import list_option_fields
from pgoptics.model.options import ResourceOptions
from pgoptics.progress import Reporter

SUBMIT_ARGUMENT_NAMES = frozendict(
    {
        Option.TABLE: "source",
        Option.WHERE: "where_sql",
        Option.BY: "group_by",
        Option.TIME: "time_column",
        Option.INTO: "publish_into",
    }
)
"""The options whose argument of optics.submit is not their Python keyword."""

_WORKER_OPTIONS = frozenset([Option.DSN, *(field.option for field in list_option_fields(ResourceOptions))])
_ARRAY_OPTIONS = frozenset([Option.KEY, Option.COLUMNS])


class SubmitSyntax(OptionSyntax):
    """Renders a job's options as named SQL arguments, and the worker's own options in `worker_syntax`."""

    def __init__(self, worker_syntax: OptionSyntax) -> None:
        self._worker_syntax = worker_syntax

    def format_name(self, option: Option) -> str:
        """Return the name of `option`."""
        if option in _WORKER_OPTIONS:
            return self._worker_syntax.format_name(option)
        return SUBMIT_ARGUMENT_NAMES.get(option, option.keyword)

    def format_assignment(self, option: Option, value: object) -> str:
        """Return what the user types to set `option` to `value`."""
        if option in _WORKER_OPTIONS:
            return self._worker_syntax.format_assignment(option, value)
        if option in _ARRAY_OPTIONS and isinstance(value, str):
            value = [value]
        return f"{self.format_name(option)} => {_format_literal(value)}"


class JobReporter(Reporter):
    """Forwards a job's progress and messages to the worker's reporter, with options in `SubmitSyntax`."""

    def __init__(self, worker_reporter: Reporter) -> None:
        self.option_syntax = SubmitSyntax(worker_reporter.option_syntax)
        self._worker_reporter = worker_reporter

    def stage(self, name: str, total: int | None = None) -> None:
        """Forward the start of a stage."""
        self._worker_reporter.stage(name, total)

    def advance(self, steps: int = 1) -> None:
        """Forward progress."""
        self._worker_reporter.advance(steps)

    def info(self, text: str) -> None:
        """Forward an informational message."""
        self._worker_reporter.info(text)

    def notice(self, text: str) -> None:
        """Forward a notice."""
        self._worker_reporter.notice(text)


def _format_literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case str():
            return "'" + value.replace("'", "''") + "'"
        case Sequence():
            return f"ARRAY[{', '.join(map(_format_literal, value))}]"
        case _:
            return str(value)
