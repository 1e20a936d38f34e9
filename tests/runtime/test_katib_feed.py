"""What Katib's collector gets to read of a stored trainer."""

import json
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import pytest
from made import TRAINER

from tuneline.metrics import Metrics
from tuneline.records import Objective, Rank, Run
from tuneline.runtime.katib_feed import KatibFeed, Sidecar
from tuneline.settings import Settings

JSON = Sidecar("metrics", "JSON", stops_early=False)


def feed_of(sidecar=JSON, katibs=None, score="min"):
    objective = Objective(name="loss", direction="minimize")
    fields = {"settings": Settings(), "work": TRAINER, "objective": objective, "strategies": {"loss": score}}
    return KatibFeed(Run(id="fed", kind="experiment", created=0, **fields), sidecar, katibs)


def reported(values, returned=None, names=("loss",)):
    metrics = Metrics("loss")
    for value in values:
        for name in names:
            metrics.add(name, value, Rank.REPORTED, 1e9)
    if returned is not None:
        metrics.add_returned("loss", returned, 1e9)
    return metrics.series


def lines():
    return Path("metrics").read_text().splitlines()


@pytest.mark.parametrize(
    ("katibs", "score", "returned", "sent"),
    [
        (None, "min", None, [3, 1, 2]),
        (None, "min", 0.5, [3, 1, 2, 0.5]),
        (None, "min", 2, [2]),  # Katib would take the 1.
        ("latest", "min", 2, [3, 1, 2]),
        ("latest", "min", None, [3, 1, 2, 1]),
        ("latest", "latest", None, [3, 1, 2]),
        ("latest", "mean", None, [3, 1, 2]),
    ],
)
def test_katib_takes_the_score_and_has_the_curve_where_it_can(katibs, score, returned, sent):
    feed_of(katibs=katibs, score=score).finish(reported([3, 1, 2], returned))
    assert [float(json.loads(line)["loss"]) for line in lines()] == sent


def test_quick_reports_each_get_a_second_and_thinning_keeps_the_best():
    values = [0.0 if n == 1001 else 5000.0 - n for n in range(2000)]
    feed_of().finish(reported(values))
    rows = [json.loads(line) for line in lines()]
    times = [datetime.fromisoformat(row["timestamp"]).timestamp() for row in rows]
    assert times[0] == 1e9 and all(later - earlier >= 1 for earlier, later in pairwise(times))
    assert min(float(row["loss"]) for row in rows) == 0


def test_a_diverged_trial_sends_nothing():
    feed_of().finish(reported([1, float("nan")]))
    assert lines() == []


def test_the_forms_collector_gets_only_what_it_asks_for_as_text():
    arguments = ["collector", "-m", "loss;acc", "-o-type", "minimize", "-path", "metrics", "-format", "TEXT"]
    feed = feed_of(Sidecar.of([*arguments, "-stop-rule", "loss;1;greater;4"]))
    feed.update(reported([0.5], names=["loss", "val/loss"]))
    feed.explain("ValueError: loss=nan")
    assert lines() == ["2001-09-09T01:46:40.000000Z loss=0.5", "ValueError: loss: nan"]
