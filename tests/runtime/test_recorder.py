"""How often a running attempt is stored."""

import time

from made import TRAINER

from tuneline.layout import RunFolder
from tuneline.outcomes import PAUSED, SUCCEEDED
from tuneline.records import Gate, Objective, Run, Task
from tuneline.runtime import recorder as module
from tuneline.runtime.channel import Report
from tuneline.runtime.recorder import Recorder
from tuneline.settings import Settings
from tuneline.store import Store

BUCKET = Store("s3://bucket", endpoint="http://127.0.0.1:9")  # It is never contacted.


class Counting(Store):
    def __init__(self, url):
        super().__init__(url)
        self.pace, self.written = BUCKET.pace, []

    def put(self, key, data, **options):
        self.written.append(key)
        super().put(key, data, **options)


def start(monkeypatch, gate=None):
    """A recorder on a folder that is paced as a bucket, with a clock that the test moves."""
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    objective = Objective(name="loss", direction="minimize")
    run = Run(id="a", kind="experiment", created=0, settings=Settings(), work=TRAINER, objective=objective)
    folder = RunFolder(Counting("store"), run.id)
    return Recorder(folder, run, Task(index=0, name="0", gate=gate)), folder, clock


def test_a_bucket_gets_a_write_every_few_seconds_however_many_the_reports(monkeypatch):
    recorder, folder, clock = start(monkeypatch)
    for step in range(1, 6001):
        clock[0] = step / 100
        recorder.log.write(b"a line\n")
        recorder.add_report(Report(step, 0, {"loss": 1 / step}))
        recorder.tick()
    assert 60 / 10 <= len(folder.store.written) <= 60 / 2.5
    assert folder.interim("0", 1).metrics["loss"].step > 5000
    assert recorder.commit(SUCCEEDED, 0).steps == 6000


def test_a_trial_that_no_driver_answers_pauses(monkeypatch):
    recorder, folder, clock = start(monkeypatch, Gate(step=2))
    recorder.add_report(Report(2, 0, {"loss": 1}, waits=True))
    recorder.tick()
    assert (folder.interim("0", 1).asking, recorder.verdict) == (2, None)
    clock[0] += module.ANSWER_PATIENCE + 1
    recorder.tick()
    assert (recorder.verdict, recorder.reply.go_on) == (PAUSED, False)
