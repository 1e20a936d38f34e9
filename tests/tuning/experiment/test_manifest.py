"""An Experiment's trials."""

from lint_cases import CONTAINER, TRIAL, experiment, third_parameter

from tuneline.tuning.experiment.load import as_experiment


def test_a_trial_is_filled_in_one_pass_and_keeps_its_structure():
    labelled = {f"{TRIAL}.metadata": {"labels": {"team": "a"}}} | third_parameter(
        "team", "${trialSpec.Labels[team]}"
    )
    source = as_experiment(experiment(labelled))
    job = source.fill_trial({"lr": '"\n', "act": "${trialParameters.lr}"}, "t-1", "ml")
    expected = experiment(
        labelled,
        {f"{CONTAINER}.args": ["a"]},
        {f"{CONTAINER}.command": ["train", '--lr="\n', "--act=${trialParameters.lr}"]},
    )
    assert job["spec"] == expected["spec"]["trialTemplate"]["trialSpec"]["spec"]
    assert job["metadata"] == {"labels": {"team": "a"}, "name": "t-1", "namespace": "ml"}
