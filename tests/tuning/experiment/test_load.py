import codecs
import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import cli, shared
from hypothesis import given
from hypothesis import strategies as st

from tuneline import InputError
from tuneline.tuning.experiment.load import (
    as_experiment,
    lint_source,
    render,
    render_all,
    render_trial_templates,
)
from tuneline.tuning.experiment.manifest import shell_argv
from tuneline.tuning.experiment.sources import shipped
from tuneline.tuning.experiment.values import load_values
from tuneline.tuning.experiment.yaml_reader import Bare, read_documents
from tuneline.tuning.experiment.yaml_writer import dump

SAMPLE = """\
apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: sample
  annotations:
    note: NOTE
spec:
  objective: {type: minimize, objectiveMetricName: loss, goal: 1e-3}
  algorithm: {algorithmName: random}
  maxTrialCount: "2"
  parameters:
    - name: --batch_size
      parameterType: int
      feasibleSpace: {min: 1_000, max: 2e3}
    - name: tag
      parameterType: categorical
      feasibleSpace:
        list: [no, 1e-5, 007, 3.10, 0o7, 1_000, 2024-01-01, null, 1:30, größe]
  trialTemplate:
    primaryContainerName: trial
    trialParameters:
      - {name: size, reference: --batch_size}
      - {name: tag, reference: tag}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: trial
                image: train:1
                command: [train, "${trialParameters.size}", "${trialParameters.tag}"]
"""
AWKWARD = ["no", "y", "1e-5", "5e-05", "0123456", "1234567", "1234e56", "3.10", "0o7", "~", "null", "true"]
AWKWARD += ["", " a ", "a: b", "a #b", "- a", "[a, b]", "{a: 1}", "*a", "<<", "'", '"', "\\", "a\nkind: x\n"]
AWKWARD += ["\n---\n", "{{ 7 * 7 }}", "2024-01-01", "=", "\x85", "\t"]
texts = st.sampled_from(AWKWARD) | st.text(st.characters(codec="utf-8"))
NAMES = [each.name for each in shipped() if each.kind != "trial"]


def write(text, name="sample.yaml.j2"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def note(expression, **values):
    return render(write(SAMPLE.replace("NOTE", expression)), values).manifest["metadata"]["annotations"][
        "note"
    ]


def resolved(value):
    if isinstance(value, dict):
        return {key: resolved(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [resolved(entry) for entry in value]
    return value.resolve() if isinstance(value, Bare) else value


def test_what_people_type_is_normalised():
    experiment = as_experiment(SAMPLE)
    assert (experiment.goal, experiment.max_trials, experiment.parallel_trials) == (0.001, 2, 2)
    assert [each["feasibleSpace"] for each in experiment.spec["parameters"]] == [
        {"min": "1000", "max": "2000"},
        {"list": ["no", "1e-5", "007", "3.10", "0o7", "1_000", "2024-01-01", "null", "1:30", "größe"]},
    ]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "  \n\n").encode(),
        lambda text: f"---\n# Nothing here.\n---\n{text}...\n---\n".encode(),
        lambda text: f"apiVersion: v1\nkind: Namespace\nmetadata: {{name: a}}\n---\n{text}".encode(),
        lambda text: json.dumps(render(text).manifest, indent="\t").encode(),
        lambda text: ("x-job: &job {kind: Job}\n" + text.replace("kind: Job", "<<: *job")).encode(),
    ],
    ids=["bom", "utf-16 with crlf", "spacing", "empty documents", "another kind", "json", "merge"],
)
@pytest.mark.parametrize("name", ["mes expériences/a b.yaml", "mes expériences/a b.yaml.j2"])
def test_how_a_file_was_saved_does_not_matter(save, name):
    Path(name).parent.mkdir()
    Path(name).write_bytes(save(SAMPLE))
    assert render(name) == render(SAMPLE)


@given(
    st.dictionaries(texts, texts | st.sampled_from(["🚀", "a\u2028 b", "\x7f\ufffe", "\\ud83d\\ude80"])),
    st.booleans(),
    st.sampled_from([": ", ":", "\n\t: "]),
)
def test_json_means_what_it_does_to_a_json_parser(value, escaped, colon):
    text = "\t" + json.dumps({"v": value}, ensure_ascii=escaped, indent=1, separators=(",", colon))
    assert read_documents(text, "")[0].value == {"v": value}


