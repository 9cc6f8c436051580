"""`python paused_command.py STAGE ARGUMENT...` runs the pgoptics command, and pauses it once during STAGE.

It prints "paused" on stdout, and resumes when its stdin is closed. ARRAY_BYTES, if set, overrides the memory budget for
arrays, so that a small table is tiled and spooled like a large one.
"""

import os
import select
import sys
from dataclasses import replace

from pgoptics.cli.main import main
from pgoptics.cli.progress import LineReporter
from pgoptics.ordering import pipeline

pause_stage, current_stage = sys.argv.pop(1), None
original_stage, original_advance = LineReporter.stage, LineReporter.advance


def pause_if_due():
    global pause_stage
    if pause_stage and current_stage == pause_stage:
        pause_stage = None
        print("paused", flush=True)
        while not select.select([sys.stdin], [], [], 0.05)[0]:  # a blocking read can miss a signal just before it
            pass


def begin_stage(self, name, total=None):
    global current_stage
    pause_if_due()  # the stage that ends here reported no step
    original_stage(self, name, total)
    current_stage = name
    if name == "publish":  # this stage has no steps, and its transaction begins next
        pause_if_due()


def advance_stage(self, steps=1):
    if steps:
        pause_if_due()
    original_advance(self, steps)


if array_bytes := os.environ.get("ARRAY_BYTES"):
    compute_budget = pipeline.compute_memory_budget
    pipeline.compute_memory_budget = lambda resources: replace(compute_budget(resources), array_bytes=int(array_bytes))
LineReporter.stage, LineReporter.advance = begin_stage, advance_stage
main()
