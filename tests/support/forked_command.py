"""Running the command in a process forked from a warm server, so that faults hit its work and not its imports."""

import multiprocessing
import os
import sys
from dataclasses import replace

from pgoptics.cli.main import main
from pgoptics.db import session_settings
from pgoptics.jobs import lease
from pgoptics.kernels.compilation.precompile import compile_all_kernels
from pgoptics.ordering import pipeline

LEASE_SECONDS = 3

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__, "alembic.command", "pgoptics.ordering.output"])
compile_all_kernels()


class ForkedCommand:
    """The command with a lease of `LEASE_SECONDS`, and `array_bytes` of memory for arrays."""

    def __init__(self, *arguments, array_bytes):
        self._reader, writer = _context.Pipe(duplex=False)
        self.process = _context.Process(target=_run_command, args=(list(map(str, arguments)), array_bytes, writer))
        self.process.start()
        writer.close()

    def wait_for_exit(self, timeout_seconds=120):
        """Return the exit status and the output."""
        self.process.join(timeout_seconds)
        has_exited = not self.process.is_alive()
        self.process.kill()
        with self._reader, os.fdopen(self._reader.fileno(), closefd=False) as pipe:
            output = pipe.read()
        assert has_exited, f"the command did not exit within {timeout_seconds} s: {output}"
        return self.process.exitcode, output


def _run_command(arguments, array_bytes, writer):
    for descriptor in (1, 2):
        os.dup2(writer.fileno(), descriptor)
    compute_budget = pipeline.compute_memory_budget
    pipeline.compute_memory_budget = lambda resources: replace(compute_budget(resources), array_bytes=array_bytes)
    lease.LEASE_TIMEOUT = f"{LEASE_SECONDS}s"
    idle_settings = {"idle_in_transaction_session_timeout": f"{LEASE_SECONDS - 1}s"}
    lease.IDLE_TRANSACTION_SETTINGS = session_settings.IDLE_TRANSACTION_SETTINGS = idle_settings
    sys.argv = ["pgoptics", *arguments]
    main()
