"""The `load_dataset` component."""

from typing import NamedTuple

from kfp.dsl import Dataset, Output

from tuneline.components._component import component


@component
def load_dataset(
    source: str,
    dataset: Output[Dataset],
    code: str = "",
    run_id: str = "",
    step_name: str = "",
) -> NamedTuple("Outputs", [("fingerprint", str)]):  # type: ignore[valid-type]
    """Copy data into a Dataset, so that every later step of the run sees the same bytes.

    Args:
        source: A file, a folder, a bucket URL, or a `module:function` that fills the folder it is given.
        dataset: The copy.
        code: The hash of a code snapshot. Empty: the code is importable where it runs.
        run_id: Filled in by tuneline.
        step_name: Filled in by tuneline.

    Returns:
        fingerprint: A hash of the data's names and contents.
    """
    inputs = dict(locals())
    from tuneline.kubeflow.steps import datasets, run_step

    return run_step(datasets.load_dataset, inputs)
