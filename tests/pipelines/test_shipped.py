"""The shipped pipelines and the example, from the command line, on a trainer that needs no framework."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import REPO, cli, cli_json
from line_model import AWKWARD, SEARCH, WIDE, write_data

from tuneline.models import ModelRegistry, current_path
from tuneline.runs import attach, list_runs

pytestmark = pytest.mark.slow
OWN = {"trainer": "line_model:train", "evaluator": "line_model:evaluate", "experiment": "search.yaml"}


@pytest.fixture(autouse=True)
def project():
    shutil.copy(REPO / "tests/support/project/line_model.py", ".")
    Path("search.yaml").write_text(SEARCH)
    Path("données").mkdir()
    write_data("données")


def run(pipeline, code=0, **values):
    assignments = [f"--set={name}={value}" for name, value in (OWN | {"data": "données"} | values).items()]
    return cli("pipeline", "run", pipeline, "--json", *assignments, code=code)


def test_tune_and_train_hands_on_types_and_text_exactly():
    outputs = json.loads(run("tune_and_train", fixed=json.dumps(AWKWARD), overrides='{"n": 4}').stdout)[
        "outputs"
    ]
    best = AWKWARD | {"slope": 2.0}
    assert json.dumps(outputs["params"], sort_keys=True) == json.dumps(best, sort_keys=True)
    trained = json.loads(Path(outputs["model"], "model.json").read_text())
    assert json.dumps(trained, sort_keys=True) == json.dumps(best | {"n": 4}, sort_keys=True)
    assert outputs["scores"] == {"error": 0.0, "broken": None}
    assert "slope" in Path(outputs["report"]).read_text()


def test_commands_serve_as_trainer_and_evaluator_and_a_lone_file_keeps_its_name():
    Path("rows.txt").write_text("3.5")
    Path("fit.py").write_text(
        "import os, pathlib, sys\n"
        "data, slope = pathlib.Path(sys.argv[1]), sys.argv[2]\n"
        "pathlib.Path(os.environ['TUNELINE_OUTPUT_DIR'], data.name).write_text(slope)\n"
        "print(f'error={abs(float(slope) - float(data.read_text()))}')\n"
    )
    Path("score.sh").write_text('echo "slope=$(cat "$1/rows.txt")"')
    commands = {"trainer": "python3 fit.py {data} {slope}", "evaluator": "sh score.sh {model}"}
    assert json.loads(run("tune_and_train", data="rows.txt", **commands).stdout)["outputs"]["scores"] == {
        "slope": 3.5
    }


def test_a_failing_trainer_fails_the_run_with_its_cause():
    message = json.loads(run("tune_and_train", code=1, trainer="line_model:fail").stdout)["error"]["message"]
    assert "at the step tune" in message
    assert "the loss exploded" in message
    assert "kubeflow/steps" not in message


def test_retrain_promotes_skips_keeps_and_promotes_again():
    def retrain():
        done = run("retrain", name="line", metric="error", direction="minimize", margin=0.5)
        return done.stderr, json.loads((current_path("line") / "model.json").read_text())["slope"]

    assert retrain()[1] == 2.0

    runs = len(list_runs())
    assert "are unchanged" in retrain()[0]
    assert len(list_runs()) == runs

    Path("données/train.json").write_text("[[2, 7]]")  # Misleading: the held-out data still says 2.
    log, slope = retrain()
    assert "Version 1 stays current: error 0, against 4.5 for version 2" in log
    assert slope == 2.0
    assert "are unchanged" in retrain()[0]

    Path("données/test.json").write_text("[[2, 7.2]]")  # Version 1's stored error of 0 must not save it.
    assert retrain()[1] == 3.5

    versions = ModelRegistry().versions("line")
    assert [version.params for version in versions] == [{"slope": 2.0}, {"slope": 3.5}, {"slope": 3.5}]
    assert len({v.data_fingerprint for v in versions}) == len({v.run_id for v in versions}) == 3


def test_retrain_halves_its_search_and_counts_that_as_a_setting():
    def retrain(**search):
        rule = {"name": "line", "metric": "error", "direction": "minimize"}
        return run("retrain", trainer="line_model:descend", trial_steps=4, **rule, **search).stderr

    retrain(algorithm="auto", score="last", min_trial_steps=2, max_total_steps=7)
    (search,) = [each for each in list_runs() if each.kind == "experiment"]
    assert sorted((trial.state, trial.steps) for trial in search.tasks) == [
        ("EARLY_STOPPED", 2),
        ("SUCCEEDED", 4),
    ]
    assert [version.params for version in ModelRegistry().versions("line")] == [search.best_task.params]
    assert "have changed" in retrain(algorithm="auto", score="last", min_trial_steps=2, max_total_steps=9)


def test_retrain_learns_from_earlier_versions_for_a_third_of_the_budget():
    def retrain(slope, **more):
        for split in ("train", "test"):
            Path(f"données/{split}.json").write_text(f"[[1, {slope}]]")
        log = run(
            "retrain", name="line", metric="error", direction="minimize", experiment=WIDE, **more
        ).stderr
        search = attach(ModelRegistry().versions("line")[-1].experiment_id)
        return log, search, len(search.status().tasks), [each.id for each in search.run.spec.warm_start]

    registry = ModelRegistry()
    Path("model.json").write_text('{"slope": 9}')
    registry.promote("line", registry.add("line", "model.json").number)
    log, first, trials, learnt = retrain(2)
    assert (trials, learnt) == (18, []) and "Version 1 is passed over. It records no search." in log

    log, second, trials, learnt = retrain(2.1)
    assert (trials, learnt) == (6, [first.id]) and "gets 6 of its 18 trials" in log
    for trial in second.status().tasks:  # Measured on this week's data.
        assert trial.metrics["error"] == pytest.approx(abs(trial.params["slope"] - 2.1))

    first.delete()
    log, _, trials, learnt = retrain(2.1, warm_budget=0.4)  # A setting, so it counts as a change.
    assert (trials, learnt) == (8, [second.id]) and f"Version 2 is passed over. No run '{first.id}'" in log


def test_an_inactive_parameter_reaches_neither_params_nor_the_final_training():
    Path("search.yaml").write_text(
        SEARCH.replace("maxTrialCount: 2", "maxTrialCount: 4")
        + "    - {name: bias, parameterType: int, feasibleSpace: {min: 1, max: 2}}\n"
    )
    Path("fit.sh").write_text(
        'shift; echo "$*" >"$TUNELINE_OUTPUT_DIR/args"; echo "error=$((9 - $#))"; echo "size=$#"'
    )
    done = run(
        "tune_and_train",
        trainer="sh fit.sh {data} --slope={slope} --bias {bias}",
        evaluator="echo ok=1 {model} {data}",
        when='{"bias": {"slope": 3.5}}',
        objectives='{"error": "minimize", "size": "minimize"}',
        constraints="size < 2",
    )
    outputs = json.loads(done.stdout)["outputs"]
    assert outputs["params"] == {"slope": 2.0} and "size < 2 (broken by 2)" in done.stderr
    assert Path(outputs["model"], "args").read_text() == "--slope=2.0\n"


def test_the_example_of_a_users_own_pipeline():
    shutil.copytree(REPO / "examples/own_pipeline", "example")
    outputs = cli_json("pipeline run", "pipeline.py:houses", cwd="example")["outputs"]
    assert outputs["Output"].startswith("Trained with a penalty of 3. Version 1 is promoted")
