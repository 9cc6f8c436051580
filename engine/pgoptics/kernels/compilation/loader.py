"""Compiling the kernels in a subprocess, and loading them on a background thread.

Importing this module does not import numba. Run as a script, it is that subprocess.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from pgoptics.kernels.compilation.cache import find_cache_directory, is_cache_complete
from pgoptics.progress import Reporter
from pgoptics.runtime.thread_pool import POLL_SECONDS
lazy from pgoptics.kernels.compilation.precompile import compile_all_kernels, load_main_kernels

_COMPILE_COMMAND = (sys.executable, "-P", "-m", __name__)


def ensure_kernels_compiled(reporter: Reporter, poll: Callable[[], None]) -> None:
    """Fill an incomplete cache from a subprocess, since the compiler's memory would stay resident in this one.

    `poll` is called every `POLL_SECONDS`. If it raises, the subprocess is killed. If the subprocess fails, that is
    reported as a notice, and each kernel compiles in this process on its first call.
    """
    if is_cache_complete():
        return
    if find_cache_directory() is None:
        reporter.notice("compiling on every run, as no cache directory is writable: set NUMBA_CACHE_DIR to one that is")
        return
    reporter.info("compiling for this machine; this happens once, and takes about 15 s")
    exit_status, error_output = _run_compiler(poll)
    poll()  # Ctrl-C also reaches the subprocess, and that is not a compilation failure
    if exit_status != 0:
        cause = error_output.strip().rpartition("\n")[2] or "no error output"
        reporter.notice(
            f"the kernel compilation subprocess exited with status {exit_status} ({cause}):"
            " compiling in this process instead, which can exceed the memory budget"
        )


def _run_compiler(poll: Callable[[], None]) -> tuple[int, str]:
    """Run the subprocess, and return its exit status and standard error."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        _COMPILE_COMMAND, env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, errors="replace"
    ) as process:
        try:
            while True:
                poll()
                with suppress(subprocess.TimeoutExpired):
                    _, error_output = process.communicate(timeout=POLL_SECONDS)
                    return process.returncode, error_output
        finally:
            process.kill()


@contextmanager
def load_kernels_in_background() -> Iterator[None]:
    """Load numba and the main kernels, which takes about half a second, while the block waits for the server."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(lambda: load_main_kernels())  # the lambda resolves the lazy import on that thread
        yield
        future.result()


if __name__ == "__main__":
    compile_all_kernels()
