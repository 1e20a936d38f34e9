"""What Katib has no words for: in values files, in the annotation, and in a hand-written trial."""

import json

import pytest
from helpers import cli

from tuneline import InputError, KatibController
from tuneline.tuning.experiment.extras import with_extras
from tuneline.tuning.experiment.importing import to_spec
from tuneline.tuning.experiment.inactive import without_parameters
from tuneline.tuning.experiment.load import as_experiment, lint_source, render
from tuneline.tuning.experiment.values import load_values, parse_values

BY_HAND = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: by-hand
  annotations:
    tuneline.dev/search: |
      when:
        momentum: {optimizer: sgd}
      objectives: {loss: minimize, seconds: minimize}
      constraints:
        - megabytes <= 50
        - seconds < 9
      trial_steps: 8
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: tpe}
  maxTrialCount: 4
  parameters:
    - {name: optimizer, parameterType: categorical, feasibleSpace: {list: [adam, sgd]}}
    - {name: --momentum, parameterType: double, feasibleSpace: {min: 0, max: 1}}
  trialTemplate:
    primaryContainerName: trial
    trialParameters: [{name: o, reference: optimizer}, {name: m, reference: --momentum}]
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: trial
                image: trainer
                env: [{name: O, value: "${trialParameters.o}"}, {name: M, value: "${trialParameters.m}"}]
                command: [train]
