"""Lint against Katib's own webhook, by server-side dry runs.

TUNELINE_TEST_OLD_EXPERIMENTS names a folder of v1alpha3 Experiments, such as the examples of Katib v0.9.0.
"""

import os
from pathlib import Path

import pytest
from cluster_fixtures import open_sandbox
from lint_cases import EXTRA, NORMALISED, REFUSED, VALID, WARNED, experiment
from made import exported

from tuneline import Choice, Float, InputError, Int
from tuneline.cluster.apiserver import ClusterError
from tuneline.cluster.resources import NAMESPACES
from tuneline.tuning.experiment.load import as_experiment, lint_source, render
from tuneline.tuning.experiment.migrate import migrate
from tuneline.tuning.experiment.protections import for_katib
from tuneline.tuning.experiment.sources import shipped
from tuneline.tuning.experiment.yaml_writer import dump

pytestmark = [pytest.mark.live, pytest.mark.xdist_group("lint")]  # They share a namespace.


@pytest.fixture(scope="module")
def admits(tmp_path_factory):
    labels = {"katib.kubeflow.org/metrics-collector-injection": "enabled"}
    sandbox = open_sandbox(tmp_path_factory.mktemp("lint"), labels)

    def admits(manifest):
        try:
            sandbox.admin.create(manifest, dry_run=True)
        except ClusterError as error:
            assert "katib.kubeflow.org" in str(error), "something other than Katib's webhooks refused it"
            return False
        return True

    yield admits
    sandbox.admin.delete(NAMESPACES, sandbox.namespace)


@pytest.mark.parametrize("name", [*VALID, *WARNED])
def test_both_accept(admits, name):
    manifest = experiment(VALID[name] if name in VALID else WARNED[name][0])
    assert admits(manifest)
    assert admits(as_experiment(manifest).manifest)


@pytest.mark.parametrize("name", [*REFUSED, *EXTRA])
def test_lint_refuses_what_the_webhook_does_and_its_extra_checks(admits, name):
    manifest = experiment((REFUSED | EXTRA)[name][0])
    with pytest.raises(InputError):
        as_experiment(manifest)
    assert admits(manifest) == (name in EXTRA)


@pytest.mark.parametrize("name", NORMALISED)
def test_normalising_satisfies_the_webhook(admits, name):
    manifest = experiment(NORMALISED[name])
    assert not admits(manifest)
    assert admits(as_experiment(manifest).manifest)


@pytest.mark.parametrize(
    "name", [each.name for each in shipped() if each.kind != "trial" and each.name != "auto"]
)
def test_shipped_experiments_are_admitted(admits, name):
    assert admits(for_katib(render(name)).manifest)


def test_a_generated_experiment_is_admitted(admits):
    space = {
        "--lr": Float(1e-5, 1, log=True),
        "größe": Int(1, 9, step=2),
        "net": Choice([[1, 2], 'a "b"', None]),
    }
    assert admits(exported(space, max_trials=2, seed=1, early_stopping=True).manifest)


def test_old_experiments_migrate_lint_clean_and_are_admitted(admits):
    folder = os.environ.get("TUNELINE_TEST_OLD_EXPERIMENTS") or pytest.skip("no old Experiments are named")
    files = sorted(Path(folder).rglob("*.yaml"))
    assert files
    for file in files:
        [manifest], _ = migrate(str(file))
        manifest["metadata"].pop("namespace", None)
        assert [each for each in lint_source(dump(manifest)) if each.severity == "error"] == [], file
        assert admits(manifest), file
