"""Output files that appear only when they are complete."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pgoptics.errors import InputError
from pgoptics.messages import Option

type FilePath = str | os.PathLike[str]


def validate_output_path(path: Path, *, replace: bool) -> None:
    """Raise `InputError` unless a file can be written at `path`."""
    if not path.parent.is_dir():
        raise InputError(f"output directory '{path.parent}' does not exist", hint="create it, or choose another")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"output directory '{path.parent}' is not writable", hint="choose another")
    if path.exists() and not path.is_file():
        raise InputError(f"'{path}' exists and is not a regular file", hint="choose another name")
    if os.path.lexists(path) and not replace:
        raise InputError(
            f"'{path}' exists", hint=t"pass {Option.REPLACE.with_value(True)} to overwrite it, or choose another name"
        )


@contextmanager
def write_atomically(path: Path, *, replace: bool) -> Iterator[Path]:
    """Yield a temporary path, which is synced and renamed to `path` if the block succeeds."""
    with tempfile.TemporaryDirectory(prefix=".pgoptics-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name)
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        validate_output_path(path, replace=replace)
        if path.exists():
            temporary_path.chmod(path.stat().st_mode)
        temporary_path.replace(path)
