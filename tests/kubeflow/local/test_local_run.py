"""Users' own pipelines from the command line: their values, their failures, and being stopped."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import TUNELINE, cli, cli_json, eventually

OWN = """
from typing import NamedTuple
from kfp import dsl

@dsl.component(base_image="some/image", packages_to_install=["nothing-that-exists"])
def echo(text: str, count: int, rate: float, flags: list) -> str:
    import json, os, sys
    print("key:", os.environ["AWS_SECRET_ACCESS_KEY"])
    sys.stdout.buffer.write(b"not UTF-8: \\xff\\n")
    if count < 0:
        raise ValueError("count must not be negative")
    return json.dumps([text, count, rate, flags])

@dsl.pipeline
def typed(text: str, count: int = 1, rate: float = 0.5, flags: list = ["a"]) -> str:
    return echo(text=text, count=count, rate=rate, flags=flags).output

@dsl.component(base_image="python")
def nap(item: str):
    import os, time
    open(f"{os.getpid()}.pid", "w").close()
    time.sleep(600)

@dsl.pipeline
def naps():
    with dsl.ParallelFor(["a", "b", "c", "d"]) as item:
        nap(item=item)
"""


@pytest.fixture(autouse=True)
def own():
    Path("own.py").write_text(OWN)


def test_values_arrive_typed_and_nothing_is_installed():
    settings = [
        "--set",
        "text=python3 'é' 007",
        "--set",
        "count=3.0",
        "--set",
        "rate=2",
        "--set",
        'flags=["x"]',
    ]
    done = cli("pipeline", "run", "own.py:typed", "--json", *settings, "--store", "a python3 store")
    assert json.loads(done.stdout)["outputs"]["Output"] == json.dumps(["python3 'é' 007", 3, 2.0, ["x"]])
    assert "packages_to_install are not installed" in done.stderr
    assert "[echo] not UTF-8" in done.stderr
    assert "KFP Executor" not in done.stderr


def test_text_that_looks_like_a_number_keeps_its_spelling():
    outputs = cli_json("pipeline run", "own.py:typed", "--set", "text=3.10")["outputs"]
    assert json.loads(outputs["Output"])[0] == "3.10"


def test_a_failure_names_the_step_and_its_cause():
    error = cli_json("pipeline run", "own.py:typed", "--set", "text=", "--set", "count=-1", code=1)["error"]
    kept = "".join(path.read_text() for path in Path(".tuneline").rglob("*.log"))
    assert "key: ***" in kept
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in kept + error["message"]
    assert "failed at the step echo" in error["message"]
    assert "ValueError: count must not be negative" in error["message"]


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_when_the_client_goes_its_steps_end_and_queued_ones_never_start(number, code):
    client = subprocess.Popen(
        [*TUNELINE, "pipeline", "run", "own.py:naps"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually(lambda: len(list(Path().glob("*.pid"))) == 2)
    started = psutil.Process(client.pid).children(recursive=True)
    os.kill(client.pid, number)
    assert client.wait() == code

    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    eventually(lambda: not any(map(alive, started)))
    assert len(list(Path().glob("*.pid"))) == 2
