"""The Katib engine on a real API server with real pods. A double stands in for Katib's controller."""

import pytest
from helpers import eventually
from katib_bench import SHELL_IMAGE, experiment, open_bench, side_by_side
from katib_double import EXPERIMENTS, NO_NODE, SUGGESTIONS, TRIALS, KatibDouble, definition
from katib_scenarios import SCENARIOS

import tuneline
from tuneline import State
from tuneline.cluster.resources import Resource, name_of

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(1200)]
KINDS = (EXPERIMENTS, SUGGESTIONS, TRIALS)


def suggestion_service_without_a_node(bench):
    manifest = experiment("no-service", "echo loss=1")
    manifest["metadata"]["annotations"] = {NO_NODE: "true"}
    handle = bench.controller.submit(manifest)
    status = bench.until(handle, lambda status: status.reason == "Unschedulable")
    assert status.state is State.PENDING and "The suggestion service is not running" in status.message
    assert handle.cancel().state is State.CANCELLED


def test_every_scenario_with_the_double(tmp_path, subtests):
    """One test, so that a single process of a parallel run defines Katib's kinds and removes them."""
    with open_bench(tmp_path, live=False) as bench:
        admin = bench.admin
        if admin.serves(EXPERIMENTS):
            pytest.skip("this cluster has Katib's own resources: run make test-live")
        with pytest.raises(tuneline.SetupError, match=r"no Katib.*kubectl apply -k"):
            bench.controller.submit(experiment("too-soon", "echo loss=1"))

        definitions = [admin.create(definition(kind)) for kind in KINDS]
        double = KatibDouble(admin, SHELL_IMAGE)
        try:
            eventually(lambda: all(map(admin.serves, KINDS)))
            double.start()
            outcomes = side_by_side([*SCENARIOS, suggestion_service_without_a_node], bench, at_once=12)
        finally:
            double.stop()
            for each in definitions:
                admin.delete(Resource.of(each), name_of(each))
    for scenario, outcome in outcomes.items():
        with subtests.test(scenario.__name__):
            outcome.result()