def test_json_may_have_comments_and_last_commas():
    text = '// "a\n{"v": [ // one\n"//x,]", /* two\n*/ 1 // three\n,],\n"w": "\\ud83d\\ude80"}'
    (document,) = read_documents(text, "")
    assert document.value == {"v": ["//x,]", "1"], "w": "🚀"} and document.origin.line(("w",)) == 6


def test_a_fault_in_json_is_found_on_its_line():
    text = json.dumps(render(SAMPLE).manifest, indent=1).replace("NOTE", r"\ud83d\ude80\n")
    (finding,) = lint_source(text.replace("random", "randm"))
    assert '"random"' in text.splitlines()[finding.line - 1]


def test_what_kubectl_get_prints_can_be_submitted_again():
    clean = render(SAMPLE).manifest
    served = json.loads(json.dumps(clean)) | {"status": {"trials": 2}}
    served["metadata"] |= {"uid": "1", "resourceVersion": "9", "generation": 1, "finalizers": ["katib"]}
    served["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = "{}"
    served["spec"]["trialTemplate"]["trialSpec"]["spec"]["template"]["spec"]["volumes"] = None
    listing = yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [served, served]})
    assert [each.manifest for each in render_all(listing)] == [clean, clean]
    with pytest.raises(InputError, match="holds 2 Experiments"):
        render(listing)


def test_in_a_trial_of_unknown_kind_values_mean_what_they_do_to_kubectl():
    trial = "kind: TFJob\n      odd: [no, 010, 1e3, 2024-01-01]\n      env: [{name: A, value: 3.10}]"
    text = SAMPLE.replace("kind: Job", trial)
    assert as_experiment(read_documents(text, "")[0].value) == render(text)
    spec = render(text).spec["trialTemplate"]["trialSpec"]
    assert (spec["odd"], spec["env"]) == ([False, 8, 1000.0, "2024-01-01"], [{"name": "A", "value": "3.10"}])


def test_a_plain_file_keeps_its_braces():
    experiment = render(write(SAMPLE.replace("NOTE", '"{{ a }} {% b %} ${c}"'), "plain.yaml"))
    assert experiment.manifest["metadata"]["annotations"]["note"] == "{{ a }} {% b %} ${c}"
    with pytest.raises(InputError, match="plain YAML, so these variables are unused: a"):
        render("plain.yaml", a=1)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLE.replace("v1beta1", "v1alpha3"), ":1: error: apiVersion: kubeflow.org/v1alpha3 is an older"),
        (SAMPLE.replace('"2"', "{trials}"), ":10: error: spec.maxTrialCount: {trials} is an unfilled"),
        (SAMPLE.replace("train:1", "{{ image }}"), ":33: error: this is an unfilled {{ placeholder }}"),
        (SAMPLE.replace("  name: sample", "\tname: sample"), "spaces, not tabs"),
        (
            SAMPLE.replace("  name: sample", "\xa0\xa0name: sample"),
            ":4: error: this line has a no-break space",
        ),
        (SAMPLE.replace("NOTE", "a: b"), ":6: error: this is not valid YAML"),
        (SAMPLE.replace("NOTE", "\x1b[0m"), ":6: error: YAML cannot hold the control character"),
        (SAMPLE.replace("NOTE", r'"\ud83d\ude80"'), "Type the character itself"),
        (SAMPLE.replace("NOTE", "!!python/name:os.getcwd"), "is not supported"),
        (SAMPLE + "kind: Job\n", ":35: error: kind is already set on line 2"),
        ("a: &a [*a]", "no finished anchor"),
        (SAMPLE.replace("  name: sample\n", ""), ":3: error: metadata.name: is required"),
        (f"```yaml\n{SAMPLE}```", "Remove Markdown's"),
        ("", "holds no Experiment"),
        ("just words", "not an Experiment"),
        (BOMB, "too large"),
        ("[" * 70 + "]" * 70, "nested more than 60"),
        ("[" * 100_000, "nest"),
        ("#" * (1 << 20) + "\n", "larger than 1 MiB"),
    ],
    ids=lambda value: value[-30:].strip(),
)
def test_an_unreadable_file_gets_one_message(text, message):
    (finding,) = lint_source(write(text, "sample.yaml"))
    assert finding.severity == "error" and message in str(finding)


@given(texts)
def test_no_value_changes_the_structure(value):
    places = "{{ v }}\n    a: \"{{ v }}\"\n    b: '{{ v }}'\n    c: x{{ v }}y"
    places += "\n    d: |-\n      {{ v | indent(6) }}\n    e: {{ v | tojson }}"
    rendered = render(SAMPLE.replace("NOTE", places), v=value).manifest
    expected = render(SAMPLE).manifest
    expected["metadata"]["annotations"] = dict.fromkeys(["note", "a", "b", "d", "e"], value) | {
        "c": f"x{value}y"
    }
    assert rendered == expected


