"""A row of `optics.run`, and the enumerations stored in it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any, NotRequired, TypedDict

from pgoptics.model.results import PublishResult

FORMAT_VERSION = 2
"""The `format_version` of a new run. From version 2, a run stores each row's geometry and time."""


class RunState(StrEnum):
    """The state of a run."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    DIED = "died"
    """Never stored: the row says running, but no process holds the run's lock."""


class Stage(StrEnum):
    """The stages of a run, in order. The values are the keys of `stats["seconds"]` and of `--json` output."""

    PLAN = "plan"
    READ = "read"
    BUILD_GRAPH = "reduce"
    TRAVERSE = "walk"
    WRITE = "write"
    PUBLISH = "publish"


class RunStatistics(TypedDict):
    """The value of `optics.run.stats`."""

    seconds: dict[str, float]
    peak_memory: int
    spool_bytes: int
    n_sites: int
    n_edges: int
    published: NotRequired[PublishResult]


@dataclass(frozen=True)
class RunRecord:
    """A row of `optics.run`. The comments on that table's columns describe the fields."""

    id: int
    name: str
    state: str
    """A `RunState` value."""
    format_version: int
    options: Mapping[str, Any]
    source_schema: str | None
    source_table: str | None
    source_is_remote: bool | None
    key_columns: list[str] | None
    key_types: list[str] | None
    integer_key: bool | None
    geom_column: str | None
    geom_modifier: str | None
    geom_is_geography: bool | None
    feature_columns: list[str] | None
    feature_scales: list[float] | None
    display_axes: list[str] | None
    use_z: bool | None
    time_column: str | None
    time_type: str | None
    time_scale: float | None
    weight_column: str | None
    group_column: str | None
    group_type: str | None
    group_collation: str | None
    where_sql: str | None
    metric: str | None
    """A `SpaceType` value."""
    srid: int | None
    unit: str | None
    metres_per_unit: float | None
    semi_major_axis: float | None
    semi_minor_axis: float | None
    eps: float | None
    min_pts: int | None
    start: str | None
    method: str | None
    n_points: int | None
    n_skipped: int | None
    n_tiles: int | None
    stats: RunStatistics | None
    notices: list[str] | None
    error: str | None
    submitted_by: str
    delivery: Mapping[str, Any]
    attempts: int
    started_at: datetime | None
    snapshot_at: datetime | None
    finished_at: datetime | None
    is_protected: bool
