"""The code of an earlier commit, extracted from git and run in subprocesses with this environment's libraries."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

lazy import pytest

RELEASED_COMMIT = "91c343a9fee5265db35a86b32bc0e0927a131237"
REPOSITORY = Path(__file__).resolve().parents[2]

# The inverse of `package-dir` in pyproject.toml.
_PACKAGE_PATHS = frozendict({"engine/pgoptics": "pgoptics", "migrations": "pgoptics/migrations"})
_PRINT_PACKAGE_PATHS = "import pgoptics.migrations; print(*pgoptics.__path__, *pgoptics.migrations.__path__, sep='\\n')"


class MissingCommitError(LookupError):
    """Git cannot resolve the commit, as in a source archive or a shallow clone."""


@dataclass(frozen=True)
class Installation:
    """One version of pgoptics."""

    label: str
    directory: Path
    """The root of its source tree."""
    variables: Mapping[str, str] = frozendict()
    """The environment variables that make Python import this version."""

    def build_environment(self, **variables: str) -> dict[str, str]:
        """Return the environment of a subprocess that imports this version."""
        return {**os.environ, **self.variables, **variables}

    def run_python(self, *arguments: object, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run the interpreter with extra environment `variables`, and assert that it exits with `status`."""
        command = [sys.executable, *map(str, arguments)]
        completed = subprocess.run(command, env=self.build_environment(**variables), capture_output=True, text=True)
        assert completed.returncode == status, f"{self.label} exited with {completed.returncode}: {completed.stderr}"
        return completed

    def run_cli(self, *arguments: object, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run the pgoptics command, as `run_python` runs the interpreter."""
        return self.run_python("-P", "-m", "pgoptics", *arguments, status=status, **variables)

    def assert_imported(self) -> None:
        """Assert that subprocesses import this version, and not another that is installed in the environment."""
        package_paths = self.run_python("-P", "-c", _PRINT_PACKAGE_PATHS).stdout.splitlines()
        for path in package_paths:
            assert Path(path).resolve().is_relative_to(self.directory), f"{path} is not in {self.directory}"


WORKING_TREE = Installation("working tree", REPOSITORY)


def require_release() -> Installation:
    """Return the released code. Without its commit, skip the test, or fail it if CI is set."""
    try:
        return extract_release(RELEASED_COMMIT)
    except MissingCommitError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


def extract_released_tree() -> Path:
    """Return the root of the released source tree, or skip as `require_release` does."""
    return require_release().directory


@cache
def extract_release(commit: str) -> Installation:
    """Extract `commit` into the user's cache directory, unless it is already there.

    numba keys its cache on source paths and modification times. The directory is named after the commit, and
    `git archive` dates every file at the commit, so the release compiles its kernels only once.
    """
    commit_hash = resolve_commit(commit)
    cache_root = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().resolve()
    directory = cache_root / "pgoptics" / "releases" / commit_hash
    if not directory.exists():
        _extract_archive(commit_hash, directory)
    # PYTHONPATH precedes both the installed packages and the import hook of an editable install.
    variables = frozendict(PYTHONPATH=str(directory / "site-packages"), NUMBA_CACHE_DIR=str(directory / "numba-cache"))
    release = Installation(commit_hash[:7], directory, variables)
    release.assert_imported()
    return release


def resolve_commit(commit: str) -> str:
    """Return the full hash of `commit`."""
    try:
        return _run_git("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}").decode().strip()
    except (FileNotFoundError, subprocess.CalledProcessError) as error:
        message = (
            f"commit {commit} is not in the git history of {REPOSITORY}: use a full clone, or git fetch --unshallow"
        )
        raise MissingCommitError(message) from error


def _extract_archive(commit_hash: str, directory: Path) -> None:
    """Create `directory` atomically, because concurrent test workers may extract the same commit."""
    archive_bytes = _run_git("archive", "--format=tar", commit_hash)
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, "release")
        with tarfile.open(fileobj=io.BytesIO(archive_bytes)) as archive:
            archive.extractall(staging_directory, filter="data")
        for source_path, installed_path in _PACKAGE_PATHS.items():
            shutil.copytree(staging_directory / source_path, staging_directory / "site-packages" / installed_path)
        try:
            staging_directory.rename(directory)
        except OSError:
            if not directory.exists():
                raise


def _run_git(*arguments: str) -> bytes:
    return subprocess.run(["git", "-C", REPOSITORY, *arguments], check=True, capture_output=True).stdout
