"""Promotions and schedules, killed at random moments."""

import os
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from helpers import eventually
from small_pipelines import visitor

from tuneline import kubeflow
from tuneline.kubeflow.schedules.ticks import MARK_VARIABLE, ScheduleFolder, Tick, TickResult
from tuneline.models import ModelRegistry
from tuneline.store import Store

pytestmark = [pytest.mark.faults, pytest.mark.timeout(3600)]

PROMOTER = """
import itertools, pathlib, random, sys
from tuneline.models import ModelRegistry
registry, draw, file = ModelRegistry(), random.Random(sys.argv[1]), pathlib.Path(sys.argv[1])
for _ in itertools.count():
    file.write_text(repr(score := draw.random()))
    version = registry.add("m", file, metrics={"score": score})
    registry.promote("m", version.number, metric="score")
    print(version.number, flush=True)
"""


def test_promotions(chaos, spawn):
    registry, acknowledged = ModelRegistry(), set()
    for number in range(chaos.share(0.075)):
        pair = [spawn("-c", PROMOTER, f"model-{number}-{side}", stdout=subprocess.PIPE) for side in "ab"]
        acknowledged |= {int(promoter.stdout.readline()) for promoter in pair}
        for promoter in pair:
            time.sleep(chaos.uniform(0, 0.05))
            promoter.kill()
            chaos.count("promotion: kill one of two promoters")
            acknowledged |= set(map(int, promoter.stdout.read().split()))

        versions = {version.number: version.metrics["score"] for version in registry.versions("m")}
        judged = [decision.candidate for decision in registry.decisions("m")]
        assert acknowledged <= set(judged) <= set(versions) and len(set(judged)) == len(judged)
        assert registry.version("m").number == max(judged, key=versions.get)
    for number, score in versions.items():
        assert [file.read_text() for file in registry.path("m", number).iterdir()] == [repr(score)]


def processes_of_tick(tick):
    found = psutil.process_iter(["environ"]) if tick else []
    return [each for each in found if (each.info["environ"] or {}).get(MARK_VARIABLE) == tick.mark]


def test_schedules(chaos, spawn):
    kubeflow.create_schedule("often", visitor, {"folder": os.getcwd()}, every="1s")
    folder, store = ScheduleFolder(Store(".tuneline"), "often"), Store(".tuneline")
    serve = ["-m", "tuneline", "schedule", "serve"]
    servers, seen = [spawn(*serve), spawn(*serve)], {}

    def records(name, kind):
        keys = [key for key in store.list("schedules") if key.endswith(f"/{name}.json")]
        return {key.split("/")[-2]: kind.read(store, key) for key in keys}

    left = chaos.share(0.1)
    while left:
        eventually(lambda: processes_of_tick(folder.last_tick()))
        time.sleep(chaos.uniform(0, 3))
        seen |= records("result", TickResult)
        running = processes_of_tick(folder.last_tick())
        if running and chaos.random() < 0.5:
            try:
                chaos.choice(running).kill()
            except psutil.NoSuchProcess:
                continue
            chaos.count("schedule: kill a run's process")
        else:
            servers.pop(chaos.randrange(2)).kill()
            servers.append(spawn(*serve))
            chaos.count("schedule: kill one of two servers")
        left -= 1

    last = max(records("tick", Tick), default="")
    eventually(
        lambda: any(n > last and r.state == "SUCCEEDED" for n, r in records("result", TickResult).items())
    )
    kubeflow.pause_schedule("often")
    time.sleep(2)  # A claim that was under way may still land.
    eventually(lambda: records("tick", Tick).keys() == records("result", TickResult).keys())

    ticks, results = records("tick", Tick), records("result", TickResult)
    assert all(results[number] == result for number, result in seen.items() if number >= min(results))
    done = [ticks[number].due for number, result in results.items() if result.state == "SUCCEEDED"]
    assert len(set(done)) == len(done) <= Path("visits").read_text().count("end")
    eventually(lambda: not any(processes_of_tick(tick) for tick in ticks.values()))
