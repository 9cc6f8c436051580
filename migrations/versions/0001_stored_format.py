"""Create the tables of runs, groups, orderings and publications."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, REGCLASS

revision = "0001"
down_revision = None

TIMESTAMPTZ = sa.DateTime(timezone=True)


def make_column(name: str, sql_type: Any, comment: str) -> sa.Column[Any]:
    """Declare a nullable column."""
    return sa.Column(name, sql_type, comment=comment)


def make_required_column(name: str, sql_type: Any, comment: str, default: str | None = None) -> sa.Column[Any]:
    """Declare a NOT NULL column. `default` is an SQL expression."""
    server_default = sa.text(default) if default else None
    return sa.Column(name, sql_type, comment=comment, nullable=False, server_default=server_default)


def upgrade() -> None:
    """Apply the revision. It is released, so the SQL that it emits must not change."""
    op.create_table(
        "run",
        sa.Column("id", sa.BigInteger, sa.Identity(always=True), primary_key=True),
        make_required_column("name", sa.Text, "Runs of one name are versions of one job"),
        make_required_column("state", sa.Text, "queued, running, done or failed"),
        make_required_column("format_version", sa.SmallInteger, "The format that the ordering is stored in", "1"),
        make_required_column("options", JSONB, "The request as it was made", "'{}'"),
        make_column("source_schema", sa.Text, "Schema of the table that was ordered"),
        make_column("source_table", sa.Text, "The table or view that was ordered"),
        make_column(
            "source_is_remote", sa.Boolean, "Whether it is in another database, which is no replica of this one"
        ),
        make_column("key_columns", ARRAY(sa.Text), "The columns that identify a row"),
        make_column("key_types", ARRAY(sa.Text), "Their types, as format_type gives them"),
        make_column("integer_key", sa.Boolean, "True if keys are in ordering.point_id, false if in point_key"),
        make_column("geom_column", sa.Text, "The geometry or geography column; NULL for numeric columns"),
        make_column("feature_columns", ARRAY(sa.Text), "The numeric columns, where they stand in for a geometry"),
        make_column("feature_scales", ARRAY(sa.Double), "What each was divided by, if they were standardised"),
        make_column("use_z", sa.Boolean, "Whether Z counted"),
        make_column("time_column", sa.Text, "The column that was an extra axis"),
        make_column("time_scale", sa.Double, "The distance that one second counted as"),
        make_column("weight_column", sa.Text, "The column that says how many points a row counts as"),
        make_column("group_column", sa.Text, "The column whose values were ordered separately"),
        make_column("where_sql", sa.Text, "The filter on the source"),
        make_column("metric", sa.Text, "planar (in the CRS's unit), earth (metres on the ellipsoid) or features"),
        make_column("srid", sa.Integer, "The source's SRID"),
        make_column("unit", sa.Text, "The unit of every stored distance; NULL if unitless"),
        make_column("metres_per_unit", sa.Double, "The length of that unit"),
        make_column("eps", sa.Double, "The neighbourhood radius; Infinity if unlimited"),
        make_column("min_pts", sa.Integer, "Points that make a neighbourhood dense, the point itself included"),
        make_column("start", sa.Text, "Where a walk may start: any or core"),
        make_column("method", sa.Text, "tiles or sql"),
        make_column("n_points", sa.BigInteger, "Rows ordered"),
        make_column("n_skipped", sa.BigInteger, "Rows without usable coordinates, time or weight"),
        make_column("n_tiles", sa.Integer, "Tiles read"),
        make_column("stats", JSONB, "Seconds per stage, peak memory, spool size and graph size"),
        make_column("notices", ARRAY(sa.Text), "Advice that the run gave"),
        make_column("error", sa.Text, "Why it failed"),
        make_required_column("submitted_by", sa.Text, "The login role that asked for it", "session_user"),
        make_required_column("submitted_at", TIMESTAMPTZ, "When it was asked for", "clock_timestamp()"),
        make_required_column(
            "delivery", JSONB, "What follows the ordering: where to publish, and how many runs to keep", "'{}'"
        ),
        make_required_column("attempts", sa.Integer, "How often work on it has begun", "0"),
        make_required_column("max_attempts", sa.Integer, "How often it may begin; above 1 only for a queued job", "1"),
        make_column("retry_at", TIMESTAMPTZ, "No worker takes it before this"),
        make_column("started_at", TIMESTAMPTZ, "When work last began"),
        make_column("heartbeat_at", TIMESTAMPTZ, "When its process last gave a sign of life"),
        make_column("snapshot_at", TIMESTAMPTZ, "When the source was read, less the lag of a replica"),
        make_column("finished_at", TIMESTAMPTZ, "When it was done or failed"),
        sa.CheckConstraint("state IN ('queued', 'running', 'done', 'failed')", name="run_state"),
        sa.Index("run_by_name", "name", "finished_at"),
        sa.Index("run_queued_once", "submitted_by", "name", unique=True, postgresql_where=sa.text("state = 'queued'")),
        schema="optics",
        comment="One row a run",
    )
    op.create_table(
        "_dropped_run",
        sa.Column("run_id", sa.BigInteger, primary_key=True, autoincrement=False),
        schema="optics",
        comment="Dropped runs whose partition stays until no reader can still need it",
    )
    op.create_table(
        "run_group",
        sa.Column("run_id", sa.BigInteger, sa.ForeignKey("optics.run.id", ondelete="CASCADE"), nullable=False),
        make_required_column("group_id", sa.Integer, "Counts from 0, in the order of positions"),
        make_column("value", sa.Text, "The group's value as text; NULL is a group too"),
        make_required_column("first_position", sa.BigInteger, "Its first position in the ordering"),
        make_required_column("last_position", sa.BigInteger, "Its last position, inclusive"),
        sa.PrimaryKeyConstraint("run_id", "group_id"),
        schema="optics",
        comment="One row a group; a run without groups has one row, unless it is empty",
    )
    # No foreign key to optics.run: attaching a partition would then block writes there.
    op.create_table(
        "ordering",
        make_required_column("run_id", sa.BigInteger, "The run"),
        make_required_column("position", sa.BigInteger, "Place in the cluster ordering, from 0"),
        make_column("point_id", sa.BigInteger, "The source row's key, if it is one integer"),
        make_column("point_key", sa.Text(collation="C"), "Any other key, as optics.key_text gives it"),
        make_required_column("reachability", sa.Double, "Reachability distance; Infinity if undefined"),
        make_required_column(
            "core_distance", sa.Double, "Distance to the min_pts-th nearest point; Infinity if beyond eps"
        ),
        make_column("predecessor", sa.BigInteger, "Position of the point it was reached from"),
        make_column(
            "border_position", sa.BigInteger, "Position of the point, maybe itself, that gives border_distance"
        ),
        make_required_column(
            "border_distance", sa.Double, "The least cut at which it is in a cluster; Infinity if none"
        ),
        make_required_column("weight", sa.BigInteger, "How many points the row counts as", "1"),
        schema="optics",
        comment="One row a point, one partition a run",
        postgresql_partition_by="LIST (run_id)",
    )
    op.create_table(
        "publication",
        sa.Column("table_schema", sa.Text, primary_key=True, comment="Schema of the published tables"),
        sa.Column("table_name", sa.Text, primary_key=True, comment="The name that was published into"),
        make_column("labels", REGCLASS, "The table of points; one that only shares its name is never replaced"),
        make_column("clusters", REGCLASS, "The table of clusters"),
        sa.Column("run_id", sa.BigInteger, sa.ForeignKey("optics.run.id"), nullable=False, comment="The run shown"),
        make_column("cut", sa.Double, "The DBSCAN cut, if that was chosen"),
        make_column("xi", sa.Double, "The steepness, if that was chosen; with neither, it was HDBSCAN"),
        make_column("min_cluster_size", sa.BigInteger, "As it was given; NULL for the default"),
        make_column("max_level", sa.Double, "The highest density level of its clusters"),
        sa.Column("next_stable_id", sa.BigInteger, nullable=False, server_default="0", comment="The first unused id"),
        make_column("published_at", TIMESTAMPTZ, "When it was last published"),
        schema="optics",
        comment="One row a pair of published tables",
    )
