"""Locating, installing, starting and stopping the embedded server."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import fcntl  # absent on Windows

from pgoptics.embedded.installer import install_packages
from pgoptics.embedded.instance import PostgresInstance
from pgoptics.errors import PgopticsError
from pgoptics.messages import Option
from pgoptics.progress import Reporter

# Commits stay durable. With wal_level minimal, a new table is synced to disk without also being written to the WAL.
_SETTINGS = frozendict(
    wal_level="minimal",
    max_wal_senders="0",
    max_wal_size="4GB",
    shared_buffers="256MB",
    maintenance_work_mem="256MB",
)


def get_home_directory() -> Path:
    """Return the directory that holds the binaries and the data."""
    if sys.platform == "win32":
        raise PgopticsError(
            "the embedded server requires Linux or macOS", hint=t"name another with {Option.DSN} or PGOPTICS_DSN"
        )
    if configured_home := os.environ.get("PGOPTICS_HOME"):
        return Path(configured_home).expanduser().resolve()
    if os.geteuid() == 0:  # the account that runs the server cannot enter root's home directory
        return Path("/var/lib/pgoptics")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "pgoptics").resolve()


def get_instance() -> PostgresInstance:
    """Return the embedded instance, which may not be installed yet."""
    home_directory = get_home_directory()
    return PostgresInstance(home_directory / "postgresql-18" / "bin", home_directory / "server")


def start_server(reporter: Reporter | None = None) -> str:
    """Install, initialize and start the server as far as necessary, and return its URL."""
    instance = get_instance()
    if not instance.is_ready():
        install_binaries(reporter)
        with _acquire_setup_lock():
            if not instance.data_directory.exists():
                instance.initialize_data(_SETTINGS, "--locale-provider=builtin", "--builtin-locale=C.UTF-8")
            if not instance.is_ready():
                instance.start_server()
    return instance.url


def install_binaries(reporter: Reporter | None = None) -> Path:
    """Download PostgreSQL and PostGIS unless they are installed, and return the directory of the binaries."""
    instance = get_instance()
    with _acquire_setup_lock():
        instance.create_directory()
        if not instance.bin_directory.exists():
            reporter = reporter or Reporter()
            reporter.info(f"installing PostgreSQL and PostGIS in {get_home_directory()} (a 100 MB download, once)")
            install_packages(instance.bin_directory.parent)
    return instance.bin_directory


def stop_server() -> bool:
    """Stop the server, and return whether it was running."""
    return get_instance().stop_server()


@contextmanager
def _acquire_setup_lock() -> Iterator[None]:
    """Serialize installation and start-up among concurrent commands."""
    home_directory = get_home_directory()
    try:
        for directory in reversed([path for path in (home_directory, *home_directory.parents) if not path.exists()]):
            directory.mkdir(exist_ok=True)
            if os.geteuid() == 0:
                directory.chmod(0o755)  # whatever the umask, the server's account must be able to traverse it
        descriptor = os.open(home_directory / "lock", os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    except OSError as error:
        raise PgopticsError(
            f"cannot keep the embedded server in '{home_directory}' ({error.strerror})",
            hint=t"set PGOPTICS_HOME, or name another server with {Option.DSN}",
        ) from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