@given(
    st.recursive(
        texts | st.integers() | st.booleans() | st.floats(-1e30, 1e30),
        lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
        max_leaves=6,
    )
)
def test_written_yaml_means_the_same_to_every_reader(value):
    text = dump({"value": value})
    assert yaml.safe_load(text) == resolved(read_documents(text, "")[0].value) == {"value": value}


@pytest.mark.parametrize("value", AWKWARD)
def test_a_set_value_is_printed_as_typed(value):
    assert note("x{{ v }}", **load_values([f"v={value}"])) == f"x{value}"
    assert note("{{ v }}", **load_values([f"v={value}"])) == value


def test_set_values_count_compare_and_switch():
    values = load_values(["n=3", "rate=1e-2", "gpu=no", "commit=12345678", "version=3.10"])
    expression = "{{ n * 2 }} {{ rate * 10 }} {{ 1 if gpu else 0 }} {{ commit[:3] }} {{ version == '3.10' }}"
    assert note(expression, **values) == "6 0.1 0 123 true"


def test_the_command_line_overrides_a_values_file_and_quotes_for_kubectl():
    Path("values.yaml").write_text("name: a\r\nparameters:\r\n  lr: [5e-05, 0.10]\r\n", encoding="utf-16")
    output = cli(
        "render", "grid", "--values", "values.yaml", "--set", "name=b", "--set", "namespace=007"
    ).stdout
    assert '- "5e-05"\n' in output and '- "0.10"\n' in output
    assert yaml.safe_load(output)["metadata"] == {"name": "b", "namespace": "007"}


@given(st.lists(texts, min_size=1, max_size=3))
def test_a_list_arrives_entry_by_entry(entries):
    for expression in ("{{ v }}", "{{ v | tojson }}", "[{{ v | join(', ') }}]"):
        source = SAMPLE.replace("list: [no", f"list: {expression}  # [no")
        assert render(source, v=entries).spec["parameters"][1]["feasibleSpace"]["list"] == entries


def test_a_value_left_empty_takes_its_default_and_is_never_printed():
    values = load_values(file=write("v:\n", "values.yaml"))
    assert note("{{ v | default('a') }}", **values) == "a"
    with pytest.raises(InputError, match="j2:6: a variable in this text is empty"):
        note("x{{ v }}", **values)


def test_missing_and_unused_variables_are_all_named():
    with pytest.raises(InputError) as caught:
        note("{{ image }} {{ namespace }} {{ seed | default(0) }}", imge="a")
    assert str(caught.value).splitlines() == [
        "sample.yaml.j2:6: the variable 'image' has no value. Pass --set image=VALUE.",
        "sample.yaml.j2:6: the variable 'namespace' has no value. Pass --set namespace=VALUE.",
        "sample.yaml.j2: the variable 'imge' is unused. Did you mean 'image'?",
    ]


def test_faults_point_at_the_templates_lines():
    loop = "a\n{#\n#}\n{%- for n in range(9) %}\n    n{{ n }}: {{ text }}\n{%- endfor %}"
    source = SAMPLE.replace("NOTE", loop).replace("random", "randm")
    (finding,) = lint_source(write(source), {"text": "one\ntwo"})
    assert "randm" in source.splitlines()[finding.line - 1]


def test_macros_and_includes_write_yaml_and_still_guard_their_values():
    write("{% macro pair(v) %}a: {{ v }}\nb: {{ v }}{% endmacro %}", "parts.j2")
    source = "{% import 'parts.j2' as parts %}" + SAMPLE.replace(
        "note: NOTE", "{{ parts.pair(v) | indent(4) }}"
    )
    assert render(write(source), v="x\ny: z").manifest["metadata"]["annotations"] == dict.fromkeys(
        "ab", "x\ny: z"
    )


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("{{ ''.__class__.__mro__ }}", "sandbox refuses"),
        ("{{ v.__class__ }}", "sandbox refuses"),
        ("{{ v | attr('__class__') }}", "sandbox refuses"),
        ("{{ '{0.__class__.__name__}'.format(v) }}", "sandbox refuses"),
        ("{{ self.__init__.__globals__ }}", "sandbox refuses"),
        ("{{ v.append(1) }}", "sandbox refuses"),
        ("{% include 'key.txt' %}", "neither a .j2 file beside it"),
        ("{% include '../outside.j2' %}", "neither a .j2 file beside it"),
        ("{% include 'sample.yaml.j2' %}", "without end"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "without end"),
        ("{% for a in range(99999) %}{% for b in v * 9999 %}{% endfor %}{% endfor %}", "100,000 steps"),
        ("{% for a in range(99999) %}twenty bytes of text{% endfor %}", "1 MiB"),
        ("{{ 'a' * 10 ** 12 }}", "1 MiB"),
        (
            "{% set n = namespace(s='a') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
            "1 MiB",
        ),
        ("{{ 9 ** (9 ** 9) }}", "too large"),
        ("{{ 1 / 0 }}", "j2:6: cannot render: division by zero"),
        ("{{ v", "j2:7: "),
    ],
)
def test_a_template_stays_in_its_sandbox_and_its_limits(expression, message):
    write("private", "key.txt")
    write("private", "../outside.j2")
    with pytest.raises(InputError, match=message):
        note(expression, v=[1])


