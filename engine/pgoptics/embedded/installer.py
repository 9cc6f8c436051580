"""Downloading PostgreSQL and PostGIS from conda-forge."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
lazy import asyncio

lazy import rattler

from pgoptics.errors import PgopticsError
from pgoptics.messages import Option

PACKAGES = ("postgresql 18.*", "postgis 3.6.*")


def install_packages(prefix: Path) -> None:
    """Install `PACKAGES` in a staging directory, and rename it to `prefix` once it is complete."""
    staging_directory = prefix.with_name(f"{prefix.name}.new")
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        command = [sys.executable, "-P", "-m", __name__, str(staging_directory), str(prefix)]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", umask=0o022)
        if process.returncode:
            raise PgopticsError(
                f"cannot install the embedded server ({' '.join(process.stderr.split())[-300:]})",
                hint=t"name a PostgreSQL server that has PostGIS with {Option.DSN} or PGOPTICS_DSN",
            )
        (staging_directory / "prefix").rename(prefix)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


async def _download_packages(staging_directory: Path, prefix: Path) -> None:
    records = await rattler.solve(
        [os.environ.get("PGOPTICS_CONDA_CHANNEL") or "conda-forge"],
        PACKAGES,
        gateway=rattler.Gateway(cache_dir=staging_directory / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records,
        staging_directory / "prefix",
        cache_dir=staging_directory / "packages",
        alternative_target_prefix=prefix,  # the binaries embed their final path
        show_progress=False,
    )


if __name__ == "__main__":
    # rattler's threads can abort the interpreter during a normal shutdown, hence the subprocess and os._exit.
    try:
        asyncio.run(_download_packages(Path(sys.argv[1]), Path(sys.argv[2])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
