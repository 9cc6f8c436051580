"""Creating source tables."""

import datetime
import uuid

import numpy as np

from support.queries import execute_query

_SQL_TYPES = {int: "int8", float: "float8", str: "text", datetime.date: "date"}


def create_point_table(
    connection, points, *, srid=0, spatial_type="geometry", indexed=True, keys=None, row_order=None, **columns
):
    """Create a table of (id, x, y, *columns, geom), stored in `row_order`, and return its name.

    `points` holds (x, y) pairs, or x values with y = 0. `id` counts from 0 unless `keys` are given.
    """
    points = np.asarray(points, float)
    x, y = (points, np.zeros(len(points))) if points.ndim == 1 else points.T[:2]
    row_order = range(len(points)) if row_order is None else row_order
    arrays, array_types = [], []
    columns = {"id": range(len(points)) if keys is None else keys, "x": x, "y": y} | columns
    for column in columns.values():
        values = np.asarray(column).tolist()
        arrays.append([values[index] for index in row_order])
        default_type = "float8" if column is x or column is y else "int8"
        array_types.append(next((_SQL_TYPES[type(value)] for value in values if value is not None), default_type))
    name = f"points_{uuid.uuid4().hex[:12]}"
    connection.execute(
        f"CREATE TABLE {name} AS SELECT *, ST_Point(x, y, {srid})::{spatial_type}(Point, {srid}) AS geom"
        f" FROM unnest({', '.join(f'%s::{array_type}[]' for array_type in array_types)})"
        f" AS input_rows ({', '.join(columns)})",
        arrays,
    )
    connection.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
    if indexed:
        connection.execute(f"CREATE INDEX ON {name} USING gist (geom)")
    return name


def create_blob_table(target, table, row_count=300):
    """Create a table of (id, at, geom) with three blobs, each 100 m wide and 1 km apart. `table` is SQL text."""
    statements = f"""
    SELECT setseed(0.5);
    CREATE TABLE {table} (id bigint PRIMARY KEY, at timestamptz, geom geometry(Point, 27700));
    INSERT INTO {table}
    SELECT id, now(), ST_Point(400000 + mod(id, 3) * 1000 + random() * 100, 300000 + random() * 100, 27700)
    FROM generate_series(1, {row_count}) AS id;
    CREATE INDEX ON {table} USING gist (geom);
    ANALYZE {table}
    """
    execute_query(target, statements)


def create_skewed_table(connection, name, row_count, key="n"):
    """Create towns of very different sizes on a 500 km square, with a tenth of the rows scattered.

    `key` is an SQL expression of the row number `n`.
    """
    connection.execute(f"""
    SELECT setseed(0.5);
    CREATE TABLE {name} AS
    SELECT {key} AS id, ST_Point(round(x), round(y), 27700)::geometry(Point, 27700) AS geom
    FROM (
        SELECT n, floor(200 * random() ^ 3)::int AS town, CASE WHEN n % 10 = 0 THEN 1e5 ELSE 3e3 END AS radius
        FROM generate_series(1, {row_count}) AS n
    ) AS towns,
    LATERAL (
        SELECT (hashint4(town) & 511) * 1000 + radius * (random() + random() - 1) AS x,
            (hashint4(~town) & 511) * 1000 + radius * (random() + random() - 1) AS y
    ) AS coordinates;
    ALTER TABLE {name} ADD PRIMARY KEY (id);
    CREATE INDEX ON {name} USING gist (geom);
    ANALYZE {name}
    """)
    return name
