"""The operations that compare_release.py times, through the command line, SQL and Python."""

import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from string.templatelib import Template

import psycopg
from commands import (
    BYTES_PER_MB,
    PGOPTICS_COMMAND,
    Measurement,
    print_table_header,
    print_table_row,
    time_call,
    time_command,
    time_process,
)
from inputs import GeneratedInput, has_table

from support.released import Installation

SMALL_INPUT = GeneratedInput("towns", 10_000)
MEDIUM_INPUT = GeneratedInput("towns", 200_000)
LARGE_INPUT = GeneratedInput("towns", 1_000_000)

_RUN_OPTIONS = ("--eps", 200, "--min-pts", 10)
# The first call is not timed, because it imports modules and loads kernels.
_PYTHON_TIMER = """
import sys, timeit, numpy, pgoptics
db = pgoptics.connect(sys.argv[1])
exec(sys.argv[2])
print(timeit.repeat(sys.argv[3], "import gc; gc.enable()", number=1, repeat=2, globals=globals())[1])
"""
_ESTIMATOR_SETUP = """
random = numpy.random.default_rng(0)
points = random.uniform(0, 100, (50, 2))[random.integers(0, 50, 50_000)] + random.normal(size=(50_000, 2))
"""


@dataclass
class Target:
    """One version, with its own database and output directory."""

    installation: Installation
    dsn: str
    connection: psycopg.Connection
    data_directory: Path
    output_directory: Path
    _run_names: set[str] = field(default_factory=set)

    def time_cli(self, *arguments: object) -> Measurement:
        return time_command(self.dsn, *arguments, environment=self.installation.build_environment())

    def time_help(self) -> Measurement:
        return time_process([*PGOPTICS_COMMAND, "--help"], environment=self.installation.build_environment())

    def time_python(self, statement: str, setup: str = "") -> Measurement:
        command = [sys.executable, "-P", "-c", _PYTHON_TIMER, self.dsn, setup, statement]
        measurement = time_process(command, environment=self.installation.build_environment())
        return replace(measurement, seconds=float(measurement.result))

    def time_labels(self, call: Template) -> Measurement:
        return time_call(self.connection.execute, t"SELECT count(cluster_id) FROM {call:q}")

    def time_run(self, source: GeneratedInput, *options: object) -> Measurement:
        return self.time_cli("run", self.ensure_table(source), "--name", "timed", *_RUN_OPTIONS, *options)

    def time_file_run(self, file: str, *load_options: str) -> Measurement:
        table = file.split(".")[0]
        if not has_table(self.connection, table):
            self.time_cli("load", self.data_directory / file, "--table", table, *load_options)
            self.connection.execute(t"VACUUM (FREEZE, ANALYZE) {table:i}")
            self.connection.execute("CHECKPOINT")
        return self.time_cli("run", table, "--name", "timed", "--eps", 1000, "--min-pts", 10)

    def time_run_into(self) -> Measurement:
        self.connection.execute("DROP TABLE IF EXISTS first_publication, first_publication_clusters")
        return self.time_run(MEDIUM_INPUT, "--into", "first_publication")

    def time_worker(self) -> Measurement:
        table = self.ensure_table(SMALL_INPUT)
        self.connection.execute(t"SELECT optics.submit({table}::regclass, 'timed', eps => 200, min_pts => 10)")
        return self.time_cli("worker", "--once")

    def time_republish(self) -> Measurement:
        self.ensure_publication()
        call = t"optics.publish(optics.latest({MEDIUM_INPUT.table}), 'published', 100)"
        return time_call(self.connection.execute, t"SELECT {call:q}")

    def time_assign(self) -> Measurement:
        self.ensure_publication()
        return self.time_cli("assign", "published", self.ensure_table(SMALL_INPUT), "--replace")

    def time_output(self, command: str, file_name: str, *choice: object) -> Measurement:
        path = self.output_directory / file_name
        return self.time_cli(command, self.ensure_run(MEDIUM_INPUT), *choice, "-o", path, "--replace")

    def time_load(self, file_name: str, row_count: int, *options: str) -> Measurement:
        path = self.output_directory / file_name
        if not path.exists():
            self._write_point_file(path, row_count)
        self.connection.execute("DROP TABLE IF EXISTS loaded")
        return self.time_cli("load", path, "--table", "loaded", *options)

    def ensure_table(self, source: GeneratedInput) -> str:
        return source.ensure_table(self.connection)

    def ensure_run(self, source: GeneratedInput) -> str:
        """Order `source` unless that is done, and return the run's name."""
        if source.table not in self._run_names:
            self.time_cli("run", self.ensure_table(source), *_RUN_OPTIONS)
            self._run_names.add(source.table)
        return source.table

    def ensure_publication(self) -> None:
        if not has_table(self.connection, "published"):
            self.time_cli("extract", self.ensure_run(MEDIUM_INPUT), "--cut", 100, "--into", "published")

    def build_run_id_sql(self, source: GeneratedInput) -> Template:
        [(run_id,)] = self.connection.execute(t"SELECT optics.latest({self.ensure_run(source)})")
        return t"{run_id:l}"

    def _write_point_file(self, path: Path, row_count: int) -> None:
        """Write the file through a query, so that both versions load the same bytes."""
        table = self.ensure_table(LARGE_INPUT)
        rows = t"""
            SELECT id, 'site ' || id AS name, to_char(date '2024-01-01' + mod(id, 365)::int, 'DD.MM.YYYY') AS day, geom
            FROM {table:i}
            WHERE id < {row_count:l}
            ORDER BY id
        """
        if path.suffix == ".csv":
            query = t"SELECT concat_ws(',', id, name, day, ST_X(geom), ST_Y(geom)) FROM ({rows:q}) AS points"
            header, separator, footer = "id,name,day,x,y\n", "\n", "\n"
        else:
            geographic_rows = t"SELECT id, name, day, ST_Transform(geom, 4326) AS geom FROM ({rows:q}) AS points"
            query = t"SELECT ST_AsGeoJSON(features.*) FROM ({geographic_rows:q}) AS features"
            header, separator, footer = '{"type": "FeatureCollection", "features": [\n', ",\n", "\n]}\n"
        # Streamed, because a child's peak resident size is at least that of this process.
        with path.open("w") as file:
            for index, (line,) in enumerate(self.connection.cursor().stream(query)):
                file.write((separator if index else header) + line)
            file.write(footer)


