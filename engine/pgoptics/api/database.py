"""The operations on a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Unpack

from pgoptics.api.keywords import LoadKeywords, ResourceKeywords, RunKeywords, accept_options, build_options
from pgoptics.api.run import Run
from pgoptics.db.connection import Connection, Server
from pgoptics.errors import InputError
from pgoptics.messages import Option
from pgoptics.model.choice import Choice
from pgoptics.model.load_options import LoadOptions
from pgoptics.model.option_fields import convert_option_value
from pgoptics.model.options import PublishOptions, ResourceOptions, RunOptions, validate_keep
from pgoptics.model.results import AssignResult, Estimate, Health, LoadResult, WorkerCounts
from pgoptics.model.run_record import RunRecord, RunState
from pgoptics.model.units import parse_seconds
from pgoptics.progress import Reporter
from pgoptics.runtime.cancellation import CancellationToken
lazy from pgoptics.jobs.health import check_health
lazy from pgoptics.jobs.runner import clean_up_orphaned_runs, start_run
lazy from pgoptics.jobs.worker import run_worker
lazy from pgoptics.loading.load import load_table
lazy from pgoptics.ordering.pipeline import estimate_run
lazy from pgoptics.publishing.assign import assign_rows
lazy from pgoptics.store import migration, retention
lazy from pgoptics.store.runs import find_run, list_runs, share_runs

_MAX_LIMIT = 2**63 - 1


class Database:
    """A database that stores orderings. Create one with `pgoptics.connect`.

    It holds no connection between calls, so there is nothing to close.
    """

    def __init__(self, server: Server, reporter: Reporter, cancellation: CancellationToken) -> None:
        self.server = server
        self.reporter = reporter
        self.cancellation = cancellation

    def __repr__(self) -> str:
        return f"<Database: {self.server.label}>"

    @accept_options(LoadOptions)
    def load(
        self, source: Any, table: str | None = None, *, replace: bool = False, **options: Unpack[LoadKeywords]
    ) -> LoadResult:
        """Create a table with a primary key and a spatial index from a file or a DataFrame.

        Parameters
        ----------
        source : path, DataFrame or GeoDataFrame
            The data.
        table : str, optional
            The table to create. For a file, the default is derived from its name.
        replace : bool, default False
            Whether to overwrite an existing table.
        **options
            The options of ``pgoptics load``. Each is inferred from the data unless it is given.

        Returns
        -------
        LoadResult
            The table's name, row count, SRID and geometry type.
        """
        return load_table(
            self.server,
            source,
            table,
            options=build_options(LoadOptions, options),
            replace=replace,
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    @accept_options(RunOptions, ResourceOptions, PublishOptions, Choice)
    def run(self, table: str, eps: float | str | None = None, min_pts: int = 5, **options: Unpack[RunKeywords]) -> Run:
        """Order a table or view with OPTICS, and store the ordering.

        Parameters
        ----------
        table : str
            The source, optionally as ``schema.table``.
        eps : float or str, optional
            The largest neighbourhood radius, in the source's unit or with one, as in ``"500m"``. The default is no
            limit.
        min_pts : int, default 5
            The number of points that make a neighbourhood dense, the point itself included.
        **options
            The options of ``pgoptics run``, and `tiles`, an approximate number of tiles to read.

        Returns
        -------
        Run
            The finished run.

        Raises
        ------
        InputError
            If an option or the source is invalid.
        AlreadyRunning
            If a run of the same name is in progress.
        """
        record = start_run(
            self.server,
            build_options(RunOptions, options, table=table, eps=eps, min_pts=min_pts),
            publish_options=_build_publish_options(options),
            resources=build_options(ResourceOptions, options),
            reporter=self.reporter,
            cancellation=self.cancellation,
        )
        return Run(self.server, record, self.reporter, self.cancellation)

    @accept_options(RunOptions, ResourceOptions, PublishOptions, Choice)
    def estimate(
        self, table: str, eps: float | str | None = None, min_pts: int = 5, **options: Unpack[RunKeywords]
    ) -> Estimate:
        """Estimate what `run` would need for the same arguments, without writing anything.

        Parameters
        ----------
        table, eps, min_pts, **options
            As for `run`.

        Returns
        -------
        Estimate
            A dict of the rows, tiles, memory and disk space.
        """
        _build_publish_options(options)  # only to validate them
        return estimate_run(
            self.server,
            build_options(RunOptions, options, table=table, eps=eps, min_pts=min_pts),
            resources=build_options(ResourceOptions, options),
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    def get_run(self, run: int | str) -> Run:
        """Look up a finished run.

        Parameters
        ----------
        run : int or str
            A run's id, or a name, which selects that name's latest finished run.

        Returns
        -------
        Run

        Raises
        ------
        InputError
            If there is no such run, or it has not finished successfully.
        """
        with self._open_connection("runs") as connection:
            record = find_run(connection, run)
        if record.state != RunState.DONE:
            reason = f"failed: {record.error}" if record.state == RunState.FAILED else f"is still {record.state}"
            raise InputError(f"run {record.id} has no ordering, because it {reason}")
        return Run(self.server, record, self.reporter, self.cancellation)

    def runs(self, name: str | None = None, *, limit: int | None = None) -> list[RunRecord]:
        """List runs in any state, oldest first.

        Parameters
        ----------
        name : str, optional
            List only the runs of this name.
        limit : int, optional
            List only this many of the newest runs. By default, all are listed.

        Returns
        -------
        list of RunRecord
            Rows of ``optics.run``. A running run whose process has exited has the state ``"died"``.
        """
        max_count = None if limit is None else _validate_limit(limit)
        with self._open_connection("runs") as connection:
            return list_runs(connection, name, max_count)

    def drop(self, run: int | str | Run) -> int:
        """Remove a run that is not running, protected or published.

        Parameters
        ----------
        run : int, str or Run
            The run, its id, or a name, which selects that name's latest finished run.

        Returns
        -------
        int
            The id of the dropped run.
        """
        with self._open_connection("drop", writable=True) as connection:
            record = find_run(connection, run.id if hasattr(run, "id") else run)
            retention.drop_run(connection, record.id)
            self._reclaim_storage(connection)
        return record.id

    def prune(self, keep: int, name: str | None = None) -> list[int]:
        """Remove this role's old runs, other than protected and published ones.

        Parameters
        ----------
        keep : int
            How many finished runs of each name to keep; at least 1.
        name : str, optional
            Prune only the runs of this name.

        Returns
        -------
        list of int
            The ids of the dropped runs.
        """
        keep = validate_keep(keep)
        with self._open_connection("prune", writable=True) as connection:
            clean_up_orphaned_runs(connection)
            dropped_ids = retention.prune_runs(connection, keep, name)
            self._reclaim_storage(connection)
        return dropped_ids

    def protect(self, run: int | str | Run, *, protected: bool = True) -> int:
        """Keep a run from being pruned or dropped.

        Parameters
        ----------
        run : int, str or Run
            The run, its id, or a name, which selects that name's latest finished run.
        protected : bool, default True
            False ends the protection.

        Returns
        -------
        int
            The id of the run.
        """
        if not isinstance(protected, bool):
            raise InputError(f"protected must be True or False, got {protected!r}")
        with self._open_connection("protect", writable=True) as connection:
            record = find_run(connection, run.id if hasattr(run, "id") else run)
            retention.protect_run(connection, record.id, protected=protected)
        return record.id

    def check(self, name: str, max_age: str | None = None) -> Health:
        """Check whether a scheduled job failed, died, never ran or is stale.

        Parameters
        ----------
        name : str
            The run name.
        max_age : str, optional
            The greatest acceptable age of its data, such as ``"26h"``.

        Returns
        -------
        Health
            Its `problem` is None if the job is healthy.
        """
        max_age_seconds = None if max_age is None else parse_seconds(max_age, Option.MAX_AGE)
        with self.server.open_connection("check", self.cancellation) as connection:
            return check_health(connection, name, max_age_seconds)

    @accept_options(ResourceOptions)
    def work(self, *, once: bool = False, **resources: Unpack[ResourceKeywords]) -> WorkerCounts:
        """Run the jobs that this login role queued with ``optics.submit``, until interrupted.

        Parameters
        ----------
        once : bool, default False
            Whether to return as soon as no job is ready.
        **resources
            The options of ``pgoptics worker``, which apply to every job.

        Returns
        -------
        WorkerCounts
            A dict of the jobs done and the attempts that failed.
        """
        resource_options = build_options(ResourceOptions, resources)
        return run_worker(
            self.server, resource_options, once=once, reporter=self.reporter, cancellation=self.cancellation
        )

    def share(self, name: str, role: str, *, revoke: bool = False) -> bool:
        """Let a reader see this role's past and future runs of a name, though it cannot read their source.

        Parameters
        ----------
        name : str
            The name of runs that this role has made.
        role : str
            A reader, or a group of readers.
        revoke : bool, default False
            Whether to end the share instead.

        Returns
        -------
        bool
            Whether anything changed.
        """
        with self._open_connection("share") as connection:
            return share_runs(connection, name, role, revoke=revoke)

    def migrate(self, grant_read: str | Sequence[str] = (), grant_write: str | Sequence[str] = ()) -> str:
        """Create or upgrade the ``optics`` schema, in one transaction.

        Parameters
        ----------
        grant_read : str or list of str, optional
            Roles that may then read the runs whose source they may read, and those that are shared with them.
        grant_write : str or list of str, optional
            Roles that may then also make, publish and drop their own runs. They own no part of the schema.

        Returns
        -------
        str
            The schema's version.
        """
        migration.migrate_schema(self.server, _build_grants(grant_read, grant_write))
        return migration.HEAD_REVISION

    def migration_sql(
        self, grant_read: str | Sequence[str] = (), grant_write: str | Sequence[str] = (), *, full: bool = False
    ) -> str:
        """Generate the SQL that `migrate` would run, without changing anything.

        Parameters
        ----------
        grant_read, grant_write : str or list of str, optional
            As for `migrate`.
        full : bool, default False
            Whether to generate the whole script, for a database without the schema.

        Returns
        -------
        str
            A script for psql.
        """
        return migration.build_migration_script(self.server, _build_grants(grant_read, grant_write), is_full=full)

    def assign(
        self, published: str, new_table: str, *, into: str | None = None, replace: bool = False, geom: str | None = None
    ) -> AssignResult:
        """Label new rows by published clusters, without a new run.

        Parameters
        ----------
        published : str
            The table that clusters were published into.
        new_table : str
            The table or view whose rows to label.
        into : str, optional
            The table to create. The default is `new_table` followed by ``_assigned``.
        replace : bool, default False
            Whether to overwrite that table.
        geom : str, optional
            The geometry column of `new_table`, if it has several.

        Returns
        -------
        AssignResult
            A dict of the table's name, and the counts of assigned, noise and skipped rows.
        """
        with self.server.open_connection("schema", self.cancellation) as connection:
            migration.ensure_schema(connection)
        return assign_rows(
            self.server,
            published,
            new_table,
            into=into,
            replace=replace,
            geom=geom,
            reporter=self.reporter,
            cancellation=self.cancellation,
        )

    @contextmanager
    def _open_connection(self, purpose: str, *, writable: bool = False) -> Iterator[Connection]:
        with self.server.open_connection(purpose, self.cancellation) as connection:
            if writable:
                migration.ensure_writable_schema(connection)
            else:
                migration.ensure_schema(connection)
            yield connection

    def _reclaim_storage(self, connection: Connection) -> None:
        if retention.reclaim_storage(self.server, connection, self.reporter, retention.READER_TIMEOUT_SECONDS):
            self.reporter.notice("an open transaction may still read what was dropped; the next run or prune frees it")


def _validate_limit(limit: int) -> int:
    run_count: int = convert_option_value(Option.LIMIT, limit, [int])
    if not 1 <= run_count <= _MAX_LIMIT:
        raise InputError(t"{Option.LIMIT} must be from 1 to {_MAX_LIMIT}, got {limit}")
    return run_count


def _build_publish_options(keywords: RunKeywords) -> PublishOptions:
    return build_options(PublishOptions, keywords, choice=build_options(Choice, keywords))


def _build_grants(grant_read: str | Sequence[str], grant_write: str | Sequence[str]) -> migration.Grants:
    return migration.Grants(
        reader_roles=convert_option_value(Option.GRANT_READ, grant_read, [Sequence[str]]),
        writer_roles=convert_option_value(Option.GRANT_WRITE, grant_write, [Sequence[str]]),
    )