"""


def rendered(text, template="auto"):
    """As `tuneline render` prints it, read again."""
    given = parse_values(f"command: train\n{text}", "values.yaml")
    return as_experiment(render(template, given).to_yaml(), "embedded")


@pytest.mark.parametrize(
    ("parent", "written", "meant"),
    [
        ("[true, false]", "yes", [True]),
        ("[True, False]", '"false"', [False]),
        ("[yes, no]", "no", ["no"]),
        ("[on, off]", "[true]", ["on"]),
        ("[0.1, 1]", "[1, 1e-1]", [1.0, 0.1]),
        ("[1, 2]", '"2.0"', [2]),
        ("[none, 0.10]", "0.1", ["0.10"]),
        ("[3.10, 3.1]", "3.10", ["3.10"]),
        ("[007, 7]", "7", ["7"]),
        ("[null, 5]", "~", ["null"]),
        ('["a: b", "#c"]', '"a: b"', ["a: b"]),
        ("{min: 1, max: 4}", '[3, "4"]', [3, 4]),
        ("{min: 0.1, max: 0.3, step: 0.1}", "0.30", [0.3]),
        ("{list: [1, 2.5], type: discrete}", "1", [1.0]),
    ],
)
def test_a_condition_finds_its_parents_value_however_it_is_typed(parent, written, meant):
    search = rendered(f"parameters:\n  --p: {parent}\n  c: {{list: [a, b c], when: {{p: {written}}}}}")
    assert json.dumps(to_spec(search).space["c"].when) == json.dumps({"p": meant})


def test_a_values_file_says_goals_and_steps_and_options_add_to_them():
    search = rendered(
        "objectives: {accuracy: maximize, seconds: minimize}\nconstraints: size <= 5\nwarm_start: monday\n"
        "trial_steps: '50'\nmax_total_steps: 1e3"
    )
    assert (search.objective.name, search.objective.direction, search.max_trials) == (
        "accuracy",
        "maximize",
        None,
    )
    assert with_extras(search, {"constraints": ["seconds < 2"], "trial_steps": 9}) == {
        "objectives": {"accuracy": "maximize", "seconds": "minimize"},
        "constraints": ["size <= 5", "seconds < 2"],
        "warm_start": ["monday"],
        "trial_steps": 9,
        "max_total_steps": 1000,
    }
    assigned = render("auto", load_values(["constraints=[a < 1, b > 2]", "objectives={a: maximize}"]))
    assert with_extras(assigned, {}) == {"objectives": {"a": "maximize"}, "constraints": ["a < 1", "b > 2"]}
    assert rendered("objectives:\nconstraints: []\nwarm_start: ''\ntrial_steps:", "tpe") == rendered(
        "", "tpe"
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("momentum: {o", "momentun: {o", 8, "Did you mean 'momentum'?"),
        ("{optimizer: sgd}", "{optimiser: sgd}", 8, "Did you mean 'optimizer'?"),
        ("{optimizer: sgd}", "{optimizer: SGD}", 8, "Give one of its values"),
        ("{optimizer: sgd}", "optimizer == sgd", 8, "such as {optimizer: sgd}"),
        ("momentum: {optimizer: sgd}", "optimizer: {optimizer: sgd}", 8, "form a cycle"),
        ("momentum: {optimizer: sgd}", "- momentum", 7, "must map parameters to conditions"),
        ("{loss: minimize, ", "{loss: maximize, ", 9, "Put the same one first"),
        ("seconds: minimize", "seconds: min", 9, "metrics and their directions"),
        ("constraints:", "constrains:", 10, "Did you mean 'constraints'?"),
        ("seconds < 9", "seconds = 9", 12, "cannot be read"),
        ("seconds < 9", "momentum < 9", 12, "names a parameter"),
        ("trial_steps: 8", "trial_steps: 0", 13, "a whole number from 1"),
        ("trial_steps: 8", "trial_steps: 8: 9", 13, "not valid YAML"),
        ("dev/search", "dev/serach", 6, "would have no effect"),
        ("[train]", "[train, $M]", 8, "'$M' cannot be left out"),
        ("image: trainer", "image: t${trialParameters.m}", 8, "cannot be left out"),
        ("min: 0, max: 1", "min: 2, max: 1", 20, "Swap them"),
    ],
)
def test_lint_finds_each_mistake_on_its_line(old, new, line, message):
    (finding,) = lint_source(BY_HAND.replace(old, new), engine="embedded")
    assert (finding.severity, finding.line) == ("error", line) and message in finding.message


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--objective=loss"], "is not NAME=minimize or NAME=maximize"),
        (["--objective=loss=minimize", "--objective=loss=maximize"], "named twice"),
        (["--constraint=val/loss < 1"], "never reads a metric named 'val/loss'"),
        (["--set=parameters={lr: {values: [1]}}"], "values: is an unknown key"),
    ],
)
def test_the_command_line_refuses_before_anything_starts(arguments, message):
    refusal = cli("tune", "grid", "--set=constraints=size < 1", *arguments, code=2).stderr
    assert message in refusal and "--engine embedded" not in refusal


def test_katib_never_gets_it_in_silence():
    assert lint_source(BY_HAND, engine="embedded") == []
    (finding,) = lint_source(BY_HAND)
    assert (finding.severity, finding.line) == ("error", 6) and "--engine embedded" in finding.message
    with pytest.raises(InputError, match="without its when, objectives, constraints, trial_steps"):
        KatibController(engine="katib").submit(BY_HAND)
    assert "Katib would pass over" in cli("render", "-", input=BY_HAND).stderr


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (["train", "--m=@", "-v"], "train -v"),
        (["train", "--m", "@", "opt.m=@", "-v"], "train -v"),
        (["train", "-m", "$(M)"], "train"),
        (
            ["sh", "-c", "# it's\ncd a && train '--m'=\"$M\" \\\n -m \\\n '@' | tee"],
            "# it's cd a && train \\ | tee",
        ),
        (["sh", "-c", "X=@ train $MORE"], "train $MORE"),
        (["train", "@"], None),
        (["train", "--name=run-@"], None),
        (["sh", "-c", "X=@; train"], None),
        (["sh", "-c", "export X=@; train"], None),
        (["sh", "-c", "X=@ Y=1; train $X"], None),
        (["sh", "-c", '[ -z "$M" ] || train'], None),
        (["sh", "-c", 'run "train --m=@"'], None),
    ],
)
def test_an_inactive_parameter_is_taken_out_of_a_trial_or_refused(command, left):
    search = render(BY_HAND.replace("[train]", json.dumps(command).replace("@", "${trialParameters.m}")))
    if left is None:
        with pytest.raises(InputError, match="cannot be left out"):
            without_parameters(search, ["momentum"])
        return
    job = without_parameters(search, ["momentum"]).fill_trial({"optimizer": "adam"}, "trial", "default")
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["command"][2].split() == left.split()
    assert container["env"] == [{"name": "O", "value": "adam"}]
