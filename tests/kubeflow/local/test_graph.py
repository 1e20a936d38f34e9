"""A local run follows a server's rules for values, loops, branches, failures and artifacts."""

from pathlib import Path
from typing import List, NamedTuple, Optional  # noqa: UP035 (KFP reads the types of items from these)

import pytest
from kfp import dsl

from tuneline import TunelineError, kubeflow

step = dsl.component(base_image="python:3.11")


@step
def note(text: str, value: Optional[int] = None, fail: bool = False) -> str:  # noqa: UP045
    text = text if value is None else f"{text} {value!r}"
    with open("notes", "a") as notes:
        print(text, file=notes)
    if fail:
        raise SystemExit(f"no good: {text}")
    return text


@step
def show(values: list) -> str:
    return repr(values)


@step
def settings() -> List[dict]:  # noqa: UP006
    return [{"depth": 3, "on": True}, {"depth": 4, "on": False}]


@step
def clean_up(result: str = "no result"):
    with open("notes", "a") as notes:
        print("clean-up:", result, file=notes)


@step
def report(status: dsl.PipelineTaskFinalStatus):
    with open("notes", "a") as notes:
        print(status.state, file=notes)


def run(pipeline, **values):
    return kubeflow.run_pipeline(pipeline, values).outputs


def notes():
    return Path("notes").read_text().splitlines()


def test_a_text_output_named_params_stays_text():
    @dsl.pipeline
    def named() -> NamedTuple("Outputs", [("params", str)]):
        return NamedTuple("Outputs", [("params", str)])(note(text="3.10").output)

    assert run(named) == {"params": "3.10"}


def test_values_keep_their_types_through_loops_branches_and_inner_pipelines():
    @dsl.pipeline
    def inner(text: str, missing: Optional[int] = None) -> str:  # noqa: UP045
        return note(text=text, value=missing).output

    @dsl.pipeline
    def outer(epochs: int = 3, rate: float = 2.5, nothing: List[str] = []) -> str:  # noqa: B006, UP006
        with dsl.If(epochs > rate):
            larger = inner(text=f"model-{epochs}")
        with dsl.Else():
            smaller = note(text="smaller")
        name = dsl.OneOf(larger.output, smaller.output)
        with dsl.ParallelFor(settings().output) as item, dsl.If(item.depth == 3):
            each = note(text=name, value=item.depth)
        with dsl.ParallelFor(nothing) as word:
            never = note(text=word)
        note(text=show(values=dsl.Collected(never.output)).output)
        return show(values=dsl.Collected(each.output)).output

    assert run(outer) == {"Output": "['model-3 3']"}
    assert sorted(notes()) == ["[]", "model-3", "model-3 3"]


def test_nested_loops_are_collected_flat_and_in_order():
    @dsl.pipeline
    def grid(rows: List[str]) -> List[str]:  # noqa: UP006
        with dsl.ParallelFor(rows) as row, dsl.ParallelFor([1, 2], parallelism=1) as column:
            cell = note(text=row, value=column)
        return dsl.Collected(cell.output)

    assert run(grid, rows=["a", "b"]) == {"Output": ["a 1", "a 2", "b 1", "b 2"]}


def test_after_a_failure_and_its_retries_only_clean_up_and_unrelated_steps_run():
    @dsl.pipeline
    def inner() -> str:
        return note(text="train", fail=True).output

    @dsl.pipeline
    def outer():
        with dsl.ExitHandler(report()):
            trained = inner().set_retry(1)
            clean_up(result=trained.output).ignore_upstream_failure()
            deployed = note(text="deploy").after(trained)
            clean_up(result=deployed.output).ignore_upstream_failure()
            note(text="unrelated")

    with pytest.raises(TunelineError, match="failed at the step note: no good: train"):
        run(outer)
    assert sorted(notes()) == ["FAILED", "clean-up: no result", "train", "train", "unrelated"]
    assert notes()[-1] == "FAILED"


def test_a_step_changes_only_its_own_copy_of_an_artifact_but_shares_the_workspace():
    @step
    def spoil(data: dsl.Input[dsl.Dataset], same: dsl.Output[dsl.Dataset], folder: str) -> str:
        with open(data.path, "w") as file, open(f"{folder}/note", "w") as kept:
            file.write("spoilt")
            kept.write(data.metadata["tag"])
        same.uri = data.uri
        return f"{folder}/note"

    @step
    def read(data: dsl.Input[dsl.Dataset], path: str) -> list:
        with open(data.path) as file, open(path) as kept:
            return [file.read(), kept.read()]

    @dsl.pipeline(pipeline_config=dsl.PipelineConfig(workspace=dsl.WorkspaceConfig(size="1Gi")))
    def files(name: str, version: int = 2) -> list:
        data = dsl.importer(f"{name}.txt", dsl.Dataset, metadata={"tag": f"v{version}"})
        spoilt = spoil(data=data.output, folder=dsl.WORKSPACE_PATH_PLACEHOLDER)
        return read(data=spoilt.outputs["same"], path=spoilt.outputs["Output"]).output

    Path("data.txt").write_text("whole")
    assert run(files, name="data") == {"Output": ["whole", "v2"]}


def test_a_metric_that_kfp_cannot_hold_is_named():
    @step
    def score(metrics: dsl.Output[dsl.Metrics]):
        metrics.log_metric("precision", float("nan"))

    with pytest.raises(TunelineError, match=r"at the step score: metrics\['precision'\] is nan"):
        run(score)


def test_a_placeholder_is_filled_in_only_as_a_whole_value(caplog):
    @dsl.pipeline
    def named():
        first = note(text=dsl.PIPELINE_TASK_NAME_PLACEHOLDER)
        note(text=f"in {dsl.PIPELINE_JOB_ID_PLACEHOLDER}").after(first)

    run(named)
    assert notes() == ["note", "in {{$.pipeline_job_uuid}}"]
    assert "stays as text" in caplog.text


def test_a_step_waits_for_the_one_that_gives_its_resources():
    @dsl.pipeline
    def sized():
        clean_up(result="sized").set_cpu_limit(note(text="2").output)

    run(sized)
    assert notes() == ["2", "clean-up: sized"]


@pytest.mark.parametrize(("wanted", "output"), [("yes", ["yes"]), ("no", [])])
def test_what_a_pipeline_collects_from_a_branch_is_a_list(wanted, output):
    @dsl.pipeline
    def maybe(wanted: str) -> List[str]:  # noqa: UP006
        with dsl.If(wanted == "yes"):
            chosen = note(text=wanted)
        return dsl.Collected(chosen.output)

    assert run(maybe, wanted=wanted) == {"Output": output}
