"""The operations on a finished run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

lazy from matplotlib.axes import Axes
lazy from pandas import DataFrame

from pgoptics.api.keywords import ChoiceKeywords, accept_options
from pgoptics.db.connection import Connection, Server
from pgoptics.db.notices import forward_notices
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.choice import Choice
from pgoptics.model.results import ExtractResult, PlotResult, Suggestion, TreeNode, VerifyResult
from pgoptics.model.run_record import RunRecord
from pgoptics.progress import Reporter
from pgoptics.runtime.atomic_file import FilePath
from pgoptics.runtime.cancellation import CancellationToken
lazy from pgoptics.api.run_display import format_run_html, format_run_text
lazy from pgoptics.exporting import dataframes
lazy from pgoptics.exporting.export import extract_clusters
lazy from pgoptics.exporting.file_writer import FileOptions
lazy from pgoptics.extraction.resolution import resolve_choice
lazy from pgoptics.extraction.suggestions import suggest_extractions
lazy from pgoptics.extraction.trees import fetch_tree
lazy from pgoptics.ordering.verification.verifier import verify_run
lazy from pgoptics.source.skipped_rows import iterate_skipped_rows
lazy from pgoptics.visualization.output import plot_run, save_plot

_BATCH_ROWS = 100_000


class Run:
    """A finished run, from which clusters are extracted at any density.

    A DataFrame of points is indexed by the source's key and sorted by position. Its `cluster_id` is NA for noise.

    Attributes
    ----------
    record : RunRecord
        The run's row of ``optics.run``.
    """

    def __init__(self, server: Server, record: RunRecord, reporter: Reporter, cancellation: CancellationToken) -> None:
        self.server = server
        self.record = record
        self.reporter = reporter
        self.cancellation = cancellation

    def __repr__(self) -> str:
        return format_run_text(self.record)

    def _repr_html_(self) -> str:
        return format_run_html(self.record)

    @property
    def id(self) -> int:
        """The run's id."""
        return self.record.id

    def ordering(self) -> DataFrame:
        """Fetch the cluster ordering.

        Returns
        -------
        DataFrame
            Each point's position, reachability, core distance, predecessor, border and weight. `predecessor` and
            `border_position` are positions.
        """
        return dataframes.concatenate_frames(self.iter_ordering())

    def dbscan(self, eps: float | str) -> DataFrame:
        """Extract exact DBSCAN clusters.

        Parameters
        ----------
        eps : float or str
            A distance such as ``"200m"``, or a percentile of the core distances such as ``"p25"``.

        Returns
        -------
        DataFrame
            Each point's `position`, `cluster_id` and `is_core`.
        """
        return dataframes.concatenate_frames(self.iter_labels(cut=_require_value(eps, Option.EPS)))

    def xi(
        self,
        xi: float = 0.05,
        min_cluster_size: int | None = None,
        *,
        leaves_only: bool = True,
        variant: str = "default",
    ) -> DataFrame:
        """Extract ξ clusters: the valleys of the reachability plot.

        Parameters
        ----------
        xi : float, default 0.05
            The smallest relative slope of a steep area, between 0 and 1.
        min_cluster_size : int, optional
            The default is the larger of `min_pts` and √n.
        leaves_only : bool, default True
            Whether only the leaves of `xi_tree` label points. Otherwise each point gets its deepest cluster.
        variant : str, default "default"
            As for ``optics.xi``.

        Returns
        -------
        DataFrame
            Each point's `position` and `cluster_id`.
        """
        choice = Choice(xi=_require_value(xi, Option.XI), min_cluster_size=min_cluster_size)
        frames = self._iterate_label_frames(choice, _BATCH_ROWS, leaves_only=leaves_only, variant=variant)
        return dataframes.concatenate_frames(frames)

    def hdbscan(self, min_cluster_size: int | None = None) -> DataFrame:
        """Extract the most stable clusters at any density.

        Parameters
        ----------
        min_cluster_size : int, optional
            The default is the larger of `min_pts` and √n.

        Returns
        -------
        DataFrame
            Each point's `position`, `cluster_id`, `membership` and `outlier_score`.
        """
        return dataframes.concatenate_frames(self.iter_labels(min_cluster_size=min_cluster_size))

    def iter_ordering(self, rows: int = _BATCH_ROWS) -> Iterator[DataFrame]:
        """Fetch `ordering` in batches. A transaction stays open until the iterator is exhausted or closed.

        Parameters
        ----------
        rows : int, default 100000
            The most rows in one batch.

        Yields
        ------
        DataFrame
        """
        with self._open_transaction() as connection:
            yield from dataframes.iterate_ordering_frames(connection, self.record, rows)

    @accept_options(Choice)
    def iter_labels(
        self, choice: Choice | None = None, *, rows: int = _BATCH_ROWS, **keywords: Unpack[ChoiceKeywords]
    ) -> Iterator[DataFrame]:
        """Fetch `dbscan`, `xi` or `hdbscan` in batches, as `iter_ordering` does.

        Parameters
        ----------
        choice : Choice, optional
            Which clusters to extract. Its fields can be given as keywords instead.
        rows : int, default 100000
            The most rows in one batch.

        Returns
        -------
        iterator of DataFrame
        """
        return self._iterate_label_frames(_build_choice(choice, keywords), rows)

    def xi_tree(self, xi: float = 0.05, min_cluster_size: int | None = None, *, variant: str = "default") -> DataFrame:
        """Fetch the nested ξ clusters.

        Parameters
        ----------
        xi, min_cluster_size, variant
            As for `xi`.

        Returns
        -------
        DataFrame
            The rows of ``optics.xi_tree``, indexed by `cluster_id`.
        """
        choice = Choice(xi=_require_value(xi, Option.XI), min_cluster_size=min_cluster_size)
        return self._fetch_tree_frame(choice, variant=variant)

    def hdbscan_tree(self, min_cluster_size: int | None = None) -> DataFrame:
        """Fetch HDBSCAN's condensed tree.

        Parameters
        ----------
        min_cluster_size : int, optional
            As for `hdbscan`.

        Returns
        -------
        DataFrame
            The rows of ``optics.hdbscan_tree``, indexed by `cluster_id`.
        """
        return self._fetch_tree_frame(Choice(min_cluster_size=min_cluster_size))

    @accept_options(Choice)
    def tree(self, choice: Choice | None = None, **keywords: Unpack[ChoiceKeywords]) -> list[TreeNode]:
        """Fetch the ξ or HDBSCAN tree in depth-first order.

        Parameters
        ----------
        choice : Choice, optional
            Which tree to fetch. Its fields can be given as keywords instead.

        Returns
        -------
        list of TreeNode
            A dict for each cluster, with `group_value` if the run has groups.
        """
        choice = _build_choice(choice, keywords)
        with self._open_transaction() as connection:
            return fetch_tree(connection, self.record, resolve_choice(connection, self.record, choice, self.reporter))

    def suggest(self) -> list[Suggestion]:
        """Count the clusters and noise of a few typical choices.

        Returns
        -------
        list of Suggestion
            A dict for each choice, with its counts, command and SQL.
        """
        with self._open_transaction() as connection:
            return suggest_extractions(connection, self.record, self.reporter)

    @accept_options(Choice)
    def publish(self, into: str, choice: Choice | None = None, **keywords: Unpack[ChoiceKeywords]) -> ExtractResult:
        """Write a table of labels and a table of clusters, in one transaction.

        Parameters
        ----------
        into : str
            The table of labels. The table of clusters has this name followed by ``_clusters``.
        choice : Choice, optional
            Which clusters to extract. Its fields can be given as keywords instead.

        Returns
        -------
        ExtractResult
            A dict of the tables' names and the counts.
        """
        return self.extract(choice, into=_require_value(into, Option.INTO), **keywords)

    @accept_options(Choice)
    def export(
        self,
        labels: FilePath | None = None,
        choice: Choice | None = None,
        *,
        clusters: FilePath | None = None,
        replace: bool = False,
        escape_formulas: bool = True,
        **keywords: Unpack[ChoiceKeywords],
    ) -> ExtractResult:
        """Write labels or clusters to files. The suffix selects the format: .csv, .parquet, .gpkg or .geojson.

        Parameters
        ----------
        labels : path, optional
            A file for one row per point.
        choice : Choice, optional
            Which clusters to extract. Its fields can be given as keywords instead.
        clusters : path, optional
            A file for one row per cluster.
        replace : bool, default False
            Whether to overwrite existing files.
        escape_formulas : bool, default True
            Whether to insert an apostrophe in CSV text that a spreadsheet would run as a formula.

        Returns
        -------
        ExtractResult
            A dict of the files' names and the counts.
        """
        if labels is None and clusters is None:
            raise InputError(t"give a file for {Option.LABELS}, for {Option.CLUSTERS}, or both")
        return self.extract(
            choice, labels=labels, clusters=clusters, replace=replace, escape_formulas=escape_formulas, **keywords
        )

    @accept_options(Choice)
    def extract(
        self,
        choice: Choice | None = None,
        *,
        into: str | None = None,
        labels: FilePath | None = None,
        clusters: FilePath | None = None,
        replace: bool = False,
        escape_formulas: bool = True,
        **keywords: Unpack[ChoiceKeywords],
    ) -> ExtractResult:
        """Count a choice's clusters and, optionally, `publish` and `export` them.

        Parameters
        ----------
        choice : Choice, optional
            Which clusters to extract. Its fields can be given as keywords instead.
        into : str, optional
            As for `publish`.
        labels, clusters, replace, escape_formulas
            As for `export`.

        Returns
        -------
        ExtractResult
            A dict of the counts, and the names of any tables and files.
        """
        return extract_clusters(
            self.server,
            self.record,
            _build_choice(choice, keywords),
            into=into,
            labels=labels,
            clusters=clusters,
            file_options=FileOptions(replace=replace, escape_formulas=escape_formulas),
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    @accept_options(Choice)
    def plot(
        self,
        choice: Choice | None = None,
        *,
        ax: Axes | Sequence[Axes] | None = None,
        group: object = None,
        **keywords: Unpack[ChoiceKeywords],
    ) -> Axes:
        """Draw the reachability plot and the map with matplotlib.

        Parameters
        ----------
        choice : Choice, optional
            Which clusters to colour. Its fields can be given as keywords instead.
        ax : Axes or pair of Axes, optional
            One Axes for the reachability plot alone, or two for it and the map. The default is a new figure.
        group : object, optional
            Draw only this value of the run's `by` column.

        Returns
        -------
        Axes
            The reachability plot's.
        """
        return plot_run(
            self.server,
            self.record,
            _build_choice(choice, keywords),
            ax=ax,
            group=group,
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    @accept_options(Choice)
    def save_plot(
        self,
        path: FilePath,
        choice: Choice | None = None,
        *,
        group: object = None,
        replace: bool = False,
        **keywords: Unpack[ChoiceKeywords],
    ) -> PlotResult:
        """Write a picture or the interactive explorer to a file.

        Parameters
        ----------
        path : path
            A .png or .svg picture, or an .html page.
        choice : Choice, optional
            Which clusters to colour. Its fields can be given as keywords instead.
        group : object, optional
            Draw only this value of the run's `by` column.
        replace : bool, default False
            Whether to overwrite a file that pgoptics did not draw, or that has been edited since.

        Returns
        -------
        PlotResult
            A dict of the file's name and the counts.
        """
        return save_plot(
            self.server,
            self.record,
            _build_choice(choice, keywords),
            path,
            group=group,
            replace=replace,
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    def verify(self, sample: int = 1000) -> VerifyResult:
        """Check a sample of the ordering against PostGIS's own distances.

        Parameters
        ----------
        sample : int, default 1000
            The number of points to check.

        Returns
        -------
        VerifyResult
            A dict of the number of points checked, and the number in the run.

        Raises
        ------
        PgopticsError
            If the ordering disagrees with the source.
        """
        return verify_run(self.server, self.record, sample, self.reporter, self.cancellation)

    def skipped(self) -> Iterator[tuple[Any, str]]:
        """List the source rows that the run could not order.

        Returns
        -------
        iterator of tuple
            Each row's key, and the reason.
        """
        return iterate_skipped_rows(self.server, self.record, self.cancellation)

    @contextmanager
    def _open_transaction(self) -> Iterator[Connection]:
        with (
            self.server.open_transaction("extract", self.cancellation, read_only=True) as connection,
            forward_notices(connection, self.reporter),
        ):
            yield connection

    def _iterate_label_frames(self, choice: Choice, batch_rows: int, **sql_arguments: Any) -> Iterator[DataFrame]:
        with self._open_transaction() as connection:
            extraction = resolve_choice(connection, self.record, choice, self.reporter)
            yield from dataframes.iterate_label_frames(connection, extraction, batch_rows, **sql_arguments)

    def _fetch_tree_frame(self, choice: Choice, **sql_arguments: Any) -> DataFrame:
        with self._open_transaction() as connection:
            extraction = resolve_choice(connection, self.record, choice, self.reporter)
            return dataframes.fetch_tree_frame(connection, extraction, **sql_arguments)


def _require_value[Value](value: Value | None, option: Option) -> Value:
    """Reject None, which the layers below would take to mean HDBSCAN, or no publishing."""
    if value is None:
        raise InputError(t"{option} must not be None")
    return value


def _build_choice(choice: Choice | None, keywords: ChoiceKeywords) -> Choice:
    if choice is None:
        return Choice(**keywords)
    if keywords or not isinstance(choice, Choice):
        raise InputError("choose clusters with either a Choice or the keywords cut, xi, hdbscan and min_cluster_size")
    return choice
