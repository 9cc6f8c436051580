"""Time `pgoptics load` against ogr2ogr, key and spatial index included, and measure its memory on a larger file.

    python benchmarks/load.py --dsn DSN [--file points.csv.gz --crs EPSG:27700] [--rows N] [--scale-factor 10]

The file has columns x and y, or lon and lat. Without one, random points are generated.
"""

import gzip
import itertools
import os
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psycopg
from commands import BYTES_PER_MB, PGOPTICS_COMMAND, Measurement, create_argument_parser, time_call, time_process
from psycopg.conninfo import conninfo_to_dict, make_conninfo

TABLE = "benchmark_load"
OWN_LABEL = "pgoptics load"


@dataclass(frozen=True)
class Loader:
    command: Sequence[object]
    needs_spatial_index: bool = False
    """Whether CREATE INDEX must follow the command, and be timed with it."""


def write_points(path: Path, source_path: Path | None, row_count: int | None) -> None:
    if source_path is None:
        points = np.random.default_rng(0).integers(0, 700_000, (row_count or 1_000_000, 2))
        np.savetxt(path, points, "%d", ",", header="x,y", comments="")
        return
    open_source = gzip.open if source_path.suffix == ".gz" else open
    line_count = row_count + 1 if row_count else None
    with open_source(source_path, "rb") as source, path.open("wb") as output:
        output.writelines(itertools.islice(source, line_count))


def copy_rows(source_path: Path, path: Path, copy_count: int) -> None:
    with path.open("wb") as output:
        for index in range(copy_count):
            with source_path.open("rb") as lines:
                if index > 0:
                    next(lines)  # the header
                output.writelines(lines)


def build_pgoptics_loader(path: Path, dsn: str, crs: str) -> Loader:
    return Loader([*PGOPTICS_COMMAND, "load", path, "--table", TABLE, "--crs", crs, "--dsn", dsn])


def build_ogr2ogr_loader(path: Path, dsn: str, crs: str, *, creates_index: bool) -> Loader:
    conninfo = make_conninfo(**conninfo_to_dict(dsn))  # a URL becomes key=value pairs
    command = [
        *("ogr2ogr", "-f", "PostgreSQL", f"PG:{conninfo}", path),
        *("-nln", TABLE, "-nlt", "POINT", "-a_srs", crs, "--config", "PG_USE_COPY", "YES", "-gt", "unlimited"),
        *("-oo", "X_POSSIBLE_NAMES=x,lon", "-oo", "Y_POSSIBLE_NAMES=y,lat", "-oo", "AUTODETECT_TYPE=YES"),
        *("-lco", "GEOMETRY_NAME=geom", "-lco", f"SPATIAL_INDEX={'GIST' if creates_index else 'NONE'}"),
    ]
    return Loader(command, needs_spatial_index=not creates_index)


def time_loader(connection: psycopg.Connection, loader: Loader, row_count: int) -> Measurement:
    connection.execute(t"DROP TABLE IF EXISTS {TABLE:i}")
    measurement = time_process(loader.command)
    if loader.needs_spatial_index:
        index_seconds = time_call(connection.execute, t"CREATE INDEX ON {TABLE:i} USING gist (geom)").seconds
        measurement = replace(measurement, seconds=measurement.seconds + index_seconds)
    [counts] = connection.execute(t"""
        SELECT count(geom), (SELECT count(*) FROM pg_index WHERE indrelid = {TABLE:l}::regclass)
        FROM {TABLE:i}
    """)
    assert counts == (row_count, 2), f"expected {row_count} geometries and 2 indexes, got {counts}"
    connection.execute(t"DROP TABLE {TABLE:i}")
    return measurement


def print_medians(label: str, row_count: int, measurements: Sequence[Measurement], own_seconds: float) -> None:
    seconds = statistics.median(measurement.seconds for measurement in measurements)
    megabytes = statistics.median(measurement.peak_resident_bytes for measurement in measurements) / BYTES_PER_MB
    print(f"{label:28}{row_count:12,}{seconds:9.2f}{seconds / own_seconds:7.2f}{megabytes:9.0f}", flush=True)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", default=os.environ.get("PGOPTICS_DSN"), required="PGOPTICS_DSN" not in os.environ)
    parser.add_argument("--file", type=Path)
    parser.add_argument("--crs", default="EPSG:27700")
    parser.add_argument("--rows", type=int, help="the maximum number of rows to load")
    parser.add_argument("--repeats", type=int, default=3, help="the median is shown")
    parser.add_argument("--scale-factor", type=int, default=10, help="the larger file's relative size; 0 skips it")
    parser.add_argument("--no-baseline", action="store_true", help="skip ogr2ogr")
    arguments = parser.parse_args()
    dsn, crs = arguments.dsn, arguments.crs

    with tempfile.TemporaryDirectory() as directory, psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
        small_path, large_path = Path(directory, "small.csv"), Path(directory, "large.csv")
        write_points(small_path, arguments.file, arguments.rows)
        with small_path.open("rb") as lines:
            row_count = sum(1 for _ in lines) - 1
        loaders = {OWN_LABEL: build_pgoptics_loader(small_path, dsn, crs)}
        if not arguments.no_baseline:
            loaders["ogr2ogr, its own index"] = build_ogr2ogr_loader(small_path, dsn, crs, creates_index=True)
            loaders["ogr2ogr, then CREATE INDEX"] = build_ogr2ogr_loader(small_path, dsn, crs, creates_index=False)
        measurements: dict[str, list[Measurement]] = {label: [] for label in loaders}
        for _ in range(arguments.repeats):
            for label, loader in loaders.items():
                measurements[label].append(time_loader(connection, loader, row_count))

        print(f"{'':28}{'rows':>12}{'seconds':>9}{'ratio':>7}{'peak MB':>9}")
        own_seconds = statistics.median(measurement.seconds for measurement in measurements[OWN_LABEL])
        for label in loaders:
            print_medians(label, row_count, measurements[label], own_seconds)
        if arguments.scale_factor:
            copy_rows(small_path, large_path, arguments.scale_factor)
            large_row_count = row_count * arguments.scale_factor
            measurement = time_loader(connection, build_pgoptics_loader(large_path, dsn, crs), large_row_count)
            print_medians(f"{OWN_LABEL}, {arguments.scale_factor} times", large_row_count, [measurement], own_seconds)


if __name__ == "__main__":
    main()
