"""A year of weekly retrains, on a clock whose week is a second. Every process is real.

TUNELINE_TEST_FAULTS shortens it to that many weeks. Eight of them hold each kind of event once.
"""

import json
import os
import random
import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import REPO, TUNELINE, eventually
from webhook_server import Webhook

from tuneline import kubeflow
from tuneline.cleanup import Cleanup
from tuneline.holds import HOLDS, Intent
from tuneline.kubeflow.schedules.ticks import MARK_VARIABLE, ScheduleFolder
from tuneline.models import ModelRegistry, current_path
from tuneline.store import Store

pytestmark = [pytest.mark.faults, pytest.mark.timeout(3600)]

WEEKS = min(int(os.environ.get("TUNELINE_TEST_FAULTS", 52)), 52)
BALLAST = 300_000  # Bytes, in each week's data and in each model.
TRAINER = """
import os, shutil, line_model

def train(data, slope):
    shutil.copy(f"{data}/ballast", os.environ["TUNELINE_OUTPUT_DIR"])
    return line_model.train(data, slope)
"""


def write_data(train, test):
    Path("data").mkdir(exist_ok=True)
    Path("data/train.json").write_text(json.dumps([[1, train]]))
    Path("data/test.json").write_text(json.dumps([[1, test]]))
    Path("data/ballast").write_bytes(random.randbytes(BALLAST))


def let_a_week_pass():
    """What a killed process held expires by the real clock, so its hold is made a week older."""
    time.sleep(1)
    store = Store(".tuneline")
    for key in store.list(HOLDS):
        held = Intent.read(store, key)
        held.until -= 7 * 86400
        held.write(store, key)
        os.utime(Path(".tuneline", key), (held.until, held.until))


def kill_the_scheduler_in_mid_run():
    folder = ScheduleFolder(Store(".tuneline"), "weekly")
    before = folder.last_tick()
    with subprocess.Popen([*TUNELINE, "schedule", "serve"]) as server:
        eventually(lambda: folder.last_tick() != before and Store(".tuneline").list(HOLDS))
        server.kill()

    def kill_its_run():
        found = False
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(MARK_VARIABLE) == folder.last_tick().mark:
                    process.kill()
                    found = True
        return found

    eventually(lambda: not kill_its_run())


def test_each_event_is_told_the_model_always_opens_and_the_store_stops_growing(workspace, monkeypatch):
    shutil.copy(REPO / "tests/support/project/line_model.py", workspace)
    Path("heavy.py").write_text(TRAINER)
    from line_model import SEARCH

    values = {"name": "line", "data": "data", "trainer": "heavy:train", "evaluator": "line_model:evaluate"}
    values |= {"experiment": SEARCH, "metric": "error", "direction": "minimize"}
    write_data(2, 2)
    kubeflow.create_schedule("weekly", "retrain", values, every="1s")
    slope, other, expected, sizes = 3.5, 2.0, Counter(), []

    with Webhook() as webhook:
        monkeypatch.setenv("TUNELINE_NOTIFY", webhook.url)
        for week in range(WEEKS):
            let_a_week_pass()
            match week % 8:
                case 0 | 4:  # The world has changed, and a new model is better.
                    slope, other = other, slope
                    write_data(slope, slope)
                    expected["model.promoted"] += 1
                case 2:
                    Path("data").rename("moved")
                    expected["schedule.failed"] += 1
                case 3:  # The training data misleads.
                    shutil.rmtree("moved")
                    write_data(other, slope)
                    expected["model.rejected"] += 1
                case 5:
                    ModelRegistry().rollback("line")
                    slope, other = other, slope
                    expected["model.rolled_back"] += 1
            if week % 8 == 4:
                kill_the_scheduler_in_mid_run()
                expected["schedule.failed"] += 1

            assert kubeflow.serve_schedules(once=True) is (week % 8 != 2), kubeflow.schedule_logs("weekly")
            Cleanup(older_than=0, keep_versions=2).remove()

            assert json.loads((current_path("line") / "model.json").read_text())["slope"] == slope
            assert Counter(each["event"] for each in webhook.got(expected.total())) == expected
            sizes.append(sum(each.size for each in Store(".tuneline").entries("")))
        assert len(webhook.notices) == expected.total()

    let_a_week_pass()
    Cleanup(older_than=0, keep_versions=2).remove()
    assert Store(".tuneline").list("pipelines") == Store(".tuneline").list(HOLDS) == []

    # At most four versions, and for the last three the search, with its data and two trials' models.
    assert max(sizes) < (4 + 3 * 3 + 1) * BALLAST, sizes
    # From the third round on, only the history's few lines are added.
    assert all(
        later - earlier < BALLAST / 20 for earlier, later in zip(sizes[16:], sizes[24:], strict=False)
    ), sizes
