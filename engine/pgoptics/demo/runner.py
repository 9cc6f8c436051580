"""Loading a demo data set, ordering it and drawing it."""

from pathlib import Path

from pgoptics.api.database import Database
from pgoptics.api.run import Run
from pgoptics.db.catalog import find_relation
from pgoptics.db.connection import Connection
from pgoptics.db.identifiers import GEOMETRY_COLUMN
from pgoptics.demo.datasets import DATASETS, Dataset
from pgoptics.errors import InputError, MissingExtra
from pgoptics.loading.staging_table import create_staging_table, ensure_postgis, install_staging_table, resolve_target
from pgoptics.messages import Option
from pgoptics.model.results import LabelCounts
from pgoptics.progress import Reporter
from pgoptics.visualization.output import validate_plot_path


class DemoResult(LabelCounts):
    """What the demo made. Without the explorer extra, `page` is None and `why_no_page` gives the reason."""

    about: str
    table: str
    run_id: int
    method: str
    n_tiles: int | None
    sql: dict[str, str]
    picture: str
    page: str | None
    why_no_page: str | None


class _SilentReporter(Reporter):
    def notice(self, text: str) -> None:
        """Discard the notice."""


def run_demo(
    database: Database, example: str, output_directory: Path, *, table: str | None = None, replace: bool = False
) -> DemoResult:
    """Load the data set named `example` unless it is loaded, order it, and write a picture and a page."""
    if example not in DATASETS:
        raise InputError(t"{Option.EXAMPLE} must be {' or '.join(DATASETS)}, got {example!r}")
    dataset = DATASETS[example]
    table = table or dataset.table
    picture_path = validate_plot_path(output_directory / f"{dataset.file_stem}.png", replace=replace)
    try:
        page_path, page_error = validate_plot_path(picture_path.with_suffix(".html"), replace=replace), None
    except MissingExtra as error:
        page_path, page_error = None, str(error)

    database.reporter.stage(f"loading {table}")
    with database.server.open_transaction("demo", database.cancellation) as connection:
        quoted_table = _ensure_table(connection, dataset, table)
    run = database.run(table, dataset.eps, dataset.min_pts, **dataset.run_keywords)
    plot = run.save_plot(picture_path, dataset.choice, replace=replace)
    if page_path:
        # Drawing the page would repeat the picture's notices.
        Run(run.server, run.record, _SilentReporter(), run.cancellation).save_plot(
            page_path, dataset.choice, replace=replace
        )
    return DemoResult(
        about=dataset.description,
        table=table,
        run_id=run.id,
        method=plot["method"],
        n_points=plot["n_points"],
        n_clusters=plot["n_clusters"],
        n_noise=plot["n_noise"],
        n_tiles=run.record.n_tiles,
        sql={title: query.format(run=run.id, table=quoted_table) for title, query in dataset.queries.items()},
        picture=str(picture_path),
        page=str(page_path) if page_path else None,
        why_no_page=page_error,
    )


def _ensure_table(connection: Connection, dataset: Dataset, table: str) -> str:
    """Return the table's name as SQL. The demo reuses its own table, recognized by its comment, and no other."""
    expected_comment = f"Made by pgoptics demo: {dataset.description}"
    connection.execute(t"SELECT pg_advisory_xact_lock(hashtext({expected_comment}))")
    try:
        relation = find_relation(connection, table)
    except InputError:
        _load_dataset(connection, dataset, table, expected_comment)
        relation = find_relation(connection, table)
    [(comment, quoted_table)] = connection.execute(
        t"SELECT obj_description({relation.oid}::oid, 'pg_class'), {relation.oid}::oid::regclass::text"
    )
    if comment != expected_comment:
        raise InputError(
            f"table {table!r} exists, and this demo did not create it", hint=t"choose another name with {Option.TABLE}"
        )
    return str(quoted_table)


def _load_dataset(connection: Connection, dataset: Dataset, table: str, comment: str) -> None:
    ensure_postgis(connection)
    target = resolve_target(connection, table, replace=False)
    (x, _), (y, _) = dataset.columns[-2:]
    # A generated column: after an UPDATE, the index would be unusable while any older transaction stays open.
    point = t"ST_SetSRID(ST_Point({x:i}, {y:i}), {dataset.srid:l})"
    geometry_type = t"geometry(Point, {dataset.srid:l}) GENERATED ALWAYS AS ({point:q}) STORED"
    staging_table = create_staging_table(connection, target, [*dataset.columns, (GEOMETRY_COLUMN, geometry_type)])
    with connection.cursor().copy(t"COPY {staging_table:i} FROM STDIN (FORMAT csv, HEADER)") as copy:
        copy.write(dataset.read_csv())
    connection.execute(t"COMMENT ON TABLE {staging_table:i} IS {comment:l}")
    install_staging_table(connection, staging_table, target)
