"""The memory, processors and temporary disk space available to this process."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from pgoptics.errors import InputError
from pgoptics.messages import Option

_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs", "devtmpfs")


def count_processors() -> int:
    """Return the number of processors that this process may run on."""
    return os.process_cpu_count() or 1


def measure_anonymous_memory() -> int:
    """Return the resident bytes of this process that no file backs."""
    usage = psutil.Process().memory_info()
    return int(usage.rss - getattr(usage, "shared", 0))


def measure_available_memory(root: Path = Path("/")) -> int:
    """Return the fewest free bytes on the machine or in any enclosing cgroup. The page cache counts as free."""
    free_bytes = [psutil.virtual_memory().available]
    memberships = root / "proc/self/cgroup"
    for line in memberships.read_text().splitlines() if memberships.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # cgroup v2
            mount, limit_file, counters = "", "memory.max", ("anon", "shmem")
        elif "memory" in controllers.split(","):
            mount, limit_file, counters = "memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")
        else:
            continue
        for cgroup in (Path(path), *Path(path).parents):
            directory = root / "sys/fs/cgroup" / mount / cgroup.relative_to("/")
            with suppress(OSError, ValueError):  # the cgroup is outside this namespace, or its limit is "max"
                usage = dict(entry.split() for entry in (directory / "memory.stat").read_text().splitlines())
                used_bytes = sum(int(usage.get(counter, 0)) for counter in counters)
                free_bytes.append(int((directory / limit_file).read_text()) - used_bytes)
    return max(0, min(free_bytes))


def choose_spool_directory(requested: Path | None) -> Path:
    """Return `requested` or else the first standard temporary directory on a disk: tmpfs would count as memory."""
    if requested is not None:
        if not (requested.is_dir() and os.access(requested, os.W_OK)):
            raise InputError(
                f"spool directory '{requested}' does not exist or is not writable",
                hint=t"create it, or choose another with {Option.SPOOL}",
            )
        return requested
    file_systems = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    candidates = [os.environ.get("TMPDIR"), "/var/tmp", "/tmp", os.environ.get("HOME"), "."]
    for directory in (Path(name).resolve() for name in candidates if name and os.access(name, os.W_OK)):
        file_system = next(
            (file_systems[path] for path in (directory, *directory.parents) if path in file_systems), None
        )
        if file_system not in _MEMORY_FILE_SYSTEMS:
            return directory
    return Path(tempfile.gettempdir())
