"""Record digests of the results of whichever pgoptics is importable, one JSON file per case.

compare_release.py runs this script once for each version, so it may use documented interfaces only. The database must
be disposable: each case drops the optics schema.
"""

import dataclasses
import json
import logging
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from string.templatelib import Template

import geopandas
import numpy as np
import pandas as pd
import psycopg
import pyarrow.parquet
import pyogrio
from commands import create_argument_parser, time_command
from inputs import GeneratedInput
from psycopg import sql
from psycopg.rows import dict_row
from release_cases import CASE_NAMES, LOAD_CASES, ORDERING_CASES, DerivedInput, FileInput, Input, OrderingCase

import pgoptics

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

from upgrade.digests import hash_bytes, hash_frame, hash_query

type Digests = Iterator[tuple[str, object]]

EXPORT_SUFFIXES = (".csv", ".geojson", ".parquet", ".gpkg")
ESTIMATOR_ATTRIBUTES = (
    "ordering_",
    "reachability_",
    "core_distances_",
    "predecessor_",
    "labels_",
    "cluster_hierarchy_",
)
_CASE_TABLES = "source, published, published_clusters, new_points, new_points_assigned"


def capture_result(function: Callable[..., object], /, *arguments: object, **keywords: object) -> object:
    """Return the result of a call, or the class of its error. Message texts may differ between versions."""
    try:
        return function(*arguments, **keywords)
    except (pgoptics.PgopticsError, psycopg.DataError, psycopg.errors.RaiseException) as error:
        print(f"  recorded an error: {' '.join(str(error).split()):.200}", file=sys.stderr)
        return {"error": type(error).__name__}


def hash_file(path: Path) -> object:
    """Hash a text file's bytes, or the content of a binary file, whose bytes include versions and timestamps."""
    match path.suffix:
        case ".parquet":
            table = pyarrow.parquet.read_table(path)
            columns = {name: hash_bytes(repr(table[name].to_pylist()).encode()) for name in table.column_names}
            geo_metadata = json.loads((table.schema.metadata or {}).get(b"geo", "null"))
            return {"schema": str(table.schema.remove_metadata()), "geo": geo_metadata, "columns": columns}
        case ".gpkg":
            frame = pyogrio.read_dataframe(path)
            if isinstance(frame, geopandas.GeoDataFrame):
                return {"crs": str(frame.crs), "columns": hash_frame(frame.to_wkb())}
            return hash_frame(frame)
        case _:
            return hash_bytes(path.read_bytes())


