import json
import subprocess
import sys
import textwrap

import pytest
import yaml
from helpers import cli

from tuneline import InputError
from tuneline.tuning.experiment.load import lint_source, render
from tuneline.tuning.experiment.manifest import Experiment, shell_argv
from tuneline.tuning.experiment.migrate import migrate
from tuneline.tuning.experiment.yaml_writer import dump

HEAD = """\
apiVersion: kubeflow.org/v1alpha3
kind: Experiment
metadata: {name: churn, namespace: team}
spec:
  objective: {type: minimize, objectiveMetricName: loss}
  algorithm: {algorithmName: random}
  maxTrialCount: 4
  parameters:
    - {name: --rate, parameterType: double, feasibleSpace: {min: 1e-5, max: "0.1"}}
    - {name: --net.kind, parameterType: categorical, feasibleSpace: {list: [wide, deep]}}
"""
JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: {{.Trial}}
  namespace: {{.NameSpace}}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: {{.Trial}}
        image: churn:1
"""
RANGE = """\
command:
- fit
{{- with .HyperParameters}}
{{- range .}}
- "{{.Name}}={{.Value}}"
{{- end}}
{{- end}}
"""
REPLICAS = """\
apiVersion: kubeflow.org/v1beta2
kind: TFJob
spec:
  tfReplicaSpecs:
    Worker:
      replicas: 2
      template:
        spec:
          containers:
          - {name: proxy, image: proxy}
          - name: tensorflow
            command: [fit{{range .HyperParameters}}, {{.Value}}{{end}}]
