"""Progress on stderr: bars on a terminal, and plain lines elsewhere."""

import sys

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from pgoptics.cli.option_syntax import FLAG_SYNTAX
from pgoptics.cli.output import escape_control_characters
from pgoptics.progress import Reporter


class LineReporter(Reporter):
    """Prints one line for each stage and message."""

    option_syntax = FLAG_SYNTAX

    def stage(self, name: str, total: int | None = None) -> None:
        """Print the stage's name."""
        self.info(f"{name}...")

    def info(self, text: str) -> None:
        """Print `text`."""
        print(escape_control_characters(text), file=sys.stderr, flush=True)

    def notice(self, text: str) -> None:
        """Print `text`, marked as a notice."""
        self.info(f"notice: {text}")

    def clear_progress(self) -> None:
        """Remove any transient output, before a result or an error is printed."""


class BarReporter(LineReporter):
    """Draws a progress bar for each stage."""

    def __init__(self) -> None:
        self._progress: Progress | None = None

    def stage(self, name: str, total: int | None = None) -> None:
        """Complete the earlier bars, and add one."""
        if self._progress is None:
            label = TextColumn("{task.description}", markup=False)
            columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
            self._progress = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._progress.start()
        for task_id in self._progress.task_ids:
            self._progress.update(task_id, total=1, completed=1)
        self._progress.add_task(escape_control_characters(name), total=total)

    def advance(self, steps: int = 1) -> None:
        """Advance the last bar."""
        if self._progress is not None:
            self._progress.advance(self._progress.task_ids[-1], steps)

    def clear_progress(self) -> None:
        """Remove the bars."""
        if self._progress is not None:
            self._progress.stop()
            self._progress = None
