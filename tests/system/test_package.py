"""The wheel, installed outside the checkout with no extras."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from support.components import skip_unless_ci
from support.servers import create_shared_directory

PROJECT_ROOT = Path(__file__).resolve().parents[2]

pytestmark = [pytest.mark.slow, pytest.mark.database]


def run_process(*command, status=0, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == status, process.stdout + process.stderr
    return process


@pytest.fixture(scope="module")
def install_directory():
    """A directory with the wheel in dist/, and an environment that has it installed in venv/."""
    with create_shared_directory() as directory:
        ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist")
        shutil.copytree(PROJECT_ROOT, directory / "source", ignore=ignored)
        run_process(sys.executable, "-m", "build", "--outdir", directory / "dist", directory / "source")
        shutil.rmtree(directory / "source")
        run_process(sys.executable, "-m", "venv", directory / "venv")
        run_process(directory / "venv/bin/pip", "install", "--quiet", *(directory / "dist").glob("*.whl"))
        yield directory


def test_demo_compiles_once_when_the_package_is_read_only(install_directory, dsn):
    # Root can write anywhere, so the cache's parent directory is replaced by a file.
    [cache_parent] = install_directory.glob("venv/lib/*/site-packages/pgoptics/kernels/__pycache__")
    shutil.rmtree(cache_parent)
    cache_parent.touch()
    environment = {"PATH": os.defpath, "HOME": str(install_directory), "PGOPTICS_DSN": dsn}
    program = install_directory / "venv/bin/pgoptics"
    first, second = (run_process(program, "demo", cwd=install_directory, env=environment) for _ in range(2))
    assert ("compiling" in first.stderr, "compiling" in second.stderr) == (True, False)
    assert list(install_directory.glob(".cache/pgoptics/kernels-*"))
    assert next(install_directory.glob("pgoptics-demo*.png")).read_bytes().startswith(b"\x89PNG")
    assert "explorer" in first.stdout + first.stderr


def test_missing_extra_is_named(install_directory, dsn):
    (install_directory / "points.csv").write_text("lon,lat\n1,2\n")
    bin_directory = install_directory / "venv/bin"
    process = run_process(
        bin_directory / "pgoptics", "load", "points.csv", "--dsn", dsn, cwd=install_directory, status=2
    )
    assert '"files" extra' in process.stderr.splitlines()[-1]
    process = run_process(
        bin_directory / "python", "-c", "from pgoptics import OPTICS", cwd=install_directory, status=1
    )
    [error_line] = [line for line in process.stderr.splitlines() if line.startswith("pgoptics.errors.MissingExtra")]
    assert '"sklearn" extra' in error_line


def test_wheel_contains_exactly_the_tracked_source_files(install_directory):
    if not (PROJECT_ROOT / ".git").exists():
        skip_unless_ci("the source tree is not a git checkout")
    tracked_paths = run_process("git", "ls-files", "engine", "migrations", cwd=PROJECT_ROOT).stdout.split()
    expected = {
        path.removeprefix("engine/") if path.startswith("engine/") else f"pgoptics/{path}" for path in tracked_paths
    }
    [wheel] = install_directory.glob("dist/*.whl")
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("pgoptics/")} == expected


def test_shell_completion(install_directory):
    environment = {"_PGOPTICS_COMPLETE": "complete_bash", "COMP_WORDS": "pgoptics run --min-p", "COMP_CWORD": "2"}
    assert run_process(install_directory / "venv/bin/pgoptics", env=environment).stdout.split() == ["--min-pts"]
