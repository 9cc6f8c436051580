"""Reporters for tests."""

from pgoptics.progress import Reporter


class RecordingReporter(Reporter):
    def __init__(self):
        self.infos, self.notices = [], []
        self.info, self.notice = self.infos.append, self.notices.append


class StageCallbackReporter(Reporter):
    """Calls `callback` when the stage named `stage_name` begins."""

    def __init__(self, stage_name, callback):
        self.stage_name, self.callback = stage_name, callback

    def stage(self, name, total=None):
        if name == self.stage_name:
            self.callback()
