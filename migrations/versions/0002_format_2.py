"""Format 2. The scripts in format_2/ hold its table changes, one subject each."""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# Registering these makes hooks/drop_obsolete_helpers.sql drop those that exist. The revision cannot drop them itself:
# the trigger on optics.run and the status view depend on two of them until the migration has replaced both.
RETIRED_HELPERS = (
    "_assign_sql(text)",
    "_check_cut(bigint, double precision)",
    "_check_lost(bigint, bigint)",
    "_check_moved(optics.run, text)",
    "_check_rows(bigint, bigint, integer)",
    "_check_target(text)",
    "_clusters_sql(bigint)",
    "_cut(bigint, double precision)",
    "_default_name(regclass)",
    "_died(optics.run)",
    "_direction(double precision, double precision, double precision)",
    "_finished_run(bigint)",
    "_grant_read(regrole)",
    "_guard_request()",
    "_hdbscan_clusters(bigint, bigint)",
    "_hdbscan_floors(optics.run, bigint)",
    "_hdbscan_merges(bigint, bigint)",
    "_index_publication(optics.run, regclass, regclass)",
    "_key_columns(bigint)",
    "_key_part(text, integer, integer)",
    "_labels_sql(optics.run, double precision, double precision, bigint)",
    "_min_sizes(bigint, bigint)",
    "_name_lock(text)",
    "_new_place(geometry, integer, boolean)",
    "_outline(geometry, point, double precision, boolean, boolean)",
    "_outline_cell(box2d, box2d, double precision)",
    "_points_sql(bigint, double precision, double precision, bigint)",
    "_prepare_table(regclass, text, text, text[])",
    "_publication(text)",
    "_published_columns(optics.run)",
    "_reread(refcursor)",
    "_source(optics.run)",
    "_source_sql(optics.run)",
    "_stable_ids(integer, bigint, integer[], bigint[])",
    "_target(text)",
    "_valid_area(geometry)",
    "_xi_intervals(bigint, double precision, bigint, text)",
    "_xi_plot(bigint)",
    "_xi_slope(double precision, double precision, double precision)",
    "_xi_steps(bigint, double precision, bigint, boolean, text)",
)

TABLE_COMMENTS = frozendict(
    run="One row per run",
    run_group="One row per group; a run without groups has one row, unless it is empty",
    ordering="One row per point of each run",
    publication="One row per pair of published tables",
)

COLUMN_COMMENTS = frozendict(
    {
        ("run", "options"): "The options that determine the ordering, by their Python keywords",
        ("run", "feature_columns"): "The numeric columns that were used instead of a geometry",
        ("run", "start"): "Which points can start a traversal: any or core",
        ("run", "notices"): "The diagnostics that the run reported",
        ("run", "submitted_by"): "The login role that submitted the run",
        ("run", "submitted_at"): "When the run was submitted",
        ("run", "attempts"): "The number of attempts started",
        ("run", "max_attempts"): "The limit on attempts; above 1 only for a queued job",
        ("run", "retry_at"): "The earliest time of the next attempt",
        ("run", "started_at"): "When the latest attempt started",
        ("run", "heartbeat_at"): "The time of the latest heartbeat of the run's process",
        ("ordering", "position"): "Index in the cluster ordering, from 0",
        ("ordering", "border_distance"): "The minimum cut at which the point is in a cluster; Infinity if none",
    }
)


def upgrade() -> None:
    """Apply the revision."""
    # In the version table, so that the version check reads it with no additional query or privilege.
    digest_column = sa.Column("sql_digest", sa.Text, comment="Hash of the SQL files that the last migration installed")
    op.add_column("alembic_version", digest_column, schema="optics")

    helper_table = op.create_table(
        "_helper_function",
        # Not regprocedure, which pg_upgrade does not support in a table.
        sa.Column("signature", sa.Text, primary_key=True, comment="The function's name and argument types"),
        sa.Column("declaration_digest", sa.Text, comment="Hash of its arguments and result type; NULL if unknown"),
        schema="optics",
        comment="The private functions that pgoptics installed, which a migration may drop",
    )
    op.execute(helper_table.insert().values([{"signature": f"optics.{helper}"} for helper in RETIRED_HELPERS]))

    for table, table_comment in TABLE_COMMENTS.items():
        op.create_table_comment(table, table_comment, schema="optics")
    for (table, column), column_comment in COLUMN_COMMENTS.items():
        op.alter_column(table, column, comment=column_comment, schema="optics")

    for script in sorted(Path(__file__).with_name("format_2").glob("*.sql")):
        op.get_context().impl.static_output(script.read_text(encoding="utf-8"))  # verbatim, with no bind parameters