class Recorder:
    def __init__(self, dsn: str, data_directory: Path, output_directory: Path) -> None:
        self.dsn = dsn
        self.data_directory = data_directory
        self.output_directory = output_directory
        self.database = pgoptics.connect(dsn)
        self.connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)

    def record_case(self, name: str) -> Digests:
        # A new schema restarts the run ids, so a case does not depend on the cases before it.
        self.connection.execute(f"DROP SCHEMA IF EXISTS optics CASCADE; DROP TABLE IF EXISTS {_CASE_TABLES}")
        self.database.migrate()
        if name in ORDERING_CASES:
            return self.record_ordering_case(ORDERING_CASES[name])
        if name in LOAD_CASES:
            return self.record_file_load(LOAD_CASES[name])
        return self.record_generated_loads() if name == "load_generated" else record_estimator()

    def record_ordering_case(self, case: OrderingCase) -> Digests:
        if isinstance(case.source, FileInput):
            yield from self.record_file_load(case.source)
        run = self.start_run(self.ensure_source_table(case.source), case.options)
        yield "run", self.fetch_stable_run_columns(run)
        yield "ordering", self.hash_rows(t"optics.ordering WHERE run_id = {run.id:l}", "position")
        yield "groups", self.hash_rows(t"optics.run_group WHERE run_id = {run.id:l}", "group_id")
        yield from self.record_labels(run, is_large=case.is_large)
        if case.is_large:
            if case.source == ORDERING_CASES["gb_postcodes_bng"].source:
                yield "publish", self.publish_clusters(run, {"cut": 200})
            return
        yield from record_frames(run)
        yield "skipped keys", [key for key, _ in run.skipped()]
        yield "suggest", capture_result(run.suggest)
        yield "verify", capture_result(run.verify, 20)
        # Each publication replaces the one before, which exercises the stable ids.
        for choice in ({"xi": 0.05}, {"min_cluster_size": 20}, {"cut": "p25"}):
            yield f"publish {choice}", self.publish_clusters(run, choice)
        if run.record.geom_column and run.record.n_points:
            yield "assign", capture_result(self.assign_points, run)
        for suffix in EXPORT_SUFFIXES:
            yield f"export {suffix}", capture_result(self.export_files, run, suffix)

    def ensure_source_table(self, source: Input) -> str:
        if isinstance(source, GeneratedInput):
            return source.ensure_table(self.connection)
        if isinstance(source, DerivedInput):
            base_table = source.base.ensure_table(self.connection)
            self.connection.execute(t"""
                CREATE TABLE source AS SELECT {source.select_list:q} FROM {base_table:i};
                ALTER TABLE source ADD PRIMARY KEY ({sql.SQL(", ").join(map(sql.Identifier, source.primary_key)):q});
                CREATE INDEX ON source USING gist (geom);
                ANALYZE source
            """)
        return "source"

    def start_run(self, table: str, options: Mapping[str, object]) -> pgoptics.Run:
        if "memory" not in options:
            return self.database.run(table, **options)
        # A memory budget covers the whole process, and this one already exceeds a small budget.
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        return self.database.get_run(time_command(self.dsn, "run", table, *flags).result["run_id"])

    def fetch_stable_run_columns(self, run: pgoptics.Run) -> dict[str, object]:
        """Return the row of optics.run, without times, message texts, and values that depend on available memory."""
        cursor = self.connection.cursor(row_factory=dict_row)
        [row] = cursor.execute(t"SELECT * FROM optics.run WHERE id = {run.id}")
        columns = {name: value is not None if name.endswith("_at") else value for name, value in row.items()}
        statistics = row["stats"]
        is_tiled = row["n_tiles"] > 1
        return columns | {
            "n_tiles": "several" if is_tiled else 1,
            "notices": len(row["notices"]),
            "stats": {
                "keys": sorted(statistics),
                "stages": sorted(statistics["seconds"]),
                "is_spooled": statistics["spool_bytes"] > 0,
                "graph size": None if is_tiled else [statistics["n_sites"], statistics["n_edges"]],
            },
        }

    def record_labels(self, run: pgoptics.Run, *, is_large: bool) -> Digests:
        label_calls = {
            "dbscan p25": t"optics.dbscan({run.id:l}, optics.core_percentile({run.id:l}, 25))",
            "xi": t"optics.xi({run.id:l})",
            "hdbscan": t"optics.hdbscan({run.id:l})",
        }
        tree_calls = {"xi tree": t"optics.xi_tree({run.id:l})", "hdbscan tree": t"optics.hdbscan_tree({run.id:l})"}
        if not is_large:
            label_calls |= {
                "dbscan 0": t"optics.dbscan({run.id:l}, 0)",
                "dbscan eps": t"optics.dbscan({run.id:l}, {run.record.eps:l}::float8)",
                "xi nested": t"optics.xi({run.id:l}, 0.02, 10, leaves_only => false)",
                "xi sklearn": t"optics.xi({run.id:l}, 0.1, 10, variant => 'sklearn')",
                "hdbscan small": t"optics.hdbscan({run.id:l}, 5)",
            }
            tree_calls |= {
                "xi tree sklearn": t"optics.xi_tree({run.id:l}, 0.1, 10, 'sklearn')",
                "hdbscan tree small": t"optics.hdbscan_tree({run.id:l}, 5)",
            }
        for name, call in label_calls.items():
            yield name, self.hash_rows(call, "position")
        for name, call in tree_calls.items():
            yield name, self.hash_rows(call, "cluster_id")

    def publish_clusters(self, run: pgoptics.Run, choice: Mapping[str, object]) -> object:
        return {
            "result": capture_result(run.publish, "published", **choice),
            "labels": self.hash_rows(t"published", *run.record.key_columns),
            "clusters": self.hash_rows(t"published_clusters", "cluster_id"),
        }

    def assign_points(self, run: pgoptics.Run) -> object:
        record = run.record
        offset = 1e-4 if record.srid == 4326 else 7
        key = sql.SQL(", ").join(map(sql.Identifier, record.key_columns))
        self.connection.execute(t"""
            CREATE TABLE new_points AS SELECT * FROM {record.source_table:i} ORDER BY {key:q} LIMIT 300;
            ALTER TABLE new_points ADD PRIMARY KEY ({key:q});
            UPDATE new_points SET geom = ST_Translate(geom::geometry, 0, -{offset:l})
        """)
        group_value = t"{record.group_column:i}::text" if record.group_column else t"NULL"
        return {
            "result": self.database.assign("published", "new_points"),
            "table": self.hash_rows(t"new_points_assigned", *record.key_columns),
            "function": self.hash_rows(
                t"new_points, optics.assign('published', geom::geometry, {group_value:q})", *record.key_columns
            ),
        }

    def export_files(self, run: pgoptics.Run, suffix: str) -> object:
        labels_path = self.output_directory / f"labels{suffix}"
        clusters_path = self.output_directory / f"clusters{suffix}"
        result = run.export(labels_path, clusters=clusters_path, replace=True, min_cluster_size=20)
        return {
            "result": {key: Path(value).name if key.endswith("_file") else value for key, value in result.items()},
            "labels": hash_file(labels_path),
            "clusters": hash_file(clusters_path),
        }

    def record_file_load(self, source: FileInput) -> Digests:
        yield "load", self.load_table(self.data_directory / source.path, **source.options)

    def record_generated_loads(self) -> Digests:
        frame = generate_typed_frame()
        geo_frame = geopandas.GeoDataFrame(frame, geometry=geopandas.points_from_xy(frame.lon, frame.lat), crs=4326)
        flat_frame = frame.drop(columns=["tags", "zoned_time"])
        flat_geo_frame = geo_frame.drop(columns=["tags", "category", "day"])
        writers: dict[str, Callable[[Path], object]] = {
            "comma.csv": lambda path: frame.drop(columns="tags").to_csv(path, index=False),
            "semicolon.csv.gz": lambda path: flat_frame.to_csv(
                path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S.%f"
            ),
            "american.tsv": lambda path: flat_frame.to_csv(path, index=False, sep="\t", date_format="%m/%d/%Y"),
            "sheet.xlsx": lambda path: flat_frame.to_excel(path, index=False),
            "plain.parquet": frame.to_parquet,
            "geo.parquet": geo_frame.to_parquet,
            "features.geojson": flat_geo_frame.to_file,
            "features.gpkg": flat_geo_frame.to_file,
            "features.fgb": flat_geo_frame.to_file,
        }
        yield "DataFrame", capture_result(self.load_table, frame)
        yield "GeoDataFrame", capture_result(self.load_table, geo_frame)
        for file_name, write_file in writers.items():
            write_file(self.output_directory / file_name)
            yield file_name, capture_result(self.load_table, self.output_directory / file_name)

    def load_table(self, source: object, **options: object) -> object:
        result = self.database.load(source, "source", replace=True, **options)
        column_types = self.connection.execute("""
            SELECT attname, format_type(atttypid, atttypmod), attnotnull
            FROM pg_attribute
            WHERE attrelid = 'source'::regclass AND attnum > 0 AND NOT attisdropped
            ORDER BY attnum
        """)
        return {
            "result": dataclasses.asdict(result),
            "column types": {name: attributes for name, *attributes in column_types},
            "table": self.hash_rows(t"source", "id"),
        }

    def hash_rows(self, from_clause: Template, *key_columns: str) -> object:
        return capture_result(hash_query, self.connection, t"SELECT * FROM {from_clause:q}", key_columns)


