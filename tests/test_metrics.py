"""Metric lines."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuneline.metrics import Metrics
from tuneline.printed import LogScanner
from tuneline.records import Collector, Rank


def read(*pieces, **collector):
    scanner, metrics = LogScanner(Collector(**collector), None), Metrics(None)
    for found in [*(each for piece in pieces for each in scanner.feed(piece)), *scanner.finish()]:
        metrics.add_printed(found, None)
    return metrics.series


def latest(log, **collector):
    return {name: series.latest for name, series in read(log, **collector).items()}


@pytest.mark.parametrize("katib", [False, True])
@pytest.mark.parametrize(
    "log",
    [
        b"loss=0.25",
        b"epoch 3: loss = 2.5e-1, done\r\n",
        b"\xff\xfe\x80 loss=0.25\n",
        b"\x1b[32mloss\x1b[0m=\x1b[1m0.25\x1b[0m\n",
        b"\x1b[1m1/9\x1b[0m \xe2\x94\x81 - loss: 9.0\b\b\b\r9/9 - loss: 8.0[tuneline] loss=0.25\n",
        "\ufeffloss=0.25 é\n".encode(),
    ],
)
def test_logs_as_programs_write_them(log, katib):
    assert latest(log, katib=katib) == {"loss": 0.25}


def test_the_two_dialects():
    log = b"val/loss=1 --lr=2 v=1.2.3 t=5s acc=nan\n"
    assert latest(log) == {"val/loss": 1, "acc": None}
    assert latest(log, katib=True, names=["loss", "acc"]) == {"loss": 1, "acc": None}


@pytest.mark.parametrize("collector", [{}, {"katib": True}, {"filters": [r"(\w+)=(\S+)"], "names": ["loss"]}])
def test_one_line_of_100_mb(collector):
    pieces = [b"x" * (1 << 16)] * 1600
    assert read(*pieces, b" loss=1 ", *pieces[:3], **collector)["loss"].latest == 1


def test_long_curves_and_many_names_are_bounded():
    series = read(b"".join(b"loss=%d m%d=1\n" % (step, step) for step in range(20_000)))
    assert len(series) == 100
    assert (series["loss"].count, series["loss"].min, series["loss"].max) == (20_000, 0, 19_999)
    assert series["loss"].curve[:3] == [(1, 0), (2, 1), (3, 2)] and 300 < len(series["loss"].curve) < 700


@given(st.floats(allow_nan=False, allow_infinity=False), st.binary(max_size=30), st.booleans())
def test_any_number_is_read_back_after_any_noise(number, noise, katib):
    assert latest(noise + f"\n[tuneline] loss={number!r}\n".encode(), katib=katib)["loss"] == number


LOG_PIECES = st.sampled_from(
    [
        b"a",
        b"=",
        b"1",
        b".",
        b"e",
        b"-",
        b" ",
        b"\n",
        b"\r",
        b"nan",
        b"\x1b[0m",
        b"\xc3",
        b"\xa9",
        b'{"a":',
        b"}",
    ]
)


@given(st.lists(LOG_PIECES, max_size=40), st.sampled_from([{}, {"katib": True}, {"json_lines": True}]))
def test_how_a_log_is_cut_does_not_matter(pieces, collector):
    assert read(*pieces, **collector) == read(b"".join(pieces), **collector)


def beside_best(metrics):
    size, accuracy = metrics.series["size"], metrics.series["acc"]
    return size.value_beside(accuracy, "max"), size.is_out_of_step(accuracy, "max")


@pytest.mark.parametrize("order", [("acc", "size"), ("size", "acc")])
def test_another_metric_is_read_at_the_objectives_best_step_however_long_the_curve(order):
    metrics = Metrics("acc", others=["size"])
    for step in range(1, 3000):
        for name in order:
            metrics.add(name, step if name == "size" else -abs(step - 801), Rank.REPORTED, len(name), step)
    assert beside_best(metrics) == (801, False)


@pytest.mark.parametrize(
    ("log", "found"),
    [
        ("size=0|acc=.5 size=1|acc=.9 size=2|acc=.7 size=3|acc=.6", (2, False)),
        ("size=1|size=2 acc=.9|size=3|size=4 acc=.6", (2, False)),
        ("acc=.5|size=1|acc=.9|size=2|acc=.7|size=3", (2, False)),
        ("acc=.1|acc=.5 size=1|acc=.9|acc=.7 size=3", (3, True)),
        ("size=7|acc=.9|acc=.7", (7, False)),
    ],
)
@pytest.mark.parametrize("katib", [False, True])
def test_printed_metrics_are_paired_by_their_line_or_else_in_order(log, found, katib):
    metrics, scanner = Metrics("acc", others=["size"]), LogScanner(Collector(katib=katib), "acc", ["size"])
    for each in [*scanner.feed(log.replace("|", "\n").encode()), *scanner.finish()]:
        metrics.add_printed(each, 0)
    assert beside_best(metrics) == found
    metrics.add_returned("acc", 0.9, 0)
    assert beside_best(metrics)[0] == found[0]


def test_a_training_that_starts_anew_forgets_the_best_of_the_one_before():
    first = Metrics("acc")
    for step, value in enumerate([0.5, 0.99], 1):
        first.add("acc", value, Rank.REPORTED, 0, step)
    again = Metrics("acc", first.series)
    again.add("acc", 0.1, Rank.REPORTED, 0, 1)
    assert [again.objective.value(each) for each in ("max", "mean")] == [0.1, 0.1]
