"""The Katib engine against real Katib, with its webhooks, collector, database and algorithms.

TUNELINE_TEST_KATIB_SDK_PYTHON names the interpreter of an environment with tuneline's extra `katib-sdk`.
"""

import json
import os
import subprocess

import pytest
from helpers import REPO
from katib_bench import LIMIT, SHELL_IMAGE, experiment, open_bench, side_by_side
from katib_scenarios import SCENARIOS

from tuneline import State

pytestmark = [pytest.mark.live, pytest.mark.timeout(3600)]


def digits(bench):
    """As it is rendered, which is how the Katib UI would send it."""
    rendered = bench.controller.render("digits-random", image=bench.settings["image"])
    result = bench.from_the_ui(rendered.manifest).wait(4 * LIMIT)
    assert result.status.counts[State.SUCCEEDED] == rendered.max_trials
    assert result.objective.value > 0.9
    assert type(result.params["units"]) is int
    return result


def katibs_own_sdk(bench):
    python = os.environ.get("TUNELINE_TEST_KATIB_SDK_PYTHON") or pytest.skip("no environment has the SDK")
    command = [python, REPO / "tests" / "live" / "katib_sdk_user.py", SHELL_IMAGE]
    env = os.environ | bench.sandbox.env | {"TUNELINE_ENGINE": "katib"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=LIMIT)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen == {"ours": {"x": 2}, "theirs": {"x": "2"}, "succeeded": True, "same_trial": True}
    return seen


def template_in_a_config_map(bench):
    manifest = experiment("config-map", "sleep 8; echo loss=0.$X", ["5"])
    template = manifest["spec"]["trialTemplate"]
    data = {"job": json.dumps(template.pop("trialSpec"))}
    bench.admin.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trial"}, "data": data})
    template["configMap"] = {
        "configMapName": "trial",
        "configMapNamespace": bench.namespace,
        "templatePath": "job",
    }
    for key, kind in (("successCondition", "Complete"), ("failureCondition", "Failed")):
        template[key] = f'status.conditions.#(type=="{kind}")#|#(status=="True")#'
    result = bench.controller.submit(manifest).wait(LIMIT)
    assert (result.params, result.objective.value) == ({"x": 5}, 0.5)
    return result


def wrong_primary_container(bench):
    manifest = experiment("primary", "echo loss=1", ["1"])
    manifest["spec"]["trialTemplate"]["primaryContainerName"] = "other"
    handle = bench.from_the_ui(manifest)
    error = bench.failure(handle)
    handle.delete()
    assert "no container named 'other'. Correct primaryContainerName." in str(error)
    return error


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    items = [item for item in request.session.items if item.module is request.module]
    with open_bench(tmp_path_factory.mktemp("katib"), live=True) as bench:
        return side_by_side([item.callspec.params["scenario"] for item in items], bench, at_once=4)


@pytest.mark.parametrize(
    "scenario",
    [*SCENARIOS, template_in_a_config_map, wrong_primary_container, katibs_own_sdk, digits],
)
def test_with_real_katib(outcomes, scenario):
    print(outcomes[scenario].result())