@pytest.mark.parametrize("name", NAMES)
def test_shipped_experiments_lint_cleanly(name):
    assert lint_source(name, engine="embedded" if name == "auto" else None) == []


def test_templates_cover_every_hyperparameter_algorithm():
    templates = [render(each.name) for each in shipped() if each.kind == "template"]
    algorithms = "auto random grid tpe multivariate-tpe bayesianoptimization cmaes sobol hyperband pbt"
    assert {each.algorithm for each in templates} == set(algorithms.split())
    assert any(each.early_stopping for each in templates)


def test_everything_rendered_survives_katibs_models():
    from kubeflow_katib_api.models import V1beta1Experiment

    for experiment in map(render, [*(name for name in NAMES if name != "auto"), SAMPLE]):
        model = V1beta1Experiment.from_dict(yaml.safe_load(experiment.to_yaml()))
        assert model.to_dict() == experiment.manifest == as_experiment(model).manifest


def test_katibs_examples_survive_its_models_once_rendered():
    from kubeflow_katib_api.models import V1beta1Experiment

    for experiment in map(render, shared("katib-examples").glob("*.yaml")):
        assert (
            V1beta1Experiment.from_dict(yaml.safe_load(experiment.to_yaml())).to_dict() == experiment.manifest
        )


def run_trial(experiment, assignments):
    (container,) = experiment.fill_trial(assignments, "t", "n")["spec"]["template"]["spec"]["containers"]
    return subprocess.run(shell_argv(container["command"]), capture_output=True, text=True, check=True).stdout


def test_a_templates_default_trainer_prints_its_metric():
    assert (
        run_trial(render("hyperband", metric="error"), {"epochs": "1", "lr": "0.25", "momentum": "0"})
        == "error=0.25\n"
    )


@pytest.mark.parametrize("command", ["printf '<%s>' {units}", ["printf", "<%s>", "{units}"]])
def test_a_template_takes_a_command_and_a_space(command):
    parameters = "{units: {min: 8, max: 32, step: 8}, lr: {min: 0.1, max: 0.3, step: 0.1}, act: [a b, c]}"
    experiment = as_experiment(render("grid", command=command, parameters=parameters, gpus=1))
    assignments = {"units": "8", "lr": "0.1", "act": "a b"}
    assert (experiment.max_trials, experiment.typed(assignments)) == (
        24,
        {"units": 8, "lr": 0.1, "act": "a b"},
    )
    assert run_trial(experiment, assignments) == "<8><--lr=0.1><--act=a b>"


def test_trial_templates_fit_an_experiment():
    templates = render_trial_templates("train:1")
    assert sorted(templates) == ["job-cpu.yaml", "job-gpu.yaml"], "the form picks the first"
    for text in templates.values():
        manifest = render(SAMPLE).manifest
        template = manifest["spec"]["trialTemplate"]
        template |= {"trialSpec": yaml.safe_load(text), "primaryContainerName": "training-container"}
        names = ["lr", "num-layers", "optimizer"]  # The form's own.
        assert re.findall(r"\${trialParameters\.(.*)}", text) == names
        listed = {"parameterType": "categorical", "feasibleSpace": {"list": ["1"]}}
        manifest["spec"]["parameters"] = [{"name": name, **listed} for name in names]
        template["trialParameters"] = [{"name": name, "reference": name} for name in names]
        assert "podFailurePolicy" in text and "waits for the metrics collector" in text
        assert "image: train:1" in as_experiment(manifest).to_yaml()


def test_an_unknown_name_suggests_a_template():
    assert "Did you mean 'random'" in cli("render", "randm", code=2).stderr