def record_frames(run: pgoptics.Run) -> Digests:
    fetchers: dict[str, Callable[[], pd.DataFrame]] = {
        "ordering": run.ordering,
        "dbscan": lambda: run.dbscan("p25"),
        "xi": run.xi,
        "hdbscan": run.hdbscan,
        "xi tree": run.xi_tree,
        "hdbscan tree": run.hdbscan_tree,
    }
    for name, fetch_frame in fetchers.items():
        frame = capture_result(fetch_frame)
        yield f"{name} frame", hash_frame(frame) if isinstance(frame, pd.DataFrame) else frame
    yield "tree rows", hash_bytes(json.dumps(run.tree(xi=0.05), sort_keys=True).encode())


def generate_typed_frame() -> pd.DataFrame:
    """Return points with one column of each common type, including missing values."""
    random, row_count = np.random.default_rng(0), 500
    times = pd.Series(pd.to_datetime(1_700_000_000_000 + random.integers(0, 10**11, row_count), unit="ms"))
    is_present = random.random(row_count) > 0.1
    columns = {
        "lon": random.uniform(-180, 180, row_count),
        "lat": random.uniform(-90, 90, row_count),
        "count": pd.Series(random.integers(-(2**40), 2**40, row_count), dtype="Int64").where(is_present),
        "small_count": random.integers(0, 200, row_count, dtype=np.uint8),
        "ratio": random.normal(size=row_count).astype(np.float32),
        "flag": random.random(row_count) > 0.5,
        "label": pd.Series([f'é "{index}", x' for index in range(row_count)]).where(is_present),
        "postcode": [f"{index:05}" for index in range(row_count)],
        "category": pd.Categorical(random.choice(["a", "b"], row_count)),
        "day": times.dt.date,
        "time": times.dt.as_unit("ns").where(is_present),
        "zoned_time": times.dt.tz_localize("UTC"),
        "tags": [[index, index + 1] for index in range(row_count)],
    }
    return pd.DataFrame(columns)


