"""Katib's own UI, in Chromium. TUNELINE_TEST_KATIB_UI is its address, without sign-in.

With TUNELINE_TEST_SCREENSHOTS, a folder, the manual's picture is saved there.
"""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import REPO, cli_json
from katib_bench import LIMIT
from playwright.sync_api import expect, sync_playwright

import tuneline
from tuneline.cluster.apiserver import Cluster
from tuneline.cluster.resources import CONFIG_MAPS
from tuneline.kubeflow.steps.searches import experiment_result
from tuneline.tuning.engines.katib.objects import EXPERIMENTS, experiment_end

pytestmark = [pytest.mark.live, pytest.mark.katib, pytest.mark.timeout(3600)]

PATIENCE = LIMIT * 1000 / 2
VALUES = """
name: descends
parameters:
  units: {min: 8, max: 64, step: 8}
  layers: [wide, deep]
"""


@pytest.fixture
def site(monkeypatch, real_katib):
    address = os.environ.get("TUNELINE_TEST_KATIB_UI") or pytest.skip("no Katib UI is named")
    monkeypatch.setenv("TUNELINE_DASHBOARD", f"{address}/katib/")
    return address


@pytest.fixture
def page(site):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("no chromium")
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.set_default_timeout(PATIENCE)
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())  # It asks for fonts.
        yield page


@pytest.fixture
def install(real_katib):
    """Prints a template as the team's account, applies it as an admin, and gives its ConfigMap's name."""
    admin, names = Cluster(real_katib.admin.settings.model_copy(update={"namespace": "kubeflow"})), []
    admin.connection = real_katib.admin.connection  # The test's KUBECONFIG has only the bench's accounts.

    def install(*flags):
        admin.create(config_map := cli_json("templates install", "--print", *flags))
        names.append(config_map["metadata"]["name"])
        return names[-1]

    yield install
    real_katib.empty()
    real_katib.soon(lambda: not real_katib.admin.list(EXPERIMENTS))  # The webhook reads their template first.
    for name in names:
        admin.delete(CONFIG_MAPS, name)


class Form:
    """The page New Experiment."""

    def __init__(self, page, site, namespace, name, trials):
        self.page = page
        page.goto(f"{site}/katib/")
        self._pick(page.locator("lib-namespace-select mat-select"), namespace)
        page.get_by_text("New Experiment").click()
        self.fill(name=name)
        self.step("Trial Thresholds")
        self.fill(parallelTrialCount=trials, maxTrialCount=trials, maxFailedTrialCount=1)

    def step(self, title):
        self.page.locator("mat-step-header", has_text=title).click()

    def fill(self, **values):
        for name, value in values.items():
            self._field(name).fill(str(value))

    def choose(self, name, option):
        self._pick(self._field(name), option)

    def add_parameter(self, name, kind, values=(), **bounds):
        self.page.get_by_text("Add parameter").click()
        dialog = self.page.locator("mat-dialog-container")
        dialog.locator("[formcontrolname=name]").fill(name)
        self.choose("parameterType", kind)
        self.fill(**bounds)
        for index, value in enumerate(values):
            if dialog.locator("app-shared-list-input input").count() <= index:
                dialog.locator("app-shared-list-input button", has_text=re.compile("add", re.I)).click()
            dialog.locator("app-shared-list-input input").nth(index).fill(value)
        dialog.get_by_text("SAVE").click()
        dialog.wait_for(state="detached")

    def create(self, config_map, references):
        self.step("Trial Template")
        self.choose("cmName", config_map)
        for name, reference in references.items():
            row = self.page.locator("app-trial-parameter").nth(list(references).index(name))
            expect(row.get_by_label("Name")).to_have_value(name, timeout=PATIENCE)
            row.get_by_label("Reference").fill(reference)
        with self.page.expect_response(re.compile("create_experiment")) as sent:
            self.page.locator("lib-submit-bar button", has_text="CREATE").click()
        assert sent.value.ok, sent.value.text()

    def _field(self, name):
        return self.page.locator(f"[formcontrolname={name}]:visible").last

    def _pick(self, select, option):
        select.click()
        self.page.get_by_role("option", name=option, exact=True).click()
        self.page.get_by_role("option").first.wait_for(state="detached")


