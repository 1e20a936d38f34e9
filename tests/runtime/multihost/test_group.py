"""Two hosts' groups on one store, which one of them cannot always reach."""

import threading
from contextlib import ExitStack

import pytest
from helpers import eventually

from tuneline.runtime.multihost import group, liveness
from tuneline.runtime.multihost.group import Group
from tuneline.runtime.multihost.plans import Heartbeat, Shape
from tuneline.store import Store

TURN = 0.05
TURNS_OF_SILENCE = 20


class HangingStore(Store):
    """Its requests hang while `reachable` is clear."""

    def __init__(self, url):
        self.reachable, self.turns = threading.Event(), 0
        self.reachable.set()
        super().__init__(url)

    def _errors(self, verb, key):
        self.reachable.wait()
        self.turns += verb == "read" and "/plan-" in key
        return super()._errors(verb, key)


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    """The groups and stores of two running hosts. A turn counts as `TURN` seconds, however long it takes."""
    monkeypatch.setattr(group, "_BEAT_SECONDS", TURN)
    monkeypatch.setattr(liveness, "ASK_AFTER_SECONDS", 3 * TURN)
    monkeypatch.setattr(liveness, "SILENCE_SECONDS", TURNS_OF_SILENCE * TURN)
    stores = [HangingStore(str(tmp_path)) for _ in range(2)]
    with ExitStack() as stack:
        groups = []
        for host, store in enumerate(stores):
            each = Group(store, "attempt", Shape(2, 1), host, "127.0.0.1", tmp_path / "progress", False)
            groups.append(stack.enter_context(each))
            stack.callback(store.reachable.set)
        eventually(lambda: all(each.plan.action == "run" for each in groups))
        yield groups, stores


@pytest.mark.parametrize(("cut_off", "other"), [(0, 1), (1, 0)], ids=["leader", "follower"])
def test_a_host_whose_requests_to_the_store_hang_is_not_lost(hosts, cut_off, other):
    groups, stores = hosts
    stores[cut_off].reachable.clear()
    until = stores[other].turns + 1.5 * TURNS_OF_SILENCE
    eventually(lambda: stores[other].turns > until)
    assert (groups[other].plan.action, groups[other].plan.number) == ("run", 1)


def test_a_host_that_stays_cut_off_is_left_behind(hosts, monkeypatch):
    groups, stores = hosts
    monkeypatch.setattr(liveness, "CUT_OFF_SECONDS", TURNS_OF_SILENCE * TURN)
    stores[1].reachable.clear()
    eventually(lambda: groups[0].plan.action == "stop")


def test_a_new_runner_at_a_dead_hosts_address_does_not_keep_it_alive(hosts):
    groups, _ = hosts
    dead = Heartbeat(runner="dead", pid=1, coordinator="", endpoint=groups[1].beat.endpoint)
    watcher = liveness.Liveness(1)
    eventually(lambda: not watcher.alive(0, dead, 2 * TURN))
    watcher.close()
