"""Optional system components. A test that needs an absent one skips, except in CI, which installs them all."""

import os
import shutil
from pathlib import Path

import pytest

_DEBIAN_BIN_DIRECTORY = Path("/usr/lib/postgresql/15/bin")
_DEBIAN_EXTENSION_DIRECTORY = Path("/usr/share/postgresql/15/extension")


def skip_unless_ci(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_binary(name):
    """Return the path of a program on PATH or in /usr/sbin."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if path is None:
        skip_unless_ci(f"{name} is not installed")
    return Path(path)


def require_postgres_15(*extensions):
    """Return the bin directory of Debian's PostgreSQL 15, which must have PostGIS and `extensions`."""
    if not (_DEBIAN_BIN_DIRECTORY / "initdb").exists():
        skip_unless_ci("Debian's PostgreSQL 15 server is not installed")
    for extension in ("postgis", *extensions):
        if not (_DEBIAN_EXTENSION_DIRECTORY / f"{extension}.control").exists():
            skip_unless_ci(f"the extension {extension} is not installed for PostgreSQL 15")
    return _DEBIAN_BIN_DIRECTORY
