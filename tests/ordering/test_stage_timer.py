"""Stage times and progress reports."""

from pgoptics.model.run_record import Stage
from pgoptics.ordering.stage_timer import StageTimer
from pgoptics.progress import Reporter


class EventReporter(Reporter):
    def __init__(self):
        self.events = []

    def stage(self, name, total=None):
        self.events.append((name, total))

    def advance(self, steps=1):
        self.events.append(steps)


def test_progress_is_reported_within_its_stage_and_never_as_zero():
    reporter = EventReporter()
    timer = StageTimer(reporter)
    timer.begin_stage(Stage.READ, 5)
    timer.report_progress()
    timer.add_progress()
    timer.add_progress(4)
    timer.begin_stage(Stage.TRAVERSE)
    timer.end_stage()
    assert reporter.events == [("read", 5), 5, ("walk", None)]
    assert timer.peak_memory > 0


def test_stage_seconds_accumulate_and_transfer(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("pgoptics.ordering.stage_timer.time.perf_counter", lambda: clock[0])
    timer = StageTimer(Reporter())
    for stage, seconds in ((Stage.READ, 3), (Stage.READ, 5), (Stage.BUILD_GRAPH, 1)):
        timer.begin_stage(stage)
        clock[0] += seconds
    timer.transfer_seconds(Stage.READ, Stage.BUILD_GRAPH, 0.25)
    timer.end_stage()
    assert timer.stage_seconds == {"read": 6, "reduce": 3}
