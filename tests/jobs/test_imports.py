"""Which modules the runner and the worker import eagerly."""

import subprocess
import sys


def test_pipeline_is_imported_by_worker_but_not_by_runner():
    script = """
import sys
import pgoptics.jobs.runner
assert not {"alembic", "numpy", "pgoptics.ordering.pipeline", "pgoptics.publishing.publish"} & sys.modules.keys()
import pgoptics.jobs.worker
assert "pgoptics.ordering.pipeline" in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
