"""The on-disk cache of compiled kernels, and whether they are loaded in this process. It does not import numba."""

import hashlib
import os
import platform
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from pgoptics import kernels

_KERNEL_DIRECTORY = Path(kernels.__file__).parent
_MARKER_FILE_NAME = "complete"
_CPUINFO_PATH = Path("/proc/cpuinfo")
# The fields that determine LLVM's target on x86 and on ARM. Others, such as the clock rate, vary between reads.
_CPUINFO_FIELDS = frozenset(
    {"vendor_id", "cpu family", "model", "stepping", "flags"} | {"CPU implementer", "CPU part", "Features"}
)
_TARGET_VARIABLES = ("NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "NUMBA_ENABLE_AVX")
_kernels_loaded = threading.Event()


def describe_target_cpu() -> list[str]:
    """Return the CPU's architecture, its model and features where Linux lists them, and numba's overrides of them.

    numba keys its cache entries by these. If the digest omitted them, a cache copied from another CPU would count as
    complete, and every kernel would compile in the running process, outside its memory budget.
    """
    description = [platform.machine(), *(f"{name}={os.environ.get(name)}" for name in _TARGET_VARIABLES)]
    with suppress(OSError), _CPUINFO_PATH.open(errors="replace") as cpuinfo:
        first_processor = takewhile(str.strip, cpuinfo)  # Linux generates the text on demand, so stop reading early
        description += [line for line in first_processor if line.partition(":")[0].strip() in _CPUINFO_FIELDS]
    return description


def compute_cache_digest(kernel_directory: Path) -> str:
    """Hash everything that invalidates compiled code: Python, the CPU, numba and every kernel source file.

    numba's own cache key covers only the file that defines a function, so it misses a change to a callee. This digest
    covers only `kernel_directory`, so a kernel must receive a constant from any other package as an argument.
    """
    numba = find_spec("numba")
    paths = [*sorted(kernel_directory.rglob("*.py")), Path(numba.origin if numba and numba.origin else __file__)]
    inputs = [sys.version, *describe_target_cpu(), *((str(path), path.stat().st_mtime) for path in paths)]
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


@cache
def find_cache_directory() -> Path | None:
    """Create and return the cache directory under the first writable parent, or return None if there is none."""
    digest = compute_cache_digest(_KERNEL_DIRECTORY)
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "pgoptics"
    for parent in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), _KERNEL_DIRECTORY / "__pycache__", user_cache)):
        with suppress(OSError, RuntimeError):  # the parent is read-only, or the user has no home directory
            directory = Path(str(parent)).expanduser() / f"kernels-{digest}"
            directory.mkdir(parents=True, exist_ok=True)
            if os.access(directory, os.W_OK):
                return directory
    return None


def is_cache_complete() -> bool:
    """Return whether an earlier process compiled every kernel into the cache."""
    directory = find_cache_directory()
    return directory is not None and (directory / _MARKER_FILE_NAME).exists()


def mark_cache_complete() -> None:
    """Record that every kernel is in the cache."""
    if directory := find_cache_directory():
        (directory / _MARKER_FILE_NAME).touch()


def are_kernels_loaded() -> bool:
    """Return whether this process's resident memory already includes numba and the kernels."""
    return _kernels_loaded.is_set()


def mark_kernels_loaded() -> None:
    """Record that this process has imported numba and the kernels."""
    _kernels_loaded.set()
