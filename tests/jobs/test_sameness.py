"""The same id attaches to the same work, from any process, and refuses any other, naming what differs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from disk_events import disk_events
from helpers import REPO, cli

import tuneline
from tuneline.jobs.digests import Digests
from tuneline.jobs.parcel import Parcel
from tuneline.outcomes import SUCCEEDED
from tuneline.records import Run, Task
from tuneline.runtime.recorder import Recorder

SCRIPT = """
import enum, logging, random, sys, time
from dataclasses import dataclass, field
import numpy as np, pydantic, tuneline
import config

class Kind(enum.Enum):
    WIDE = 1

class Checked(pydantic.BaseModel):
    depth: int = 2

@dataclass
class Config:
    model: str = "a long name that fills what is shown"
    lr: float = 0.1
    tags: set = field(default_factory=lambda: {"one", "two", "three", "four"})

class Plain:
    rate = 1

SCALE, rng, log = 1, np.random.default_rng(), logging.getLogger("train")

def scaled(x):
    return x * SCALE * config.EPOCHS * Plain.rate

def make(offset):
    @tuneline.run(id="nightly")
    def train(settings, table, data, others):
        log.info("%s", (rng.random(), random.random(), time.time(), settings.model in {"a", "b", "c"}))
        return scaled(settings.lr) + offset
    return train

def submit(lr=0.1, cell=0, offset=0, **options):
    table = np.zeros(5000)
    table[2500] = cell
    others = [Kind.WIDE, Checked(), Plain(), frozenset("abcdef")]
    try:
        return make(offset).options(**options)(Config(lr=lr), table, tuneline.Data("../data.txt"), others)
    except tuneline.InputError as error:
        return str(error).partition("What differs: ")[2].partition(". Choose")[0]

print(submit())
if "again" in sys.argv:
    for change in ({"lr": 0.5}, {"cell": 1}, {"offset": 1}, {"retries": 2}):
        print(submit(**change))
    for owner, name in ((sys.modules[__name__], "SCALE"), (config, "EPOCHS"), (Plain, "rate")):
        setattr(owner, name, 2)
        print(submit())
        setattr(owner, name, 1)
    open("../data.txt", "w").write("other")
    print(submit())
"""


def test_a_repeat_from_another_process_attaches_and_each_change_is_named():
    for name, text in {"run.py": SCRIPT, "config.py": "EPOCHS = 1", "../data.txt": "first"}.items():
        Path(name).write_text(text)

    def run(seed, *args):
        env = os.environ | {"PYTHONHASHSEED": seed}
        done = subprocess.run([sys.executable, "run.py", *args], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    assert run("1") == ["0.1"]
    assert run("2", "again") == [
        "0.1",
        "argument settings.lr",
        "argument table",
        "closure offset",
        "retries (was 0, now 2)",
        "global SCALE",
        "global config.EPOCHS",
        "argument others, the function",
        "argument data",
    ]


def test_values_that_only_look_alike_have_different_digests():
    looped = []
    looped.append(looped)
    arrays = [np.zeros(4), np.zeros((2, 2)), np.zeros(4, "int64"), np.array([None] * 4)]
    values = [1, 1.0, True, "1", b"1", [1], (1,), {1}, {1: 1}, [[1], 1], [1, [1]], looped, 10**5000, *arrays]
    values += [[0.5] * 200, [0.5] * 199 + [0.25], ["0.5"] * 200]
    values += [lambda x: x + 1, lambda x: x + 2, lambda x: x - 1, lambda x=1: x + 1, Path("a"), Path("b")]
    assert len({Digests(str)(value) for value in values}) == len(values)


def test_a_search_is_refused_for_another_fixed_value_or_kind():
    def search(weights):
        space, options = {"x": tuneline.Int(1, 2)}, {"minimize": "loss", "algorithm": "grid", "id": "search"}
        return tuneline.tune(lambda x, weights: x * weights[-1], space, fixed={"weights": weights}, **options)

    assert search([1] * 500).objective.value == search([1] * 500).objective.value == 1
    with pytest.raises(tuneline.InputError, match=r"What differs: fixed weights\."):
        search([1] * 499 + [2])
    with pytest.raises(tuneline.InputError, match=r"kind \(was 'experiment', now 'batch'\)"):
        tuneline.map("true", id="search")


@pytest.mark.parametrize("then", ["repeat", "delete", "no claim"])
def test_a_submission_that_was_killed_half_way_lends_its_inputs_to_no_other(then, monkeypatch):
    def die(self, folder, send=Parcel.send):
        send(self, folder)
        raise SystemExit

    power = tuneline.run(pow, id="half")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Parcel, "send", die)
        power(2, 5)
    if then == "no claim":  # As the first release left it.
        Path(".tuneline/runs/half/claim.json").unlink()
    with pytest.raises(tuneline.InputError, match="cut short" if then == "no claim" else "argument exp"):
        power(2, 6)
    if then == "repeat":
        assert power(2, 5) == 32
    else:
        cli("delete", "half")
        assert power(2, 6) == 64


def test_a_repeat_of_a_run_of_format_1_attaches_and_says_how_little_was_compared(caplog, monkeypatch):
    for name in filter(lambda name: name.startswith(("KERAS_", "JAX_", "XLA_")), list(os.environ)):
        monkeypatch.delenv(name)
    shutil.copytree(REPO / "tests/released/store_format_1/runs/job", ".tuneline/runs/job")
    record = Path(".tuneline/runs/job/run.json")
    record.write_text(record.read_text().replace("3.11", "{}.{}".format(*sys.version_info)))
    assert tuneline.run(pow, id="job")(2, 5) == 32
    assert "no digest of its values" in caplog.text
    with pytest.raises(tuneline.InputError, match="What differs: inputs"):
        tuneline.run(pow, id="job")(2, 6)


def test_a_submission_and_a_result_are_on_the_disk_before_they_count(workspace):
    with disk_events() as events:
        job = tuneline.run(pow, id="synced").run_async(2, 5)
    job.wait()
    run = workspace / ".tuneline/runs/synced"
    parts = {run / name for name in ("claim.json", "function.pkl", "inputs.pkl", "inputs.json", "run.json")}
    assert parts | {run, run.parent} <= events.before_name(run / "run.json")
    assert run in events.after_name(run / "run.json")

    recorder = Recorder(job.folder, job.folder.run_as(Run), Task(index=1, name="1"))
    recorder.log.write(b"a line\n")
    job.folder.store.put(f"{recorder.prefix}/outputs/model", b"weights")
    with disk_events() as events:
        recorder.commit(SUCCEEDED, 0)
    attempt = run / "tasks/1/1"
    assert {attempt, *attempt.rglob("*")} <= events.before_name(attempt / "result.json")
    assert attempt in events.after_name(attempt / "result.json")


def test_a_repeat_from_other_surroundings_is_taken_up_with_a_warning(monkeypatch, caplog):
    monkeypatch.setenv("SCALE", "1")
    assert tuneline.run(pow, id="again")(2, 5) == tuneline.run(pow, id="again")(2, 5)
    assert "taken up" not in caplog.text
    monkeypatch.setenv("SCALE", "2")
    monkeypatch.setattr(sys, "argv", ["train.py", "--seed", "5"])
    assert tuneline.run(pow, id="again")(2, 5) == 32
    assert "though the script's arguments have changed, SCALE has changed" in caplog.text