def record_estimator() -> Digests:
    random = np.random.default_rng(0)
    points = random.uniform(0, 60, (12, 20))[random.integers(0, 12, 3000)] + random.normal(size=(3000, 20))
    x, y = points[:, 0], points[:, 1]
    cases = {
        "default": (points[:, :2], {}),
        "finite eps": (points[:, :3], {"min_samples": 10, "max_eps": 1.0, "cluster_method": "dbscan", "eps": 0.7}),
        "ties": (points[:, :2].round(), {"min_samples": 0.01, "xi": 0.1, "predecessor_correction": False}),
        "one column": (points[:, :1].astype(np.float32), {"n_jobs": 1}),
        "20 columns": (points, {"min_cluster_size": 50}),
        "haversine": (np.radians(points[:, :2]), {"metric": "haversine", "max_eps": 0.05}),
        "geographic frame": (geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(x, y), crs=4326), {}),
        "mercator frame": (
            geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(1e5 * x, 1e5 * y), crs=3857),
            {"max_eps": 50_000},
        ),
        "planar frame": (geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(x, y), crs=27700), {}),
    }
    for name, (data, parameters) in cases.items():
        fitted = pgoptics.OPTICS(**parameters).fit(data)
        arrays = {key: getattr(fitted, key) for key in ESTIMATOR_ATTRIBUTES if hasattr(fitted, key)}
        yield (
            name,
            {key: f"{array.dtype} {array.shape} {hash_bytes(array.tobytes())}" for key, array in arrays.items()},
        )


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--dsn", required=True)
    parser.add_argument("--data-directory", type=Path, required=True)
    parser.add_argument("--digest-directory", type=Path, required=True)
    parser.add_argument("--cases", nargs="+", choices=CASE_NAMES, required=True)
    arguments = parser.parse_args()
    logging.getLogger("pgoptics").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", "divide by zero", RuntimeWarning, "sklearn")
    with tempfile.TemporaryDirectory() as output_directory:
        recorder = Recorder(arguments.dsn, arguments.data_directory, Path(output_directory))
        for name in arguments.cases:
            print(name, file=sys.stderr, flush=True)
            try:
                digests = dict(recorder.record_case(name))
            except Exception, SystemExit:  # the missing file counts as a difference, and the other cases continue
                traceback.print_exc()
                continue
            (arguments.digest_directory / f"{name}.json").write_text(json.dumps(digests, indent=1, default=str))


if __name__ == "__main__":
    main()
