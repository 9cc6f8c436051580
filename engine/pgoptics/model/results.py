"""The results that the Python API returns. Their keys are also those of `--json` output."""

from dataclasses import dataclass
from typing import NotRequired, TypedDict


class ExtractionParameters(TypedDict):
    """A choice of clusters as resolved for one run: `cut` is a distance in the run's unit."""

    run_id: int
    method: str
    cut: float | None
    xi: float | None
    min_cluster_size: int | None


class LabelCounts(TypedDict):
    """The numbers of rows, of clusters, and of rows that are noise."""

    n_points: int
    n_clusters: int
    n_noise: int


class ExtractionCounts(LabelCounts):
    """Label counts, with the number of rows in the largest cluster."""

    n_largest: int


class PublishResult(ExtractionParameters, LabelCounts):
    """What was published. The table names are quoted as SQL requires."""

    labels_table: str
    clusters_table: str


class ExtractResult(ExtractionParameters, LabelCounts, total=False):
    """What was extracted. It has the table names if it was published, and otherwise `sql` and `n_largest`."""

    n_largest: int
    sql: str
    labels_table: str
    clusters_table: str
    labels_file: str
    clusters_file: str


class Suggestion(ExtractionParameters, ExtractionCounts):
    """A suggested choice, with the command and the SQL call that extract it."""

    command: str
    sql: str


class TreeNode(TypedDict):
    """A row of `optics.xi_tree` or `optics.hdbscan_tree`."""

    cluster_id: int
    parent_id: int | None
    group_id: int
    depth: int
    size: int
    is_leaf: bool
    first_position: NotRequired[int]
    last_position: NotRequired[int]
    birth_level: NotRequired[float]
    death_level: NotRequired[float]
    stability: NotRequired[float]
    selected: NotRequired[bool]
    group_value: NotRequired[str | None]


class PlotResult(ExtractionParameters, LabelCounts):
    """The file that was drawn, and what it shows."""

    file: str
    group: str | None


class AssignResult(TypedDict):
    """The table of assigned rows, and their counts."""

    table: str
    n_assigned: int
    n_noise: int
    n_skipped: int


class Estimate(TypedDict):
    """What a run would need. `halo_share` is the fraction of rows that tiles read more than once."""

    rows: int
    method: str
    tiles: int
    halo_share: float
    memory_bytes: int
    disk_bytes: int


class VerifyResult(TypedDict):
    """The number of points that were checked against PostGIS, and the number in the run."""

    checked: int
    n_points: int


class WorkerCounts(TypedDict):
    """The numbers of jobs that a worker finished, and of attempts that failed."""

    done: int
    failed: int


@dataclass(frozen=True)
class LoadResult:
    """A table that was loaded.

    Attributes
    ----------
    table : str
        Its name.
    rows : int
        The number of rows.
    rows_without_geometry : int
        The number of rows whose `geom` is NULL because their coordinates are missing or invalid.
    srid : int or None
        None if the table has no `geom`, and 0 if `geom` has no CRS.
    geometry_type : str or None
        The PostGIS type of `geom`, such as ``"Point"``.
    """

    table: str
    rows: int
    rows_without_geometry: int
    srid: int | None
    geometry_type: str | None


@dataclass(frozen=True)
class Health:
    """The health of a scheduled job.

    Attributes
    ----------
    name : str
        The run name.
    problem : str or None
        What is wrong, or None if the job is healthy.
    state : str or None
        The state of the name's latest run.
    last_success_id : int or None
        The id of its latest finished run.
    age_seconds : float or None
        The time since that run read its source, plus any replica lag.
    """

    name: str
    problem: str | None
    state: str | None = None
    last_success_id: int | None = None
    age_seconds: float | None = None
