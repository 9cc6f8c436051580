"""The options of a run: what it computes, what it may use, and what happens to its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.choice import Choice
from pgoptics.model.option_fields import convert_option_value, normalize_fields
from pgoptics.model.units import split_distance

MAX_MIN_PTS = 2**31 - 1


class StartRule(StrEnum):
    """Which unprocessed point the traversal takes when the seed queue is empty."""

    ANY = "any"
    CORE = "core"


class GraphMethod(StrEnum):
    """What finds the neighbours: the engine's kd-tree (in one scan or in tiles), or a spatial join in PostGIS."""

    TILES = "tiles"
    SQL = "sql"


@dataclass(frozen=True)
class RunOptions:
    """Everything that determines the ordering. It is stored with the run, so it holds no path or address."""

    table: Annotated[str, "A table or view. Qualify it with a schema as schema.table."]
    eps: Annotated[float | str | None, "Largest neighbourhood radius, such as 500m or 2km. Default: no limit."] = None
    min_pts: Annotated[int, "Points that make a neighbourhood dense, the point itself included."] = 5
    name: Annotated[str | None, "Runs of one name are versions of one job. Default: the table's name."] = None
    key: Annotated[Sequence[str] | None, "Columns that identify a row. Default: the primary key."] = None
    geom: Annotated[str | None, "The geometry or geography column, if there are several."] = None
    z: Annotated[bool, "Include Z in distances."] = False
    columns: Annotated[Sequence[str] | None, "Numeric columns to use instead of a geometry."] = None
    standardize: Annotated[bool, "Scale the numeric columns to unit variance."] = False
    where: Annotated[str | None, "Order only the rows that satisfy this SQL condition."] = None
    weight: Annotated[str | None, "Column with the number of points that each row counts as."] = None
    by: Annotated[str | None, "Order the rows of each value of this column separately."] = None
    time: Annotated[str | None, "Column of times, used as an additional axis."] = None
    time_scale: Annotated[str | None, "The distance that a duration counts as, such as 10min=50m."] = None
    start: Annotated[StartRule, "Which points can start a traversal."] = StartRule.ANY
    method: Annotated[GraphMethod | None, "With sql, PostGIS finds every neighbour. Default: tiles for points."] = None
    min_rows: Annotated[
        int | float | None, "Fail with fewer usable rows. Default if it publishes or prunes: min_pts, or 1 if weighted."
    ] = None

    def __post_init__(self) -> None:
        normalize_fields(self)
        if self.eps is not None and not split_distance(self.eps, Option.EPS)[0] > 0:
            raise InputError(t"{Option.EPS} must be above 0, got {self.eps}", hint="omit it for no limit")
        if not 1 <= self.min_pts <= MAX_MIN_PTS:
            raise InputError(t"{Option.MIN_PTS} must be an integer from 1 to {MAX_MIN_PTS:,}, got {self.min_pts}")
        if self.columns and (self.geom or self.z):
            raise InputError(
                t"{Option.COLUMNS} replaces the geometry, so it cannot be combined with {Option.GEOM} or {Option.Z}"
            )
        if self.standardize and not self.columns:
            raise InputError(
                t"{Option.STANDARDIZE} applies to numeric columns", hint=t"name them with {Option.COLUMNS}"
            )
        if (self.time is None) != (self.time_scale is None):
            raise InputError(
                t"{Option.TIME} and {Option.TIME_SCALE} must be given together",
                hint=t"for example {Option.TIME.with_value('seen_at')} and {Option.TIME_SCALE.with_value('10min=50m')}",
            )


@dataclass(frozen=True)
class ResourceOptions:
    """What a run may use. None of it affects the result."""

    memory: Annotated[float | str | None, "Memory budget, such as 1GB. Arrays beyond it go to the spool."] = None
    workers: Annotated[int | None, "Number of threads. Default: one per core."] = None
    spool: Annotated[Path | None, "Directory for temporary files."] = None
    scheduler: Annotated[str | None, "Address of a Dask scheduler that processes the tiles."] = None
    source_dsn: Annotated[str | None, "Database to read the source from, such as a replica."] = field(
        default=None, repr=False
    )
    tiles: Annotated[int | None, "Read about this many tiles if the index allows, overriding the planner."] = None

    def __post_init__(self) -> None:
        normalize_fields(self)
        if self.workers is not None and self.workers < 1:
            raise InputError(t"{Option.WORKERS} must be at least 1, got {self.workers}")


@dataclass(frozen=True)
class PublishOptions:
    """What happens once the ordering is stored: publishing, then retention."""

    into: Annotated[str | None, "Publish the clusters in this table and in its _clusters table."] = None
    choice: Choice = field(default_factory=Choice)
    keep: Annotated[int | None, "Afterwards, drop all but this many of the name's runs."] = None

    def __post_init__(self) -> None:
        normalize_fields(self)
        if self.into is None and self.choice != Choice():
            raise InputError(
                "a choice of clusters requires a table to publish them in",
                hint=t"add {Option.INTO}, or extract the clusters after the run",
            )
        if self.keep is not None:
            validate_keep(self.keep)

    def validate_cut(self, eps: float | str | None) -> None:
        """Reject a cut above `eps` before the ordering starts, if they are comparable without the data's unit."""
        cut = self.choice.cut
        if eps is None or cut is None or self.choice.percentile is not None:
            return
        cut_number, cut_unit = split_distance(cut, Option.CUT)
        eps_number, eps_unit = split_distance(eps, Option.EPS)
        is_comparable = (cut_unit is None) == (eps_unit is None)
        if is_comparable and cut_number * (cut_unit or 1) > eps_number * (eps_unit or 1):
            raise InputError(
                t"{Option.CUT} must not exceed {Option.EPS} ({eps}), got {cut}",
                hint=t"lower {Option.CUT}, or raise {Option.EPS}",
            )


def validate_keep(keep: int) -> int:
    """Return the retention count `keep` as an int, or raise `InputError` if it would drop a name's latest run."""
    run_count: int = convert_option_value(Option.KEEP, keep, [int])
    if run_count < 1:
        raise InputError(t"{Option.KEEP} must be at least 1, got {keep}", hint="a name's latest run is always kept")
    return run_count
