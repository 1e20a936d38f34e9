"""What cannot work on this machine is refused before the first step, and conditions read as a server's."""

from pathlib import Path

import pytest
from kfp import dsl, kubernetes

from tuneline import InputError, kubeflow
from tuneline.kubeflow.compile.pipeline_spec import Spec
from tuneline.kubeflow.local.conditions import comparisons
from tuneline.kubeflow.local.local_limits import check_local

step = dsl.component(base_image="python:3.11")


@step
def plain(text: str = ""):
    print(text)


def test_all_that_needs_a_server_is_named_at_once():
    @dsl.container_component
    def boxed():
        return dsl.ContainerSpec(image="alpine", command=["true"])

    @dsl.component(base_image="python:3.11", packages_to_install=["absent-package>=2"])
    def needy():
        import absent_module  # noqa: F401

    @step
    def fixed():
        print("/kfp-workspace/data")

    @step
    def twice(number: int) -> int:
        return 2 * number

    @step
    def table(rows: list[list[int]]):
        print(rows)

    @dsl.pipeline
    def pipeline(folder: str = "absent"):
        boxed(), needy(), fixed()
        dsl.importer(f"{folder}/data.csv", dsl.Dataset)
        kubernetes.use_secret_as_env(plain(), "keys", {"key": "ABSENT_VARIABLE"})
        kubernetes.mount_pvc(plain(), "claim", "/absent/folder")
        with dsl.ParallelFor([{"tag": "a"}]) as item:
            plain(text=f"model-{item.tag}")
        with dsl.ParallelFor([1, 2]), dsl.ParallelFor([3, 4]) as number:
            cell = twice(number=number)
        table(rows=dsl.Collected(cell.output))

    with pytest.raises(InputError) as refusal:
        kubeflow.run_pipeline(pipeline)
    for words in (
        "boxed is a container",
        "table takes rows as a list of lists",
        "If an f-string holds a loop's item",
        "imports absent_module, which this Python environment lacks. Run: pip install 'absent-package>=2'",
        "fixed names /kfp-workspace",
        "imports 'absent/data.csv'",
        "gets the variable ABSENT_VARIABLE",
        "mounts a volume at /absent/folder",
    ):
        assert words in str(refusal.value)
    assert not Path(".tuneline/pipelines").exists()


@pytest.mark.parametrize(
    "compare",
    [
        lambda text, count, rate, on: text == "a && !(true)",
        lambda text, count, rate, on: text != "false",
        lambda text, count, rate, on: count > 2.5,
        lambda text, count, rate, on: count <= -3,
        lambda text, count, rate, on: rate < 1e-05,
        lambda text, count, rate, on: rate >= count,
        lambda text, count, rate, on: rate == 3,
        lambda text, count, rate, on: on == False,  # noqa: E712
    ],
)
def test_a_compiled_condition_and_its_else_decide_as_python_does(compare):
    @dsl.pipeline
    def branches(text: str, count: int, rate: float, on: bool):
        with dsl.If(compare(text, count, rate, on)):
            plain()
        with dsl.Else():
            plain()

    tasks = Spec(kubeflow.compile_pipeline(branches)).tasks()
    conditions = [task["triggerPolicy"]["condition"] for task, _ in tasks if "triggerPolicy" in task]
    for values in (("a && !(true)", 3, 3.0, True), ("false", -3, -4.5, False)):
        names = (f"pipelinechannel--{name}" for name in ("text", "count", "rate", "on"))
        inputs = dict(zip(names, values, strict=True))
        decided = [all(part.holds(inputs) for part in comparisons(each)) for each in conditions]
        assert decided == [compare(*values), not compare(*values)]


def test_quoted_text_in_a_condition_is_read_or_refused():
    (escaped,) = comparisons('''inputs.parameter_values['a'] == "it's \\"true\\""''')
    assert escaped.holds({"a": 'it\'s "true"'})
    with pytest.raises(InputError, match="cannot be read"):
        comparisons("inputs.parameter_values['a'] == 'it's'")


def test_ordering_a_number_as_text_is_warned_of(caplog):
    @dsl.pipeline
    def deep(depths: list):
        with dsl.ParallelFor(depths) as depth, dsl.If(depth > 9):
            plain()

    check_local(Spec(kubeflow.compile_pipeline(deep)), {})
    assert "compares with '9' as text" in caplog.text
