"""The leader's decisions, for the races and sizes that real processes cannot be made to show."""

from tuneline.records import State
from tuneline.runtime.multihost.plans import (
    MOST_QUICK_RESTARTS,
    SETTLE_SECONDS,
    ChildEnd,
    Heartbeat,
    Plan,
    Shape,
    View,
)

GLOO = "ValueError: UNKNOWN: Gloo all-reduce failed"


def beat(host, failure=None, at=0, **fields):
    report = failure and ChildEnd(generation=1, time=at, state=State.FAILED, message=failure, exit_code=1)
    return Heartbeat(
        **{"runner": f"r{host}", "pid": 1, "coordinator": f"h{host}:1", "report": report} | fields
    )


def running(hosts, **fields):
    members = {host: f"r{host}" for host in range(hosts)}
    return Plan(number=1, action="run", generation=1, began=0, members=members, **fields)


def decide(shape, plan, beats, dead=(), now=1):
    return View(shape, plan, dict(enumerate(beats)), set(range(len(beats))) - set(dead), now).decide()


def test_a_failure_is_not_judged_until_every_host_has_spoken_or_is_dead():
    shape, beats = (
        Shape(2, 2),
        [beat(0, "OSError: mine", step=9, saved_step=6), beat(1, step=8, saved_step=6)],
    )
    stop = decide(shape, running(2), beats)
    assert stop.action == "stop"
    assert decide(shape, stop, beats) is None
    waiting = decide(shape, stop, beats, dead=[1])
    assert (waiting.action, waiting.events[0].reason, waiting.events[0].steps_lost) == ("wait", "HostLost", 3)


def test_the_users_exception_is_blamed_even_if_its_echo_is_reported_first():
    plan = decide(Shape(2, 1), running(2), [beat(0, GLOO, at=1), beat(1, "KeyError: 'mine'", at=2)])
    assert (plan.action, plan.committer, plan.events) == ("finish", 1, [])


def test_a_broken_connection_between_live_hosts_restarts_them():
    assert decide(Shape(2, 2), running(2), [beat(0, GLOO), beat(1, GLOO)]).action == "wait"


def test_a_replaced_runner_is_a_loss_although_its_host_is_alive():
    plan = decide(Shape(2, 2), running(2), [beat(0, GLOO), beat(1, runner="new")])
    assert plan.events[0].message.startswith("Host 1 was lost.")


def test_hosts_take_part_in_whole_slices():
    beats = [beat(host, ready=0) for host in range(4)]
    shape, first = Shape(4, 2, slice_hosts=2), Plan(began=0)
    assert decide(shape, first, beats, dead=[0]) is None
    plan = decide(shape, first, beats, dead=[0], now=SETTLE_SECONDS)
    assert ([*plan.members], plan.coordinator, plan.events[0].reason) == ([2, 3], "h2:1", "HostMissing")
    assert decide(shape, plan, beats, dead=[0], now=999) is None
    assert decide(shape, plan, beats, now=999).action == "stop"


def test_only_restarts_in_quick_succession_are_bounded():
    plan, beats = running(2, quick_restarts=MOST_QUICK_RESTARTS - 1), [beat(0, GLOO), beat(1)]
    assert "quick succession" in decide(Shape(2, 2), plan, beats, dead=[1]).failure
    assert decide(Shape(2, 2), plan, beats, dead=[1], now=3600).action == "wait"


def test_the_work_is_done_again_if_the_host_that_must_commit_is_lost():
    finish = running(2).then("finish", committer=0)
    assert decide(Shape(2, 2), finish, [beat(0), beat(1)]) is None
    assert decide(Shape(2, 2), finish, [beat(0, committed=True), beat(1)], dead=[0]) is None
    assert decide(Shape(2, 2), finish, [beat(0), beat(1)], dead=[0]).action == "wait"