def curves(page, result):
    """How many points each line has, on the best trial's page. The printed link leads there."""
    page.goto(result.status.url)
    page.get_by_role("tab", name="TRIALS").click()
    page.get_by_role("link", name=result.best_trial).click()
    page.wait_for_url(re.compile("/trial/"))
    lines = page.locator("app-trial-details svg g[clip-path] > path")
    lines.first.wait_for(state="attached")
    return [len(re.findall("[ML]", line.get_attribute("d"))) for line in lines.all()]


def test_a_colleague_tunes_ones_own_function_in_the_form(real_katib, site, page, install):
    bench = real_katib
    shutil.copy(REPO / "tests" / "support" / "project" / "trainers.py", ".")
    Path("search.yaml").write_text(VALUES)
    config_map = install("--trainer", "trainers:descends", "--values", "search.yaml")
    Path("trainers.py").unlink()

    form = Form(page, site, bench.namespace, "descends", trials=2)
    form.step("Objective")
    form.choose("type", "Minimize")
    form.fill(metricName="loss", goal="")
    page.locator("app-form-objective app-shared-list-input input").fill("accuracy")
    form.step("Hyper Parameters")
    for _ in range(3):
        page.locator("app-shared-parameter button", has_text="delete").first.click()
    form.add_parameter("width", "Integer", min=8, max=64, step=8)  # A name of the colleague's own.
    form.add_parameter("layers", "Categorical", ["tall"])  # And a value.
    form.create(config_map, {"units": "width", "layers": "layers"})
    bench.soon(lambda: experiment_end(bench.get("descends")))  # No client has run so far.

    params = cli_json("wait", "descends")["params"]
    assert (sorted(params), type(params["units"]), params["layers"]) == (["layers", "units"], int, "tall")
    result = tuneline.attach("descends").wait(LIMIT)
    assert json.loads((result.download() / "seen.json").read_text()) == [0.1, params["units"], "tall"]
    assert result.objective.value == pytest.approx(1 / params["units"] + 1 / 30)
    metrics, report = (
        SimpleNamespace(uri=name, path=name, metadata={}) for name in ("metrics", "report.html")
    )
    assert experiment_result(None, "descends", metrics, report, "")[0] == json.dumps(params)

    assert curves(page, result) == [30, 30]
    if folder := os.environ.get("TUNELINE_TEST_SCREENSHOTS"):
        page.wait_for_timeout(3000)  # The lines are drawn from left to right.
        page.screenshot(path=f"{folder}/katib-trial.png")


def test_a_forgotten_objective_fails_with_the_fix(real_katib, site, page, install):
    values = "parameters={lr: [0.01], num-layers: [1], optimizer: [sgd]}"
    config_map = install("--trainer", "echo loss=1 {*}", "--set", values)
    form = Form(page, site, real_katib.namespace, "forgotten", trials=1)
    form.create(config_map, {name: name for name in ("lr", "num-layers", "optimizer")})
    error = real_katib.failure(tuneline.attach("forgotten"))
    assert "is to minimize loss, and the Experiment asks to maximize Validation-accuracy" in str(error)


def test_the_shipped_template_runs_with_the_forms_own_search(real_katib, site, page, install):
    config_map = install()
    form = Form(page, site, real_katib.namespace, "digits", trials=1)
    form.create(config_map, {name: name for name in ("lr", "num-layers", "optimizer")})
    result = tuneline.attach("digits").wait(4 * LIMIT)
    assert (type(result.params["num-layers"]), result.objective.name) == (int, "Validation-accuracy")
    assert result.trials[0].metrics["Train-accuracy"] > 0
