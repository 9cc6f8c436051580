"""Generated input tables of (id, coordinates), whose heap order is uncorrelated with location."""

from dataclasses import dataclass
from pathlib import Path
from string.templatelib import Template

import psycopg
from psycopg import sql

SRID = 27700
REAL_DATA_DIRECTORY = Path(__file__).resolve().parents[2] / "shared" / "data"
"""The default directory of the optional real data sets, beside the repository."""

_ROW_INDEX = t"row_index"


def build_uniform_sql(salt: int, seed: Template = _ROW_INDEX) -> Template:
    """Return a pseudo-random expression that is uniform in [0, 1), and the same on every server."""
    return t"((hashint8extended({seed:q}, {salt:l}) & 9007199254740991) / 9007199254740992::float8)"


def build_normal_sql(salt: int, seed: Template = _ROW_INDEX) -> Template:
    """Return a standard normal expression, by the Box-Muller transform. It uses `salt` and `salt + 1`."""
    first, second = build_uniform_sql(salt, seed), build_uniform_sql(salt + 1, seed)
    return t"(sqrt(-2 * ln(1 - {first:q})) * cos(2 * pi() * {second:q}))"


def build_coordinate_sql(distribution: str, row_count: int) -> list[Template]:
    """Return one expression of `row_index` per axis. Two-dimensional distributions are in metres."""
    grid_size = round(row_count**0.5)
    match distribution:
        case "towns":
            return _build_town_sql(row_count, skew=2)
        case "skewed":  # at 2 million rows, the largest town has 30% of them
            return _build_town_sql(row_count, skew=6)
        case "duplicates":  # 80% of the rows repeat the coordinates of another
            return _build_town_sql(row_count // 5, skew=2, seed=t"row_index / 5")
        case "grid":
            cell = t"mod(row_index * 1000003, {row_count:l})"
            return [t"100.0 * mod({cell:q}, {grid_size:l})", t"100.0 * ({cell:q} / {grid_size:l})"]
        case "uniform":
            return [t"{100 * grid_size:l} * {build_uniform_sql(salt):q}" for salt in (1, 2)]
        case "roads":
            return _build_road_sql(grid_size)
        case _:  # "3d", "16d" and so on
            return _build_blob_sql(row_count, dimension_count=int(distribution.removesuffix("d")))


def _build_town_sql(row_count: int, *, skew: int, seed: Template = _ROW_INDEX) -> list[Template]:
    """Return clusters with power-law sizes, and 5% uniform noise. The area is proportional to `row_count`."""
    extent, town_count = 400 * row_count**0.5, max(20, row_count // 2000)
    town = t"floor({town_count:l} * {build_uniform_sql(1, seed):q} ^ {skew:l})::int8"
    relative_size = t"(({town:q} + 0.1::float8) / {town_count:l}) ^ ({1 / skew - 1:l})::float8"
    radius = t"12 * sqrt({row_count / skew / town_count:l}::float8 * {relative_size:q})"
    return [
        t"""CASE
            WHEN mod({seed:q}, 20) = 0 THEN {extent:l} * {build_uniform_sql(salt, seed):q}
            ELSE {extent:l} * {build_uniform_sql(salt, town):q} + {radius:q} * {build_normal_sql(salt + 1, seed):q}
        END"""
        for salt in (10, 20)
    ]


def _build_road_sql(grid_size: int) -> list[Template]:
    """Return points along crossing lines."""
    road = t"mod(row_index, {max(4, grid_size // 8):l})"
    offset = t"{200 * grid_size:l} * ({build_uniform_sql(3):q} - 0.5)"
    angle = t"7 * {build_uniform_sql(6, road):q}"
    return [
        t"""{400 * grid_size:l} * {build_uniform_sql(salt, road):q}
            + {offset:q} * {function:i}({angle:q})
            + 5 * {build_normal_sql(salt + 20):q}"""
        for salt, function in ((4, "cos"), (8, "sin"))
    ]


def _build_blob_sql(row_count: int, *, dimension_count: int) -> list[Template]:
    """Return Gaussian blobs of a thousand points each."""
    blob = t"mod(row_index, {max(1, row_count // 1000):l})"
    extent = 12 * max(1, row_count / 1000) ** (1 / dimension_count)
    return [
        t"{extent:l} * {build_uniform_sql(100 + axis, blob):q} + {build_normal_sql(200 + 2 * axis):q}"
        for axis in range(dimension_count)
    ]


def has_table(connection: psycopg.Connection, table: str) -> bool:
    """Return whether `table` exists."""
    return connection.execute(t"SELECT to_regclass({table})").fetchone() != (None,)


@dataclass(frozen=True)
class GeneratedInput:
    distribution: str
    row_count: int
    is_geographic: bool = False
    has_uuid_key: bool = False
    group_count: int = 0
    """The number of distinct values in the column `part`. With 0 there is no such column."""

    @property
    def table(self) -> str:
        name_parts = ["bench", self.distribution, str(self.row_count)]
        if self.is_geographic:
            name_parts.append("lonlat")
        if self.has_uuid_key:
            name_parts.append("uuid")
        if self.group_count:
            name_parts.append(f"by{self.group_count}")
        return "_".join(name_parts)

    @property
    def feature_columns(self) -> list[str]:
        """The numeric columns. Empty for two dimensions, which are stored as a geometry."""
        dimension_count = len(build_coordinate_sql(self.distribution, self.row_count))
        return [f"f{axis}" for axis in range(dimension_count)] if dimension_count > 2 else []

    def ensure_table(self, connection: psycopg.Connection) -> str:
        """Create the table unless it exists, and return its name."""
        table = self.table
        if has_table(connection, table):
            return table
        with connection.transaction():
            connection.execute("SET LOCAL maintenance_work_mem = '1GB'")
            connection.execute(t"""
                CREATE TABLE {table:i} AS
                SELECT {sql.SQL(", ").join(self._build_select_list()):q}
                FROM (SELECT generate_series(0::int8, {self.row_count - 1:l}) AS row_index) AS row_indexes
            """)
            connection.execute(t"ALTER TABLE {table:i} ADD PRIMARY KEY (id)")
            if not self.feature_columns:
                connection.execute(t"CREATE INDEX ON {table:i} USING gist (geom)")
        connection.execute(t"VACUUM (FREEZE, ANALYZE) {table:i}")
        return table

    def _build_select_list(self) -> list[Template]:
        axes = build_coordinate_sql(self.distribution, self.row_count)
        columns = [t"md5(row_index::text)::uuid AS id" if self.has_uuid_key else t"row_index AS id"]
        if self.feature_columns:
            columns += [t"{axis:q} AS {name:i}" for axis, name in zip(axes, self.feature_columns, strict=True)]
        elif self.is_geographic:
            x, y = axes
            columns.append(t"ST_Point(({x:q}) / 8e4, 35 + ({y:q}) / 111e3, 4326)::geometry(Point, 4326) AS geom")
        else:
            x, y = axes
            columns.append(t"ST_Point({x:q}, {y:q}, {SRID:l})::geometry(Point, {SRID:l}) AS geom")
        if self.group_count:
            columns.append(t"floor({self.group_count:l} * {build_uniform_sql(99):q})::int AS part")
        return columns
