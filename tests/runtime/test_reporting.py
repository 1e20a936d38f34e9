"""`report` means the same wherever a trainer runs."""

import contextlib
import functools
import os
import re
import shutil
import threading
import time
from pathlib import Path

import pytest
import stepping
from helpers import eventually, kill
from made import HALVING, LEVELS, doubts

import tuneline
from tuneline import Choice


def test_outside_a_task_it_only_prints(capsys, workspace):
    tuneline.report(step=3, loss=0.5)
    assert capsys.readouterr().out == "[tuneline] step=3.0 loss=0.5\n"
    assert list(workspace.iterdir()) == []


def in_a_thread(level):
    worker = threading.Thread(target=stepping.train, args=[level])
    worker.start()
    worker.join()


def first_host_reports(level):
    """The other host waits, as it would in a collective, until the first has trained to the end."""
    done = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "done")
    if os.environ["TUNELINE_HOST_INDEX"] == "0":
        stepping.train(level)
        done.touch()
    while not done.exists():
        time.sleep(0.05)


def swallowing(level):
    try:
        stepping.train(level)
    except BaseException:
        return -1.0


@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        (stepping.train, {"reuse_workers": True}),
        ("sh train.sh {level}", {}),
        ("python3 stepping.py {level}", {"hosts": 2}),
        (first_host_reports, {"hosts": 2}),
        (in_a_thread, {}),
        (swallowing, {}),
    ],
    ids=["reused worker", "through a shell", "two hosts", "one host of two", "in a thread", "exit swallowed"],
)
def test_a_trial_pauses_at_its_exact_step(trainer, options):
    shutil.copy(stepping.__file__, "stepping.py")
    Path("train.sh").write_text('python3 stepping.py "$1" | cat\n')
    result = tuneline.tune(trainer, LEVELS, **HALVING, **options)
    assert [(trial.steps, trial.attempts) for trial in result.trials] == [(8, 2), (2, 1), (2, 1), (2, 1)]
    assert [trial.metrics["loss"] for trial in result.trials] == [1 / 8, 1.5, 2.5, 3.5]
    assert result.trials[0].curves["loss"] == [(step, 1 / step) for step in range(1, 9)]
    last = max(map(int, re.findall(r"ran (\d+)", tuneline.attach(result.id).logs(1))))
    assert last == 2


def test_each_trial_of_a_pack_has_its_own_steps():
    def train(level):
        for step in (10, 20):
            tuneline.report(step=step, loss=level + step)

    result = tuneline.tune(train, LEVELS, minimize="loss", algorithm="grid", pack=4)
    assert [trial.curves["loss"] for trial in result.trials] == [
        [(10, n + 10), (20, n + 20)] for n in range(4)
    ]


def test_a_lost_attempt_keeps_what_it_had_reported(workspace):
    job = tuneline.run(stepping.until_told).run_async(str(workspace / "release"))
    eventually(lambda: job.status().tasks[0].metrics.get("loss") == 0.25)
    kill(job.id, "runner", "child")
    assert eventually(lambda: job.folder.attempt("0", 1)).metrics["loss"].curve == [(10, 0.5), (20, 0.25)]
    job.cancel()


def test_a_dict_is_reported_and_a_bare_number_refused(capsys):
    tuneline.report({"val/loss": 0.5}, values=2)
    assert capsys.readouterr().out == "[tuneline] val/loss=0.5 values=2.0\n"
    with pytest.raises(tuneline.InputError, match="without a name"):
        tuneline.report(0.5)


def careless(level, habit):
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    for step in range(int(saved.read_text()) + 1 if saved.exists() else 1, 9):
        saved.write_text(str(step))
        report = functools.partial(tuneline.report, step=step, loss=level + 1 / step)
        if habit == "thread":
            (thread := threading.Thread(target=report)).start()
            thread.join()
        else:
            with contextlib.suppress(BaseException):
                report()


@pytest.mark.parametrize(("habit", "steps"), [("thread", 2), ("bare except", 3)])
def test_a_trainer_that_does_not_let_the_exit_through_is_ended_all_the_same(habit, steps):
    result = tuneline.tune(careless, LEVELS, fixed={"habit": habit}, **HALVING)
    assert [trial.steps for trial in result.trials] == [8, steps, steps, steps]
    assert result.trials[0].curves["loss"] == [(step, 1 / step) for step in range(1, 9)]
    assert ["caught the SystemExit" in each for each in doubts(result)] == [True] * (habit != "thread")


def crashing_once(resumes):
    saved = Path(os.environ["TUNELINE_CHECKPOINT_DIR"], "step")
    again = saved.exists()
    for step in range(3 if again and resumes else 1, 5):
        if step == 3 and not again:
            raise OSError("once")
        saved.write_text(str(step))
        Path(os.environ["TUNELINE_OUTPUT_DIR"], f"{step}.txt").touch()
        tuneline.report(step=step, loss=0.5 if again else 0.1)


@pytest.mark.parametrize(("resumes", "losses"), [(True, [0.1, 0.1, 0.5, 0.5]), (False, [0.5] * 4)])
def test_a_failed_attempts_reports_count_only_if_the_retry_resumes(resumes, losses):
    result = tuneline.tune(
        crashing_once, {"resumes": Choice([resumes])}, minimize="loss", max_trials=1, retries=1
    )
    assert result.trials[0].curves["loss"] == list(enumerate(losses, 1))
    assert result.objective.value == min(losses)
    assert len(list(result.download().iterdir())) == 4


def test_in_a_katib_trial_each_report_starts_a_line_with_a_later_time(capsys, monkeypatch):
    monkeypatch.setenv("KATIB_TRIAL_NAME", "trial")
    monkeypatch.setattr("time.time_ns", lambda: 4_000_000_000_999_999_000)
    monkeypatch.setattr("tuneline.runtime.reporting._last_stamp", 0)
    print("50%|###", end="")
    tuneline.report(loss=2)
    tuneline.report(loss=1)
    assert [line for line in capsys.readouterr().out.splitlines()[1:] if line] == [
        "2096-10-02T07:06:40.999999Z [tuneline] loss=2.0",
        "2096-10-02T07:06:41.000000Z [tuneline] loss=1.0",
    ]
