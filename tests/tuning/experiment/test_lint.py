import json
import logging
from pathlib import Path
from typing import get_args

import pytest
import yaml
from helpers import cli, cli_json, shared
from hypothesis import given
from hypothesis import strategies as st
from lint_cases import (
    EXTRA,
    GONE,
    HYPERBAND,
    NORMALISED,
    REFUSED,
    SPACE,
    VALID,
    WARNED,
    algorithm,
    experiment,
)

from tuneline import InputError
from tuneline.tuning.experiment.lint import check, normalise
from tuneline.tuning.experiment.lint.katib_models import Manifest
from tuneline.tuning.experiment.load import as_experiment, lint_source
from tuneline.tuning.experiment.yaml_reader import Document


def lint(manifest, severity=None):
    return [str(each) for each in check(normalise(Document(manifest))) if severity in (None, each.severity)]


@pytest.mark.parametrize("name", VALID | NORMALISED)
def test_valid_experiments_have_no_finding_and_normalise_once(name):
    manifest = experiment((VALID | NORMALISED)[name])
    assert lint(manifest) == []
    normalised = as_experiment(manifest)
    assert as_experiment(normalised.to_yaml()) == normalised


@pytest.mark.parametrize("name", REFUSED | EXTRA)
def test_a_fault_is_named_with_its_fix(name):
    changes, text = (REFUSED | EXTRA)[name]
    assert text in "\n".join(lint(experiment(changes), "error"))


@pytest.mark.parametrize("name", WARNED)
def test_a_doubt_is_one_warning(name):
    changes, text = WARNED[name]
    (finding,) = lint(experiment(changes))
    assert finding.startswith("warning") and text in finding


def test_all_faults_come_at_once_each_on_its_line():
    changes = {"spec.objective.type": "maximise", f"{SPACE}.min": "2", "spec.maxTrailCount": 4}
    changes |= {"spec.maxTrialCount": GONE, "spec.trialTemplate.primaryContainerName": "main"}
    lines = yaml.safe_dump(experiment(changes)).splitlines()
    Path("bad.yaml").write_text("\n".join(lines))

    report = cli_json("lint", "bad.yaml", code=2)

    assert [lines[each["line"] - 1].strip() for each in report["findings"]] == [
        "maxTrailCount: 4",
        "type: maximise",
        "min: '2'",
        "primaryContainerName: main",
    ]
    assert report["errors"] == 4 and "bad.yaml:" in report["error"]["message"]


def test_warnings_alone_exit_0():
    done = cli("lint", "-", input=yaml.safe_dump(experiment(WARNED["no budget"][0])))
    assert "<stdin>:5: warning" in done.stdout and "0 errors, 1 warning" in done.stderr


def test_the_embedded_engine_is_not_held_to_katibs_limits(caplog):
    narrow = experiment(HYPERBAND)
    with pytest.raises(InputError, match="Raise this to 4"):
        as_experiment(narrow, engine="katib")
    with caplog.at_level(logging.WARNING):
        assert as_experiment(narrow, engine="embedded").algorithm == "hyperband"
    assert "Raise this to 4" in caplog.text


def test_auto_is_an_error_only_for_katib_and_its_settings_are_checked():
    with pytest.raises(InputError, match="Katib has no algorithm auto"):
        as_experiment(experiment(algorithm("auto")), engine="katib")
    assert as_experiment(experiment(algorithm("auto", random_state="1")), "embedded").algorithm == "auto"
    with pytest.raises(InputError, match="auto has no setting 'gamma'"):
        as_experiment(experiment(algorithm("auto", gamma="0.1")), engine="embedded")


def test_a_credential_in_a_faulty_value_is_not_echoed(monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "s3cret" * 20)
    (finding,) = lint(experiment({"spec.maxTrialCount": "s3cret" * 20}))
    assert "s3cret" not in finding


def _paths(value, path):
    yield path
    if isinstance(value, dict | list):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            if "." not in str(key):
                yield from _paths(entry, f"{path}.{key}".lstrip("."))


_ODD = [
    GONE,
    None,
    "",
    "x",
    "{x}",
    "-1",
    "1e999",
    0,
    -1,
    1e300,
    True,
    [],
    [None],
    [[]],
    [{}],
    {},
    {"x": None},
]


@given(st.data())
def test_no_damage_makes_lint_crash_or_lets_an_unusable_experiment_through(data):
    start = data.draw(st.sampled_from(list(VALID.values())))
    for path in data.draw(
        st.lists(st.sampled_from(list(_paths(experiment(start), ""))[1:]), min_size=8, max_size=8)
    ):
        try:
            found = as_experiment(experiment(start, {path: data.draw(st.sampled_from(_ODD))}))
        except InputError:
            continue
        assignments = dict.fromkeys(found.space, "1")
        assert found.strategies and found.fill_trial(assignments, "t", "n")["metadata"]["name"] == "t"


def _models_in(annotation):
    if hasattr(annotation, "model_fields"):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def test_the_models_have_exactly_the_fields_of_katibs_models():
    from kubeflow_katib_api import models

    compared = set()

    def compare(ours, model):
        compared.add(ours.__name__)
        theirs = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
        assert set(theirs) - {"status"} <= set(ours.model_fields), ours
        newer = {"hostnameOverride", "restartPolicyRules", "fileKeyRef", "stopSignal"}
        assert set(ours.model_fields) - newer <= set(theirs), ours
        for name, field in ours.model_fields.items():
            for inner in _models_in(field.annotation):
                compare(inner, *_models_in(theirs[name]))

    compare(Manifest, models.V1beta1Experiment)
    assert {"Container", "Space", "Key"} <= compared


def test_katibs_own_examples_lint():
    files = sorted(shared("katib-examples").glob("*.yaml"))
    errors = {file.name: [f.path for f in lint_source(file) if f.severity == "error"] for file in files}
    # That one allows 3 failures in 2 trials, which the webhook refuses.
    assert {name: paths for name, paths in errors.items() if paths} == {
        "hp-tuning-simple-pbt.yaml": ["spec.maxFailedTrialCount"]
    }
    assert len(files) > 30


def test_lint_agrees_with_the_recorded_webhook():
    cases = json.loads((shared("katib-recordings") / "admission.json").read_text())
    differences = {
        case["case"]: case["http_status"]
        for case in cases
        if bool(lint(case["submitted"], "error")) != (case["http_status"] == 400)
    }
    assert differences == {
        "namespace without the injection label": 400,  # Only the cluster knows.
        "unquoted number in feasibleSpace": 400,
        "maxTrialCount as text": 400,
        "maxTrialCount 2 with no parallelTrialCount": 400,
        "readOnly: false in the Job": 400,
        "misspelt key maxTrailCount": 201,
        "min above max": 201,
        "name with a dot": 201,
    }


def test_lint_foresees_the_recorded_failures_that_a_file_shows():
    files = [file for file in shared("katib-recordings").glob("*.json") if file.stem != "admission"]
    assert {file.stem for file in files if lint(json.loads(file.read_text())["submitted"])} == {
        "bad-settings",
        "cmaes-bad-sigma",
        "early-stopping-no-retain",
        "grid-too-small",
        "hyperband",
        "script-ends-in-newline",
        "unreferenced-parameter",
        "wrong-primary-container",
    }