"""
VALUES = {"--rate": "1e-05", "--net.kind": "deep"}
FLAGS = ["fit", "--rate=1e-05", "--net.kind=deep"]


def job(container=RANGE):
    return JOB + textwrap.indent(container, " " * 8)


def block(key, text):
    return f"  {key}:\n    goTemplate:\n      rawTemplate: |-\n{textwrap.indent(text, ' ' * 8)}\n"


def old(container=RANGE, spec="", version="v1alpha3", trial=None):
    return HEAD.replace("v1alpha3", version) + spec + block("trialTemplate", trial or job(container))


def cron_job(image, *args):
    pod = {"containers": [{"name": "{{.Trial}}", "image": image, "args": ["{{.MetricNames}}", *args]}]}
    return block("metricsCollectorSpec", json.dumps({"kind": "CronJob", "spec": pod}, indent=1))


def migrated(text):
    """The Experiment as it is read back, which lint must accept, and the warnings."""
    objects, warnings = migrate(text)
    assert [each for each in lint_source(dump(objects[0])) if each.severity == "error"] == []
    return render(dump(objects[0])), "\n".join(map(str, warnings))


def container_of(experiment, values=VALUES):
    return experiment.fill_trial(values, "churn-7", "team")["spec"]["template"]["spec"]["containers"][0]


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def test_the_usual_experiment_migrates_without_a_word():
    experiment, warnings = migrated(old())
    assert warnings == "" and lint_source(experiment.to_yaml()) == []
    assert container_of(experiment) == {"name": "trial", "image": "churn:1", "command": FLAGS}
    assert experiment.spec["parameters"][0]["feasibleSpace"] == {"min": "1e-5", "max": "0.1"}
    assert experiment.spec["resumePolicy"] == "LongRunning"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("{{range .HyperParameters}}\n- {{.Name}}={{.Value}}\n{{end}}", FLAGS[1:]),
        (
            "{{- range .HyperParameters }}\n- '{{ .Name }}'\n- {{ .Value }}\n{{- end }}",
            sum(VALUES.items(), ()),
        ),
        ("{{- range $p := $.HyperParameters}}\n- {{$p.Name}}={{$p.Value}}\n{{- end}}", FLAGS[1:]),
        ("{{- range $i, $p := .HyperParameters}}\n- {{$i}}:{{$p.Value}}\n{{- end}}", ["0:1e-05", "1:deep"]),
        ("- {{range $i, $p := .HyperParameters}}{{if $i}},{{end}}{{.Value}}{{end}}", ["1e-05,deep"]),
        ("- a{{range .HyperParameters -}}\n  /{{.Value}}\n{{- end}}", ["a/1e-05/deep"]),
        ('{{- range .HyperParameters}}\n- {{printf "%s=%v" .Name .Value}}\n{{- end}}', FLAGS[1:]),
        ('{{- range .HyperParameters}}\n- {{.Value | printf "%q"}}\n{{- end}}', VALUES.values()),
        ("- {{(index .HyperParameters 1).Value}}\n- {{(index .HyperParameters 0).Value}}", ["deep", "1e-05"]),
        (
            "{{- /* }} */}}{{$all := .HyperParameters}}{{if gt (len $all) 0}}{{range $all}}\n"
            '{{if eq .Name "--x" `--rate`}}- lr={{.Value}}{{else if not .Name}}- no{{else}}- {{.Value}}'
            "{{end}}{{end}}{{else}}- none{{end}}",
            ["lr=1e-05", "deep"],
        ),
        (
            "{{- range .HyperParameters}}\n- /{{$.NameSpace}}/{{$.Experiment}}/{{$.Trial}}/{{.Value}}{{end}}",
            ["/team/churn/churn-7/1e-05", "/team/churn/churn-7/deep"],
        ),
    ],
)
def test_each_way_to_write_the_range_gives_the_same_words(words, expected):
    experiment, warnings = migrated(old(f"command:\n- fit\n{words}"))
    assert (container_of(experiment)["command"], warnings) == (["fit", *expected], "")


def test_values_go_into_env_and_into_a_template_written_as_json():
    env = "command: [fit]\nenv:\n{{- range .HyperParameters}}\n- {name: {{.Name}}, value: {{.Value}}}{{end}}"
    assert {each["name"]: each["value"] for each in container_of(migrated(old(env))[0])["env"]} == VALUES

    line = "fit {{- with .HyperParameters}} {{- range .}} {{.Name}}={{.Value}} {{- end}} {{- end}}"
    pod = {"restartPolicy": "Never", "containers": [{"name": "{{.Trial}}", "image": "x", "command": [line]}]}
    trial = json.dumps({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}})
    assert container_of(migrated(old(trial=trial))[0])["command"] == [" ".join(FLAGS)]


def test_a_look_up_by_name_is_a_guess():
    text = old('command: [fit, {{.HyperParameters.rate}},\n  {{index .HyperParameters "--net.kind"}}]')
    experiment, warnings = migrated(text)
    assert container_of(experiment)["command"] == ["fit", "1e-05", "deep"]
    assert f":{line_of(text, '{{index')}: warning" in warnings and warnings.count("never worked") == 2


def test_parameters_whose_names_would_clash_stay_apart():
    experiment, _ = migrated(old(RANGE + "- {{.Trial}}").replace("--rate", "trialName"))
    command = container_of(experiment, {"trialName": "0.1", "--net.kind": "wide"})["command"]
    assert command == ["fit", "trialName=0.1", "--net.kind=wide", "churn-7"]


def test_a_template_comes_from_a_config_map_in_the_file():
    config_map = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "trial-template"}}
    text = f"{HEAD}---\n" + dump(config_map | {"data": {"defaultTrialTemplate.yaml": job()}})
    experiment, _ = migrated(text)
    assert container_of(experiment)["command"] == FLAGS and experiment.spec["trialTemplate"]["retain"]
    with pytest.raises(InputError, match=f":{line_of(text, '.Value')}: error.* Valeu"):
        migrate(text.replace(".Value", ".Valeu"))

    source = "{configMapName: trial-template, configMapNamespace: ml, templatePath: gpu}"
    text = text.replace("---\n", f"  trialTemplate: {{goTemplate: {{templateSpec: {source}}}}}\n---\n", 1)
    with pytest.raises(InputError, match=r":11: error.* gpu .*get configmap trial-template -n ml"):
        migrate(text)
    assert container_of(migrated(text.replace("defaultTrialTemplate.yaml", "gpu"))[0])["command"] == FLAGS


@pytest.mark.parametrize(("kind", "name"), [("TFJob", "tensorflow"), ("PyTorchJob", "pytorch")])
def test_a_distributed_trial_keeps_the_container_that_katib_read(kind, name):
    experiment, warnings = migrated(old(trial=REPLICAS.replace("TFJob", kind).replace("tensorflow", name)))
    trial = experiment.fill_trial(VALUES, "churn-7", "team")
    worker = trial["spec"]["tfReplicaSpecs"]["Worker"]
    assert (experiment.primary_container, trial["apiVersion"]) == (name, "kubeflow.org/v1")
    assert worker["replicas"] == 2 and "becomes kubeflow.org/v1" in warnings
    assert worker["template"]["spec"]["containers"][1]["command"] == ["fit", "1e-05", "deep"]


def test_a_neural_architecture_search_gets_its_services_values():
    text = old().replace(HEAD[HEAD.index("  parameters") :], "  nasConfig: {graphConfig: {numLayers: 2}}\n")
    experiment, _ = migrated(text.replace("random", "enas"))
    command = container_of(experiment, {"architecture": "A", "nn_config": "C"})["command"]
    assert command == ["fit", "architecture=A", "nn_config=C"]


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-c", "import sys; print(sys.argv[1:])", "", "it's $HOME", '{"a": 1}', "*"],
        ["sh", "-c", 'echo first; printf "<%s>" "$@"\n', "script"],
    ],
)
def test_a_v1alpha2_command_does_the_same_under_katibs_shell(command, tmp_path):
    words = (
        f"command: {json.dumps(command)}\nargs:{{{{range .HyperParameters}}}}\n- {{{{.Value}}}}{{{{end}}}}"
    )
    experiment, _ = migrated(old(words, version="v1alpha2").replace("deep", "very deep"))
    container = container_of(experiment, VALUES | {"--net.kind": "very deep"})
    subprocess.run(shell_argv(container["command"], [*container["args"], "1>log"]), cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_bytes() == subprocess.check_output([*command, "1e-05", "very deep"])


@pytest.mark.parametrize(
    ("version", "before", "after"), [("v1alpha3", 2, 3), ("v1alpha3", 4, 4), ("v1alpha2", 2, 2)]
)
def test_as_many_trials_may_fail(version, before, after):
    experiment, warnings = migrated(old(spec=f"  maxFailedTrialCount: {before}\n", version=version))
    assert experiment.max_failed_trials == after and bool(warnings) == (before != after)


def test_old_keys_are_renamed_or_named():
    settings = "algorithmSettings: [{name: burn_in, value: 2}], earlyStopping: {earlyStoppingSettings: [1]}"
    text = old(spec="  retainHistoricalData: true\n").replace(
        "random", f"skopt-bayesian-optimization, {settings}"
    )
    experiment, warnings = migrated(text.replace("{{.NameSpace}}", "other"))
    assert experiment.algorithm == "bayesianoptimization" and experiment.early_stopping is None
    assert experiment.algorithm_settings == {"n_initial_points": "2"}
    assert all(word in warnings for word in ("earlyStopping", "retainHistoricalData", "'other' is left out"))


def test_a_v1alpha2_grid_keeps_its_points():
    grid = "grid, algorithmSettings: [{name: --rate, value: 3}]"
    text = old(version="v1alpha2").replace("random", grid).replace("1e-5", "0.02")
    assert migrated(text)[0].spec["parameters"][0]["feasibleSpace"] == {"list": ["0.02", "0.06", "0.1"]}
    whole = text.replace("double", "int").replace("0.02", "1").replace('"0.1"', "4")
    assert migrated(whole)[0].spec["parameters"][0]["feasibleSpace"] == {"list": ["1", "2", "4"]}


FILE = {
    "collector": {"kind": "File"},
    "source": {"fileSystemPath": {"path": "/out/log"}, "filter": {"metricsFormat": [r"{(\w+): (\S+)}"]}},
}
EVENTS = cron_job("katib/tfevent-metrics-collector", "-d", "/events/{{.Trial}}")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (f"  metricsCollectorSpec: {json.dumps(FILE)}\n", FILE),
        ("  metricsCollectorSpec: {collector: {kind: None}}\n", {"collector": {"kind": "Push"}}),
        ("  metricsCollectorSpec: {goTemplate: {}}\n", {"collector": {"kind": "StdOut"}}),
        (cron_job("katib/metrics-collector:v2"), {"collector": {"kind": "StdOut"}}),
        (
            EVENTS,
            {
                "collector": {"kind": "TensorFlowEvent"},
                "source": {"fileSystemPath": {"path": "/events", "kind": "Directory"}},
            },
        ),
    ],
)
def test_collectors(spec, expected):
    assert migrated(old(spec=spec))[0].spec["metricsCollectorSpec"] == expected


REFUSED = [
    (old(RANGE.replace('- "{{.N', '{{if eq .Value "deep"}}- x{{end}}\n- "{{.N')), "{{if", "a trial's value"),
    (old(RANGE.replace(".Value", 'printf "%.2f" .Value')), "printf", "formats a value"),
    (old(RANGE.replace(".Value", ".Value | upper")), "upper", "uses upper"),
    (old(RANGE.replace(".Value", ".")), "={{.}}", "more than one value"),
    (old(RANGE.replace(".Value}}", ".Value}")), ".Value}", "never closed"),
    (old(RANGE.replace("{{- end}}\n", "", 1)), "{{- with", "has no {{end}}"),
    (old(RANGE + "{{ end }}"), "{{ end }}", "no if, with or range"),
    (old(RANGE + "- {{.WorkerID}}"), "WorkerID", "Use one of: Trial, NameSpace"),
    (old(RANGE + "- {{index .HyperParameters 2}}"), "{{index", "wrong arguments"),
    (old(RANGE + "{{range $.HyperParameters}}" * 30 + "{{end}}" * 30), "{{range $", "too often"),
    (old(RANGE + "- a: b: c"), "a: b: c", "not valid YAML"),
    (old(RANGE + "workdir: /app"), "workdir", "Did you mean 'workingDir'?"),
    (old("command: [fit]"), "apiVersion: batch", "no parameter's value"),
    (old("command: [fit, {{(index .HyperParameters 0).Value}}]"), "--net.kind", "no trialParameter"),
    (old(trial=REPLICAS.replace(": 2", ": {{(index .HyperParameters 0).Value}}")), "replicas", "only text"),
    (old(trial=REPLICAS.replace("tensorflow", "main")), "apiVersion: kubeflow.org/v1beta2", "tensorflow"),
    (old(trial=REPLICAS.replace("TFJob", "Pod")), "kind: Pod", "cannot be converted"),
    (old(trial="{{.Trial}}"), "{{.Trial}}", "one object"),
    (old(spec=cron_job("mine")), "goTemplate", "as a CronJob"),
    (old(RANGE + "volumeMounts: [{name: v, mountPath: /events/}]", EVENTS), "volumeMounts", "of its own"),
    (old(spec="  maxTrails: 3\n"), "maxTrails", "unknown key"),
    (old().replace("random", "nasrl"), "nasrl", "has become enas"),
    (old(version="v1alpha1"), "v1alpha1", "only v1alpha2 and v1alpha3"),
]


@pytest.mark.parametrize(("text", "place", "message"), REFUSED, ids=[each[2] for each in REFUSED])
def test_what_cannot_be_converted_is_named_with_its_line(text, place, message):
    with pytest.raises(InputError) as refusal:
        migrate(text)
    assert str(refusal.value).startswith(f"<text>:{line_of(text, place)}: error: ")
    assert message in str(refusal.value)


def test_a_file_that_was_half_migrated_is_finished():
    new = migrated(old())[0]
    assert migrated(old(version="v1beta1"))[0] == new
    assert migrated(new.to_yaml().replace("v1beta1", "v1alpha3"))[0] == new


@pytest.mark.parametrize("version", ["v1alpha2", "v1alpha3", "v1beta1"])
def test_a_refusal_of_an_old_file_names_the_command(version, tmp_path):
    (file := tmp_path / "my search.yaml").write_text(old(version=version))
    (finding,) = lint_source(file)
    assert finding.message.endswith(f"run: tuneline migrate '{file}'")
    with pytest.raises(InputError, match="tuneline migrate"):
        render(file)


def test_the_command_keeps_every_object_and_says_which_are_current():
    claim = "apiVersion: v1\nkind: Claim\nspec: {size: 3, tag: '3'}\n"
    done = cli("migrate", "-", input=f"{claim}---\n{old()}")
    objects = list(yaml.safe_load_all(done.stdout))
    assert objects[0] == yaml.safe_load(claim) and done.stderr == ""
    assert container_of(Experiment(objects[1]))["command"] == FLAGS

    again = cli("migrate", "--json", "-", input=done.stdout)
    assert json.loads(again.stdout)["items"] == objects and "v1beta1 already" in again.stderr

    assert cli("migrate", "-", input=f"{old()}---\n{HEAD}", code=2).stdout == ""
