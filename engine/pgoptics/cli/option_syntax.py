"""How the command line writes options."""

import shlex

from pgoptics.messages import Option, OptionSyntax

_IRREGULAR_FLAGS = frozendict(
    {
        Option.ESCAPE_FORMULAS: "--no-escape-formulas",
        Option.LABELS: "--output",
        Option.QUOTES: "--no-quotes",
        Option.SKIP_LINES: "--skip-line",
    }
)


class FlagSyntax(OptionSyntax):
    """Renders options as command-line flags."""

    def format_name(self, option: Option) -> str:
        """Return the flag for `option`."""
        return _IRREGULAR_FLAGS.get(option) or f"--{option.keyword.replace('_', '-')}"

    def format_assignment(self, option: Option, value: object) -> str:
        """Return the flag followed by `value`, quoted for a shell. A boolean flag takes no value."""
        flag = self.format_name(option)
        return flag if isinstance(value, bool) else f"{flag} {shlex.quote(str(value))}"


FLAG_SYNTAX = FlagSyntax()
