"""A summary that is written in pages reads as the whole, at the cost of what changed."""

import random

import pytest

from tuneline import SetupError
from tuneline.layout import RunFolder
from tuneline.records import RunStatus, State, TaskStatus
from tuneline.store import Store


class Metered(Store):
    moved = 0

    def get(self, key, span=None):
        self.moved += len(data := super().get(key, span))
        return data

    def put(self, key, data, **options):
        self.moved += len(data)
        super().put(key, data, **options)


def folder():
    return RunFolder(Metered("store"), "run")


def status_of(count):
    tasks = [TaskStatus(index=index, name=str(index)) for index in range(count)]
    return RunStatus(id="run", kind="batch", created=0, state=State.RUNNING, tasks=tasks)


def test_every_client_sees_what_was_written_whenever_it_looks():
    chance, status = random.Random(0), status_of(60)
    writer, eager, lazy = folder().summary_writer(), folder().summary_reader(), folder().summary_reader()
    assert eager.read() is None
    for turn in range(150):
        status.tasks.append(TaskStatus(index=len(status.tasks), name="new"))
        for task in chance.sample(status.tasks, chance.randrange(9)):
            task.state, task.attempts = chance.choice(list(State)), chance.randrange(2)
        if turn == 70:
            writer = folder().summary_writer()  # Another driver takes over.
        writer.write(status)
        assert eager.read() == status
        if turn % 37 == 0:
            assert lazy.read() == folder().summary() == status
    assert folder().store.list(folder().pages_prefix)
    status.state = State.SUCCEEDED
    writer.write(status)
    assert eager.read() == lazy.read() == status
    assert folder().store.list("runs") == [folder().summary_key]


def test_a_change_costs_the_same_in_a_run_of_any_size():
    def cost(count):
        status, written, read = status_of(count), folder(), folder()
        writer, reader = written.summary_writer(), read.summary_reader()
        writer.write(status)
        reader.read()
        written.store.moved = read.store.moved = 0
        for task in status.tasks[:64]:
            task.state = State.SUCCEEDED
            writer.write(status)
            latest = reader.read()
        costs, read.store.moved = (written.store.moved, read.store.moved), 0
        assert reader.read() is latest and read.store.moved < 100
        return costs

    assert cost(3000) == pytest.approx(cost(100), rel=0.05)


def test_a_page_that_is_missing_is_damage_and_not_fewer_tasks():
    folder().summary_writer().write(status_of(50))
    folder().store.delete_tree(folder().pages_prefix)
    with pytest.raises(SetupError, match=r"000000\.json is damaged"):
        folder().summary()
