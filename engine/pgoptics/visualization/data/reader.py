"""Running a plot's queries: each in its own transaction, and the slow ones concurrently."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Concatenate

from pgoptics.db.connection import Connection, Server
from pgoptics.db.notices import forward_notices
from pgoptics.db.session_settings import apply_settings
from pgoptics.errors import DatabaseError, InputError
from pgoptics.extraction.methods import Extraction
from pgoptics.extraction.resolution import resolve_choice
from pgoptics.model.choice import Choice
from pgoptics.model.run_record import RunRecord
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
from pgoptics.runtime.thread_pool import ThreadPool
from pgoptics.store.runs import require_finished_run
from pgoptics.visualization.data.coordinates import fetch_coordinates
from pgoptics.visualization.data.position_range import GroupRange, PositionRange, fetch_groups, find_position_range
from pgoptics.visualization.projection import ProjectedPoints, project_points

MAX_LABELLED_GROUPS = 60

_THREAD_COUNT = 2
_QUERY_SETTINGS = frozendict(work_mem="32MB")
_INSUFFICIENT_PRIVILEGE = "42501"


@dataclass(frozen=True)
class PlotRequest:
    """The run, the clusters and the positions to draw."""

    record: RunRecord
    extraction: Extraction
    positions: PositionRange
    group: str | None
    """The value of the one group to draw, or None for the whole run."""
    labelled_groups: list[GroupRange]
    """The groups to label. Empty if one group is drawn, or if the run has over `MAX_LABELLED_GROUPS`."""


class ReadTask[Result]:
    """A function for `PlotReader.run_tasks`, which stores its return value in `result`."""

    result: Result

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function = function

    def compute_result(self) -> None:
        """Call the function."""
        self.result = self._function()


class PlotReader:
    """Reads the data of one plot. Cancelling `cancellation`, or a failure of any task, interrupts all its queries."""

    def __init__(self, server: Server, record: RunRecord, reporter: Reporter, cancellation: CancellationToken) -> None:
        self.server = server
        self.record = record
        self.reporter = reporter
        self._pool = ThreadPool(_THREAD_COUNT, cancellation)

    def resolve_request(self, choice: Choice, group: object) -> PlotRequest:
        """Resolve `choice`, and find the positions of `group`, or of the whole run if it is None."""
        group_text = _format_group_value(group)
        groups = []
        with self._open_transaction() as connection:
            positions = find_position_range(connection, self.record, group_text)
            if self.record.group_column and group_text is None:
                groups = fetch_groups(connection, self.record, MAX_LABELLED_GROUPS + 1)
            extraction = resolve_choice(connection, self.record, choice, self.reporter)
        labelled_groups = groups if len(groups) <= MAX_LABELLED_GROUPS else []
        return PlotRequest(self.record, extraction, positions, group_text, labelled_groups)

    def run_query[**Arguments, Result](
        self,
        function: Callable[Concatenate[Connection, Arguments], Result],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """Call `function` with a new connection, in a read-only transaction."""
        with self._open_transaction() as connection:
            return function(connection, *arguments, **keywords)

    def run_tasks(self, *tasks: ReadTask[Any]) -> None:
        """Run `tasks` concurrently. They start in the order of the arguments, so the slowest should be first."""
        self.reporter.stage("reading")
        self._pool.map_tasks(ReadTask.compute_result, tasks)

    def fetch_map_points(self, positions: PositionRange) -> ProjectedPoints | None:
        """Return the points of the map, or None if there are none.

        The map of a format 1 run needs its source. If that has changed or is unreadable, the reachability plot is
        still valid, so the error becomes a notice.
        """
        if positions.block_count == 0:
            return None
        try:
            coordinates = self.run_query(fetch_coordinates, self.record, positions)
        except (InputError, DatabaseError) as error:
            self._pool.cancellation.raise_if_cancelled()
            is_source_error = isinstance(error, InputError) or error.sqlstate == _INSUFFICIENT_PRIVILEGE
            if self.record.format_version > 1 or not is_source_error:
                raise
            self.reporter.notice(self.reporter.format_message(t"drawing no map: {error.message}"))
            return None
        return project_points(coordinates, self.record.unit)

    @contextmanager
    def _open_transaction(self) -> Iterator[Connection]:
        # A finished run is immutable, so the transactions do not need to share a snapshot.
        with (
            self.server.open_transaction("plot", self._pool.cancellation, read_only=True) as connection,
            forward_notices(connection, self.reporter),
        ):
            require_finished_run(connection, self.record.id)
            apply_settings(connection, _QUERY_SETTINGS)
            yield connection


def _format_group_value(group: object) -> str | None:
    """Return the text that `optics.run_group` stores for a Python value."""
    if group is None:
        return None
    return str(group).lower() if isinstance(group, bool) else str(group)
