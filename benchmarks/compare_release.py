"""Compare the results, or the timings, of the working tree with those of an earlier commit.

    python benchmarks/compare_release.py [--commit 91c343a] [--dsn DSN] [--cases planar lonlat]
    python benchmarks/compare_release.py --timings [--repeats 3] [--cases run_small cut]

Each version is driven through its documented interfaces, in a temporary database of its own. The exit status is 1 if
any result differs or, with --timings, if the working tree is slower than --tolerance allows. The commit's digests are
cached beside its code, in the user's cache directory. Cases whose real data set is absent are skipped.
"""

import ast
import json
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import psycopg
from commands import create_argument_parser
from inputs import REAL_DATA_DIRECTORY
from psycopg.conninfo import make_conninfo
from release_cases import CASE_NAMES, get_required_file
from release_timings import TIMING_CASES, compare_timings

from support.released import (
    RELEASED_COMMIT,
    REPOSITORY,
    WORKING_TREE,
    Installation,
    MissingCommitError,
    extract_release,
)
from upgrade.digests import find_differences, hash_bytes

_RECORDER_SCRIPT = REPOSITORY / "benchmarks/release_digests.py"
_RECORDER_SOURCES = (
    _RECORDER_SCRIPT,
    REPOSITORY / "benchmarks/release_cases.py",
    REPOSITORY / "benchmarks/inputs.py",
    REPOSITORY / "tests/upgrade/digests.py",
)
_RECORDER_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "pyogrio", "scikit-learn")


@contextmanager
def create_database(server_dsn: str) -> Iterator[str]:
    """Yield the DSN of a temporary database. support.servers is not used, because it imports the working tree."""
    name = f"pgoptics_compare_{uuid.uuid4().hex[:12]}"
    with psycopg.connect(server_dsn, autocommit=True) as connection:
        connection.execute(t"CREATE DATABASE {name:i}")
        try:
            yield make_conninfo(server_dsn, dbname=name)
        finally:
            connection.execute(t"DROP DATABASE {name:i} WITH (FORCE)")


def compute_cache_key(server_dsn: str, data_directory: Path) -> str:
    """Return a digest of everything besides the commit that the recorded digests depend on."""
    with psycopg.connect(server_dsn) as connection:
        server_versions = connection.execute(
            "SELECT version(), default_version FROM pg_available_extensions WHERE name = 'postgis'"
        ).fetchone()
    sources = [ast.dump(ast.parse(path.read_text())) for path in _RECORDER_SOURCES]
    library_versions = [metadata.version(name) for name in _RECORDER_LIBRARIES]
    return hash_bytes(repr([server_versions, sources, library_versions, str(data_directory)]).encode())


def record_digests(
    installation: Installation,
    case_names: Sequence[str],
    digest_directory: Path,
    *,
    server_dsn: str,
    data_directory: Path,
) -> None:
    """Write the digest file of each case that has none in `digest_directory`."""
    missing_names = [name for name in case_names if not (digest_directory / f"{name}.json").exists()]
    if not missing_names:
        return
    print(f"recording {len(missing_names)} cases from {installation.label}", file=sys.stderr, flush=True)
    digest_directory.mkdir(parents=True, exist_ok=True)
    with create_database(server_dsn) as dsn:
        options = ["--dsn", dsn, "--data-directory", data_directory, "--digest-directory", digest_directory]
        command = [sys.executable, _RECORDER_SCRIPT, *options, "--cases", *missing_names]
        if status := subprocess.run(command, env=installation.build_environment()).returncode:
            sys.exit(f"recording from {installation.label} exited with status {status}")


def compare_digests(case_names: Sequence[str], expected_directory: Path, actual_directory: Path) -> bool:
    """Print each difference, and return whether there was none."""
    difference_count = result_count = 0
    for name in case_names:
        paths = [directory / f"{name}.json" for directory in (expected_directory, actual_directory)]
        if not all(path.exists() for path in paths):
            difference_count += 1
            print(f"{name}: recording failed; see the traceback above")
            continue
        expected, actual = (json.loads(path.read_text()) for path in paths)
        result_count += len(expected)
        for difference in find_differences(expected, actual, name):
            difference_count += 1
            print(difference)
    print(f"{difference_count:,} differences in {result_count:,} results of {len(case_names)} cases")
    return difference_count == 0


def select_available_cases(required_files: dict[str, str | None], data_directory: Path) -> list[str]:
    """Return the names of the cases that need no data file, or whose file exists."""
    names = []
    for name, file in required_files.items():
        if file is None or (data_directory / file).exists():
            names.append(name)
        else:
            print(f"skipping {name}: {data_directory / file} does not exist", file=sys.stderr)
    return names


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("--commit", default=RELEASED_COMMIT)
    parser.add_argument("--dsn", help="a superuser's connection; by default, the embedded server")
    parser.add_argument("--data-directory", type=Path, default=REAL_DATA_DIRECTORY, help="the real data sets")
    parser.add_argument("--cases", nargs="+", metavar="CASE", help="by default, all cases")
    parser.add_argument("--list", action="store_true", help="print the names of the cases, and exit")
    parser.add_argument("--record-only", action="store_true", help="cache the commit's digests, and exit")
    parser.add_argument("--timings", action="store_true", help="compare timings instead of results")
    parser.add_argument("--repeats", type=int, default=3, help="each timing is the minimum of this many runs")
    parser.add_argument("--tolerance", type=float, default=0.05, help="the largest relative slowdown that passes")
    arguments = parser.parse_args()

    if arguments.timings:
        required_files = {name: case.required_file for name, case in TIMING_CASES.items()}
    else:
        required_files = {name: get_required_file(name) for name in CASE_NAMES}
    if arguments.list:
        print(*required_files, sep="\n")
        return
    if unknown_names := set(arguments.cases or ()) - required_files.keys():
        parser.error(f"--cases must be among those that --list prints, got {', '.join(sorted(unknown_names))}")
    data_directory = arguments.data_directory.resolve()
    requested_files = {name: required_files[name] for name in arguments.cases or required_files}
    case_names = select_available_cases(requested_files, data_directory)

    try:
        release = extract_release(arguments.commit)
    except MissingCommitError as error:
        parser.error(str(error))
    WORKING_TREE.assert_imported()
    server_dsn = arguments.dsn or WORKING_TREE.run_cli("db", "url").stdout.strip()

    if arguments.timings:
        with create_database(server_dsn) as release_dsn, create_database(server_dsn) as working_dsn:
            has_passed = compare_timings(
                [(release, release_dsn), (WORKING_TREE, working_dsn)],
                case_names,
                data_directory=data_directory,
                repeat_count=arguments.repeats,
                tolerance=arguments.tolerance,
            )
        sys.exit(0 if has_passed else 1)

    cache_directory = release.directory / "digests" / compute_cache_key(server_dsn, data_directory)
    record_digests(release, case_names, cache_directory, server_dsn=server_dsn, data_directory=data_directory)
    if arguments.record_only:
        sys.exit(0 if all((cache_directory / f"{name}.json").exists() for name in case_names) else 1)
    with tempfile.TemporaryDirectory() as temporary_directory:
        digest_directory = Path(temporary_directory)
        record_digests(WORKING_TREE, case_names, digest_directory, server_dsn=server_dsn, data_directory=data_directory)
        has_passed = compare_digests(case_names, cache_directory, digest_directory)
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
