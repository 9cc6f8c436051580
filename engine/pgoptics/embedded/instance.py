"""A PostgreSQL instance in a private directory: it has no TCP port, and accepts one operating-system user."""

import hashlib
import os
import shlex
import shutil
import socket
import stat
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
lazy import pwd  # absent on Windows

from pgoptics.errors import PgopticsError
from pgoptics.messages import Option

PORT = 5432  # used only in the name of the socket file
_MAX_SOCKET_DIRECTORY_BYTES = 89  # macOS allows 103 bytes for the directory plus "/.s.PGSQL.5432"
_CONTROL_TIMEOUT_SECONDS = 600  # long enough for crash recovery
_PID_FILE_STATUS_LINE = 7
_FIRST_USER_OID = 16384


@dataclass(frozen=True)
class PostgresInstance:
    """A data directory, and the binaries that run it."""

    bin_directory: Path
    """Contains initdb, pg_ctl and postgres."""
    directory: Path
    """Contains the data directory, the log and, if its path is short enough, the socket."""

    @property
    def data_directory(self) -> Path:
        """PostgreSQL's PGDATA."""
        return self.directory / "data"

    @property
    def log_path(self) -> Path:
        """The server's log file."""
        return self.directory / "server.log"

    @property
    def socket_directory(self) -> Path:
        """The directory of the Unix socket."""
        path = os.fsencode(self.directory)
        if len(path) <= _MAX_SOCKET_DIRECTORY_BYTES and b"," not in path:  # libpq splits a host at commas
            return self.directory
        return Path("/tmp", f"pgoptics-{hashlib.sha256(path).hexdigest()[:16]}")

    @property
    def url(self) -> str:
        """The URL of the database `postgres`."""
        return f"postgresql://postgres@:{PORT}/postgres?host={quote(str(self.socket_directory))}"

    def is_ready(self) -> bool:
        """Return whether the server accepts connections. The pid file survives a crash, so the socket is probed too."""
        try:
            status = (self.data_directory / "postmaster.pid").read_bytes().splitlines()[_PID_FILE_STATUS_LINE].strip()
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(f"{self.socket_directory}/.s.PGSQL.{PORT}")
        except OSError, IndexError:
            return False
        return status in (b"ready", b"standby")

    def create_directory(self) -> None:
        """Create `directory`, and check that the server's account can enter it."""
        self._ensure_private_directory(self.directory)
        if self.run_program("/bin/sh", "-c", 'cd "$0"', self.directory, check=False).returncode:
            raise PgopticsError(
                f"PostgreSQL does not run as root, and the account {self._find_account().pw_name} cannot access "
                f"'{self.directory}'",
                hint="set PGOPTICS_HOME to a directory that it can access, such as /var/lib/pgoptics",
            )

    def initialize_data(self, settings: Mapping[str, str], *initdb_options: str) -> None:
        """Run initdb and create PostGIS in a staging directory, then rename that to `data_directory`."""
        staging_directory = self.directory / "data.new"
        shutil.rmtree(staging_directory, ignore_errors=True)
        self.run_program(
            "initdb", "-D", staging_directory, "-U", "postgres", "-E", "UTF8", "--locale=C", *initdb_options
        )
        # Single-user mode would continue initdb's OIDs, and pg_dump omits an extension with one of those as built in.
        self.run_program("pg_resetwal", "--next-oid", str(_FIRST_USER_OID), staging_directory)
        configuration_files = {
            "pg_hba.conf": "local all all peer map=owner\nlocal replication all peer map=owner\n",
            "pg_ident.conf": f'owner "{pwd.getpwuid(os.geteuid()).pw_name}" postgres\n',
            "postgresql.auto.conf": "".join(f"{name} = '{value}'\n" for name, value in settings.items()),
        }
        for name, text in configuration_files.items():
            self.run_program("/bin/sh", "-c", 'cat > "$0"', staging_directory / name, stdin=text)
        self.run_program(
            "postgres", "--single", "-D", staging_directory, "postgres", stdin="CREATE EXTENSION postgis\n"
        )
        staging_directory.rename(self.data_directory)

    def start_server(self) -> None:
        """Start the server, and wait until it accepts connections."""
        self._ensure_private_directory(self.socket_directory)
        options = shlex.join(["-c", "listen_addresses=", "-k", f'"{self.socket_directory}"', "-p", str(PORT)])
        arguments = ("start", "-l", str(self.log_path), "-o", options, f"-t{_CONTROL_TIMEOUT_SECONDS}")
        if self.run_program("pg_ctl", *arguments, check=False).returncode:
            raise PgopticsError(
                "the embedded server did not start", hint=t"see {self.log_path}, or name another with {Option.DSN}"
            )

    def stop_server(self, mode: str = "fast") -> bool:
        """Stop the server in one of pg_ctl's shutdown modes, and return whether it was running."""
        if not self.data_directory.is_dir() or self.run_program("pg_ctl", "status", check=False).returncode:
            return False
        self.run_program("pg_ctl", "stop", "-m", mode, f"-t{_CONTROL_TIMEOUT_SECONDS}")
        return True

    def run_program(
        self, program: str | Path, *arguments: str | Path, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """Run a program as the server's account, without the caller's PostgreSQL and PROJ environment variables."""
        account = self._find_account()
        is_root = os.geteuid() == 0
        process = subprocess.run(
            [self.bin_directory / program, *arguments],
            input=stdin,
            capture_output=True,
            errors="replace",
            cwd="/",
            env={"PATH": os.defpath, "LC_ALL": "C", "PGDATA": str(self.data_directory)},
            user=account.pw_uid if is_root else None,
            group=account.pw_gid if is_root else None,
            extra_groups=[] if is_root else None,
        )
        if check and process.returncode:
            raise PgopticsError(f"{program} failed in '{self.directory}': {' '.join(process.stderr.split())}")
        return process

    def _find_account(self) -> pwd.struct_passwd:
        """Return the account that runs the server. PostgreSQL rejects root, so root uses an existing system account."""
        if os.geteuid() != 0:
            uid = os.geteuid()
        elif self.directory.exists():
            uid = self.directory.stat().st_uid
        else:
            uids = {account.pw_name: account.pw_uid for account in pwd.getpwall()}
            uid = uids.get("postgres") or uids.get("nobody", -1)
        try:
            return pwd.getpwuid(uid)
        except KeyError:
            raise PgopticsError(
                f"the embedded server requires a named user account, and uid {uid} has none",
                hint=t"name another server with {Option.DSN}",
            ) from None

    def _ensure_private_directory(self, directory: Path) -> None:
        account = self._find_account()
        if not os.path.lexists(directory):
            directory.mkdir(mode=0o700)
            os.chown(directory, account.pw_uid, account.pw_gid if os.geteuid() == 0 else -1, follow_symlinks=False)
        status = directory.lstat()
        if status.st_uid != account.pw_uid or status.st_uid == 0 or not stat.S_ISDIR(status.st_mode):
            raise PgopticsError(
                f"'{directory}' is not a directory owned by the embedded server's account",
                hint="choose another PGOPTICS_HOME",
            )
