"""A trial of a population starts from its parent's checkpoint."""

import pytest
from made import TRAINER

from tuneline.layout import RunFolder
from tuneline.outcomes import PAUSED, SUCCEEDED
from tuneline.records import Run, Task, TaskInput
from tuneline.runtime.task_folders import TaskFolders
from tuneline.settings import Settings
from tuneline.store import Store


@pytest.mark.parametrize("claim", [False, True])
def test_children_get_copies_and_a_later_attempt_keeps_its_own(claim, tmp_path, monkeypatch):
    if claim:
        monkeypatch.setenv("TUNELINE_CHECKPOINT_ROOT", str(tmp_path / "claim"))
    folder = RunFolder(Store(str(tmp_path / "store")), "pbt")
    run = Run(id="pbt", kind="experiment", created=0, settings=Settings(), work=TRAINER)

    def train(name, parent, attempt=1, outcome=SUCCEEDED):
        folders = TaskFolders(
            folder, run, Task(index=0, name=name, attempt=attempt, input=TaskInput()), tmp_path
        )
        folders.join_population(parent)
        folders.prepare()
        with (folders.checkpoints / "lineage").open("a") as file:
            file.write(name)
        folders.keep(outcome)
        return (folders.checkpoints / "lineage").read_text()

    assert [train("a", ""), train("b", "a"), train("c", "a", outcome=PAUSED)] == ["a", "ab", "ac"]
    assert [train("c", "a", attempt=2), train("d", "absent")] == ["acc", "d"]
