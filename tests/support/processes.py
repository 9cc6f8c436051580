"""Running the pgoptics command and shell scripts as real processes."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def wait_until(condition, timeout_seconds=120):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout_seconds} s"
        time.sleep(0.05)
    return result


@contextmanager
def start_command(dsn, *arguments, pause_stage="", array_bytes=""):
    """Start the command in the background. With `pause_stage`, it is paused in that stage until `finish_command`."""
    if pause_stage or array_bytes:
        program = [Path(__file__).with_name("paused_command.py"), pause_stage]
    else:
        program = ["-m", "pgoptics"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-P", *program, *map(str, arguments)]
    environment = os.environ | {"PGOPTICS_DSN": dsn, "ARRAY_BYTES": str(array_bytes)}
    with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
        try:
            if pause_stage:
                assert process.stdout.readline() == "paused\n", process.communicate()[1]
            yield process
        finally:
            process.kill()


def finish_command(process):
    """Resume a command, wait for it to exit, and return its exit status and stderr."""
    stderr = process.communicate(timeout=120)[1]
    assert "Traceback" not in stderr, stderr
    return process.returncode, stderr


def run_shell(script, cwd=None, **variables):
    """Run a shell script with this environment's pgoptics on PATH, and with no inherited PG* variable."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    process = subprocess.run(
        ["sh", "-ec", script], cwd=cwd, env=environment | {"PATH": path} | variables, capture_output=True, text=True
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process