@dataclass(frozen=True)
class TimingCase:
    interface: str
    measure: Callable[[Target], Measurement]
    """It creates whatever it needs first, outside the measurement, so any subset of the cases can run."""
    required_file: str | None = None


def _build_file_run_case(file: str, *load_options: str) -> TimingCase:
    return TimingCase("CLI", lambda target: target.time_file_run(file, *load_options), file)


TIMING_CASES = frozendict(
    help=TimingCase("CLI", Target.time_help),
    run_small=TimingCase("CLI", lambda target: target.time_run(SMALL_INPUT)),
    run_postcodes_bng=_build_file_run_case("gb_postcodes_bng.csv.gz", "--crs", "EPSG:27700"),
    run_postcodes=_build_file_run_case("gb_postcodes.csv.gz"),
    run_tiled=TimingCase("CLI", lambda target: target.time_run(LARGE_INPUT, "--memory", "300MB")),
    run_sql_method=TimingCase("CLI", lambda target: target.time_run(SMALL_INPUT, "--method", "sql")),
    run_into=TimingCase("CLI", Target.time_run_into),
    run_python=TimingCase(
        "Python",
        lambda target: target.time_python(f"db.run({target.ensure_table(SMALL_INPUT)!r}, 200, 10, name='timed')"),
    ),
    worker=TimingCase("CLI", Target.time_worker),
    cut=TimingCase(
        "SQL", lambda target: target.time_labels(t"optics.dbscan({target.build_run_id_sql(LARGE_INPUT):q}, 100)")
    ),
    xi=TimingCase("SQL", lambda target: target.time_labels(t"optics.xi({target.build_run_id_sql(LARGE_INPUT):q})")),
    hdbscan=TimingCase(
        "SQL", lambda target: target.time_labels(t"optics.hdbscan({target.build_run_id_sql(LARGE_INPUT):q})")
    ),
    republish=TimingCase("SQL", Target.time_republish),
    cut_frame=TimingCase(
        "Python",
        lambda target: target.time_python("run.dbscan(100)", f"run = db.get_run({target.ensure_run(MEDIUM_INPUT)!r})"),
    ),
    extract=TimingCase("CLI", lambda target: target.time_cli("extract", target.ensure_run(MEDIUM_INPUT))),
    suggest=TimingCase("CLI", lambda target: target.time_cli("suggest", target.ensure_run(MEDIUM_INPUT))),
    export_csv=TimingCase("CLI", lambda target: target.time_output("extract", "labels.csv", "--cut", 100)),
    export_parquet=TimingCase("CLI", lambda target: target.time_output("extract", "labels.parquet", "--cut", 100)),
    load_csv=TimingCase("CLI", lambda target: target.time_load("points.csv", 500_000, "--crs", "EPSG:27700")),
    load_geojson=TimingCase("CLI", lambda target: target.time_load("points.geojson", 100_000)),
    assign=TimingCase("CLI", Target.time_assign),
    plot_png=TimingCase("CLI", lambda target: target.time_output("plot", "plot.png")),
    plot_html=TimingCase("CLI", lambda target: target.time_output("plot", "plot.html")),
    verify=TimingCase("CLI", lambda target: target.time_cli("verify", target.ensure_run(MEDIUM_INPUT))),
    estimator=TimingCase(
        "Python", lambda target: target.time_python("pgoptics.OPTICS(min_samples=10).fit(points)", _ESTIMATOR_SETUP)
    ),
)


