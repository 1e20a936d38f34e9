"""The report, opened in a real browser. TUNELINE_TEST_SCREENSHOTS names a folder for pictures of it."""

import csv
import math
import os
import random
import shutil
from pathlib import Path

import goals
import pytest
import stepping
from helpers import cli
from made import TRAINER
from playwright.sync_api import sync_playwright

import tuneline
from tuneline.layout import RunFolder
from tuneline.records import Attempt, Objective, Series, State, TaskStatus
from tuneline.settings import load_settings
from tuneline.store import Store
from tuneline.tuning.search_run import SearchRun
from tuneline.tuning.spec import SearchSpec

pytestmark = pytest.mark.slow

HOSTILE = "</script><img src=http://127.0.0.1:9/x onerror=alert(1)><a href='x'>a</a>"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


def show(browser, run_id, *others):
    """Open a run's report, and check that it is quiet: no console error, dialog or request."""
    path = Path(cli("report", run_id, *others).stdout.strip())
    page, noise = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.set_default_timeout(180_000)
    page.on("console", lambda message: message.type in ("error", "warning") and noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url != path.as_uri() and noise.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_function(
        "() => [...document.querySelectorAll('.chart')].every(c => c.querySelector('.trace'))"
    )
    if folder := os.environ.get("TUNELINE_TEST_SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{run_id}.png", full_page=True)
    assert noise == []
    return page


def charts(page):
    return page.eval_on_selector_all(".chart", "charts => charts.map(chart => chart.id)")


def test_one_trial(browser):
    tuneline.tune("echo loss={lr}", {"lr": tuneline.Float(0.1, 1)}, minimize="loss", max_trials=1, id="one")
    page = show(browser, "one")
    assert charts(page) == ["objective", "parallel", "timeline"]
    assert page.inner_text("#best i") == "float"


def test_a_halving_search_shows_its_rungs_pauses_and_savings(browser):
    space = {"level": tuneline.Choice([0.0, 1.0, 2.0, 3.0])}
    options = {"trial_steps": 8, "min_trial_steps": 2, "max_concurrent": 1, "algorithm": "grid"}
    tuneline.tune(stepping.train, space, minimize="loss", id="halving", **options)
    page = show(browser, "halving")
    assert (page.inner_text("#steps"), page.inner_text("#saved")) == ("14", "18 of 32")
    rows = [row.split("\t") for row in page.locator("#rungs tbody tr").all_inner_texts()]
    assert rows == [["2", "4", "4", "1"], ["8 (the end)", "1", "", ""]]
    assert page.locator("#curves .shapelayer path").count() == 1
    assert "resumed" in page.locator("#curves .legend").text_content()
    assert page.locator("#timeline .point").count() == 5


def test_searches_are_compared_by_the_steps_that_they_spent(browser):
    options = {"minimize": "loss", "max_concurrent": 1, "algorithm": "grid"}
    space = {"level": tuneline.Choice([2.0, 1.0]), "note": tuneline.Choice([HOSTILE])}
    command = ["sh", "-c", "for n in 3 2 1; do echo loss=$n''{level}; done", "{*}"]
    tuneline.tune(command, space, id="before", **options)
    space |= {"level": tuneline.Choice([0.5]), "limit": tuneline.Choice([None])}
    tuneline.tune(command, space, id="after", **options)

    page = show(browser, "before", "after")

    drawn = page.eval_on_selector("#progress", "chart => chart.data.map(t => [t.name, t.x, t.y])")
    assert drawn == [["before", [3, 6], [12, 11]], ["after", [3], [10.5]]]
    differing = page.locator("#winners .differs").all_inner_texts()
    assert differing == ["level\t1\t0.5", "limit\t\tNone", "loss\t11\t10.5"]
    assert HOSTILE in page.inner_text("#winners")
    tuneline.map(["echo", "size={n}"], {"n": [1]}, maximize="size", id="other").wait()
    assert "other maximizes size" in cli("report", "before", "other", code=2).stderr


def test_the_front_and_inactive_parameters(browser):
    space = {"size": tuneline.Int(1, 4), "wasteful": tuneline.Choice([False, True], when={"size": [2, 3]})}
    options = {"objectives": {"accuracy": "maximize", "seconds": "minimize"}, "algorithm": "grid"}
    tuneline.tune(goals.trades, space, constraints=["seconds < 3.5"], id="front", **options)
    page = show(browser, "front")
    drawn = page.eval_on_selector("#front", "chart => chart.data.map(t => [t.name, t.x, t.y])")
    assert {name: sorted(zip(x, y, strict=True)) for name, x, y in drawn} == {
        "not feasible": [(4, 0.75), (4, 1)],
        "beaten": [(3, 0.5)],
        "front": [(1, 0.25), (2, 0.5), (3, 0.75)],
    }
    rows = [row.split("\t")[1:] for row in page.locator("#on-front tbody tr").all_inner_texts()]
    assert rows == [["0.75", "3", "3", "false"], ["0.5", "2", "2", "false"], ["0.25", "1", "1", ""]]
    cli("report", "front", "--csv")
    marks = [
        (row["feasible"], row["front"]) for row in csv.DictReader(Path("front.csv").read_text().splitlines())
    ]
    assert sorted(marks) == [("false", "false")] * 2 + [("true", "false")] + [("true", "true")] * 3
    assert "inactive" in page.locator("#parallel .annotation").all_text_contents()


def test_a_thousand_trials(browser):
    settings, draw = load_settings(), random.Random(0)
    objective = Objective(name="loss", direction="minimize")
    spec = SearchSpec(space={}, objective=objective, algorithm="random")
    fields = {"kind": "experiment", "engine": "embedded", "work": TRAINER, "spec": spec}
    run = SearchRun(id="many", created=1e9, settings=settings, objective=objective, **fields)
    folder, status = RunFolder(Store.open(settings), "many"), run.first_status()
    status.state = State.SUCCEEDED
    for index in range(1000):
        params = {
            "lr": 10 ** draw.uniform(-4, -1),
            "units": draw.randint(16, 128),
            "act": draw.choice(["relu", "tanh"]),
        }
        level = abs(math.log10(params["lr"]) + 2) + draw.random() / 10
        state = State.EARLY_STOPPED if level > 1.5 else State.SUCCEEDED
        curve = [(step, level + 1 / step) for step in range(1, 4 if level > 1.5 else 10)]
        times = {"state": state, "started": 1e9 + index, "finished": 1e9 + index + 7}
        Attempt(metrics={"loss": Series(points=[(*point, None) for point in curve])}, **times).write(
            folder.store, folder.result_key(str(index), 1)
        )
        status.tasks.append(
            TaskStatus(
                index=index,
                name=str(index),
                params=params,
                attempts=1,
                metrics={"loss": curve[-1][1]},
                **times,
            )
        )
    status.choose_best()
    run.write(folder.store, folder.run_key)
    status.write(folder.store, folder.summary_key)

    page = show(browser, "many")
    assert charts(page) == ["objective", "importance", "parallel", "curves", "timeline"]
    assert page.evaluate("() => figures.importance.layout.yaxis.ticktext[0]").strip() == "lr"
    assert page.locator("#trials tbody tr").count() == 1000
    page.click("#trials th:nth-child(3)")
    assert page.inner_text("#trials tbody tr:first-child td") == str(status.best)


def test_all_trials_failed(browser):
    space = {"code": tuneline.Choice([1, 2]), "n": tuneline.Int(1, 2)}
    with pytest.raises(tuneline.ExperimentFailed):
        tuneline.tune(
            ["sh", "-c", "echo oops {n}; exit {code}"], space, minimize="loss", algorithm="grid", id="failed"
        )
    page = show(browser, "failed")
    assert page.locator("#failures summary b").all_inner_texts() == ["2 × ExitCode"] * 2  # noqa: RUF001


def test_names_that_hold_html_stay_text(browser):
    rows = [{"text": f"{HOSTILE}{n}", "n": n} for n in range(7)]
    script = 'echo "$0"; echo loss=9; echo loss={n}; test {n} != 6'
    tuneline.map(["sh", "-c", script, "{text}"], rows, minimize="loss", name=HOSTILE, id="hostile").wait()
    page = show(browser, "hostile")
    assert (
        HOSTILE in page.inner_text("h1")
        and HOSTILE in page.inner_text("#best")
        and HOSTILE in page.inner_text("pre")
    )
    assert page.locator("img, a").count() == 0
    assert "<img" not in tuneline.attach("hostile")._repr_html_()


def test_no_csv_cell_is_a_formula():
    values = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", " =1", "\t=1", "-0.5", 'a,"b"\nc']
    batch = tuneline.map(["sh", "-c", "echo loss=-1", "{v}"], {"v": values})
    batch.wait()
    with open(cli("report", batch.id, "--csv").stdout.strip(), newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["param.v"] for row in rows] == [*(f"'{value}" for value in values[:6]), *values[6:]]
    assert {row["metric.loss"] for row in rows} == {"-1.0"}