def compare_timings(
    versions: Sequence[tuple[Installation, str]],
    case_names: Sequence[str],
    *,
    data_directory: Path,
    repeat_count: int,
    tolerance: float,
) -> bool:
    """Time each case on two versions, each with the DSN of an empty database, and print a table of ratios.

    Return whether the second version is always within `tolerance` of the first, or faster.
    """
    with ExitStack() as stack:
        targets = []
        for installation, dsn in versions:
            connection = stack.enter_context(psycopg.connect(dsn, autocommit=True, prepare_threshold=None))
            output_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            target = Target(installation, dsn, connection, data_directory, output_directory)
            target.time_cli("migrate")
            target.ensure_run(SMALL_INPUT)  # compiles the kernels
            targets.append(target)

        labels = [f"{target.installation.label} (s)" for target in targets]
        print_table_header(f"Minimum of {repeat_count} runs", ["case", "interface", *labels, "ratio", "peak MB", ""])
        slower_names = []
        for name in case_names:
            baseline, candidate = measure_alternately(TIMING_CASES[name], targets, repeat_count)
            ratio = candidate.seconds / baseline.seconds
            peak_megabytes = [f"{item.peak_resident_bytes / BYTES_PER_MB:.0f}" for item in (baseline, candidate)]
            memory = " → ".join(peak_megabytes) if baseline.peak_resident_bytes else ""
            if ratio > 1 + tolerance:
                slower_names.append(name)
            verdict = "slower" if name in slower_names else ""
            interface = TIMING_CASES[name].interface
            print_table_row(name, interface, baseline.seconds, candidate.seconds, f"{ratio:.3f}", memory, verdict)
    print(f"\nSlower by more than {tolerance:.0%}: {' '.join(slower_names) or 'none'}")
    return not slower_names


def measure_alternately(case: TimingCase, targets: Sequence[Target], repeat_count: int) -> list[Measurement]:
    """Return each target's fastest measurement. The order reverses in each round, so that drift favours neither."""
    measurements: list[list[Measurement]] = [[] for _ in targets]
    indexes = list(range(len(targets)))
    for _ in range(repeat_count):
        for index in indexes:
            measurements[index].append(case.measure(targets[index]))
        indexes.reverse()
    return [min(repeats, key=lambda measurement: measurement.seconds) for repeats in measurements]
