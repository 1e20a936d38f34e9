"""What the hosts of one attempt do next, as a pure function of what they last said.

Each host keeps one `Heartbeat` in the store. The leader turns them into numbered `Plan`s, which cycle
through wait, run and stop, and end in finish. One turn of it is a generation: a fresh child on each member.
"""

import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from tuneline.outcomes import Reason, State
from tuneline.records import Event, Model, Record

MOST_KILLS = 5
MOST_QUICK_RESTARTS = 20
QUICK_SECONDS = 300.0
SETTLE_SECONDS = 30.0  # How long fewer hosts wait for the rest at first, and run before they grow.
SAVE_SECONDS = 120.0  # Before growing,
LEAVING_SECONDS = 25.0  # and before shrinking, which is just longer than the host that leaves has.

_ENDS_ALL_HOSTS = (Reason.EARLY_STOPPED, Reason.PAUSED, Reason.TIMEOUT, Reason.NO_ACCELERATOR)
_PEER_ERROR = re.compile(r"gloo|nccl|coordination.?service|connection (reset|closed) by peer", re.IGNORECASE)


class ChildEnd(Model):
    """How a host's child ended."""

    generation: int
    time: float
    state: State
    reason: Reason | None = None
    message: str = ""
    exit_code: int | None = None

    @property
    def killed(self) -> bool:
        return self.reason is not Reason.RESTARTED and self.exit_code in (
            128 + signal.SIGKILL,
            128 + signal.SIGTERM,
        )

    @property
    def blames_peer(self) -> bool:
        """JAX answers a lost peer with an error from the collectives library, or with an abort."""
        return self.exit_code == 128 + signal.SIGABRT or bool(_PEER_ERROR.search(self.message))


class Heartbeat(Record):
    runner: str  # New whenever the host's runner starts.
    pid: int
    coordinator: str  # An address and a free port, in case this host comes first.
    endpoint: tuple[str, int] | None = None  # Where its runner answers, should the heartbeat stop.
    tick: int = 0
    ready: int = -1  # The plan during which it was last seen idle.
    leaving: bool = False
    gone: bool = False
    committed: bool = False
    step: int | None = None
    saved_step: int = 0
    report: ChildEnd | None = None


class Plan(Record):
    number: int = 0
    action: Literal["wait", "run", "stop", "finish"] = "wait"
    generation: int = 0
    began: float
    members: dict[int, str] = Field(default_factory=dict)  # Host to runner; ranks follow the hosts' order.
    coordinator: str = ""
    grace: float = 0.0
    committer: int | None = None
    failure: str | None = None  # Why the hosts gave up restarting.
    events: list[Event] = Field(default_factory=list)
    growth_cost: int | None = 0  # The steps lost by stopping in order to grow.
    kills: int = 0
    quick_restarts: int = 0

    def then(self, action: str, **changes: Any) -> "Plan":
        return self.model_copy(update={"number": self.number + 1, "action": action, **changes})


@dataclass(frozen=True)
class Shape:
    hosts: int
    min_hosts: int
    slice_hosts: int = 1  # Hosts join and leave in whole slices.


@dataclass(frozen=True)
class View:
    """What the leader knows. `beats` has the last words of dead hosts too."""

    shape: Shape
    plan: Plan
    beats: Mapping[int, Heartbeat]
    alive: set[int]
    now: float

    def decide(self) -> Plan | None:
        """The next plan, or None if it is too early for one."""
        if self.plan.action == "wait":
            return self._start()
        if self.plan.action == "finish":
            safe = self.plan.committer in self._present or any(beat.committed for beat in self.beats.values())
            return None if safe else self._restart("was lost", self._absent)
        if self._present <= self._reports.keys():
            return self._judge()
        return self._stop() if self.plan.action == "run" else None

    @property
    def _present(self) -> set[int]:
        """The members whose runner is still the one that began this generation."""
        members = self.plan.members
        return {host for host in self.alive if self.beats[host].runner == members.get(host)}

    @property
    def _absent(self) -> set[int]:
        return self.plan.members.keys() - self._present

    @property
    def _spoken(self) -> dict[int, Heartbeat]:
        return {host: beat for host, beat in self.beats.items() if beat.runner == self.plan.members.get(host)}

    @property
    def _reports(self) -> dict[int, ChildEnd]:
        reports = {host: beat.report for host, beat in self._spoken.items() if beat.report}
        return {host: report for host, report in reports.items() if report.generation == self.plan.generation}

    @property
    def _leaving(self) -> set[int]:
        return {host for host, beat in self._spoken.items() if beat.leaving}

    @property
    def _staying(self) -> set[int]:
        return {host for host in self.alive if not self.beats[host].leaving}

    def _whole_slices(self, hosts: set[int]) -> list[int]:
        size = self.shape.slice_hosts
        slices = (range(first, first + size) for first in range(0, self.shape.hosts, size))
        return [host for members in slices if hosts.issuperset(members) for host in members]

    def _start(self) -> Plan | None:
        plan, hosts = self.plan, self._whole_slices(self._staying)
        settling = plan.generation == 0 and self.now - plan.began < SETTLE_SECONDS
        if len(hosts) < (self.shape.hosts if settling else self.shape.min_hosts):
            return None
        if any(self.beats[host].ready != plan.number for host in hosts):
            return None  # A fresh answer tells a live host from one that has only just died.
        events = plan.events
        before = plan.events[-1].hosts if plan.events else self.shape.hosts
        if len(hosts) > before:
            joined = {host for host in hosts if self.beats[host].runner != plan.members.get(host)}
            who = f"{_names(joined)} joined. " if joined else ""
            message = f"{who}Training goes on with {len(hosts)} of {self.shape.hosts} hosts."
            events = [*events, self._event("HostJoined", message, len(hosts), plan.growth_cost)]
        elif len(hosts) < before:
            message = f"Starting with {len(hosts)} of {self.shape.hosts} hosts; the rest may join later."
            events = [*events, self._event("HostMissing", message, len(hosts), None)]
        return plan.then(
            "run",
            generation=plan.generation + 1,
            began=self.now,
            members={host: self.beats[host].runner for host in hosts},
            coordinator=self.beats[hosts[0]].coordinator,
            events=events,
        )

    def _stop(self) -> Plan | None:
        plan, reports = self.plan, self._reports.values()
        if self._leaving:
            return plan.then("stop", grace=0.0 if self._absent else LEAVING_SECONDS)
        if self._absent or any(report.state is not State.SUCCEEDED for report in reports):
            return plan.then("stop", grace=0.0)  # Without one host, the others can save nothing.
        under_way = self.now - plan.began > SETTLE_SECONDS or any(beat.step for beat in self._spoken.values())
        if under_way and not reports and len(self._whole_slices(self._staying)) > len(plan.members):
            return plan.then("stop", grace=SAVE_SECONDS)
        return None

    def _judge(self) -> Plan:
        """Every member has now spoken or is dead, so a failure with no loss beside it is the user's."""
        plan, first = self.plan, min(self.plan.members)
        reports = dict(sorted(self._reports.items(), key=lambda item: item[1].time))
        succeeded = {host for host, report in reports.items() if report.state is State.SUCCEEDED}
        if succeeded == plan.members.keys() and first in self._present:
            return plan.then("finish", committer=first)
        for host, report in reports.items():
            if report.reason in _ENDS_ALL_HOSTS and host in self._present:
                return plan.then("finish", committer=host)
        if leaving := self._leaving:
            return self._restart("was pre-empted", leaving | self._absent, reason="HostPreempted")
        if absent := self._absent:
            return self._restart("was lost", absent)
        failed = [
            host
            for host, report in reports.items()
            if host not in succeeded and report.reason is not Reason.RESTARTED
        ]
        if not failed:
            return plan.then("wait", growth_cost=self._steps_lost)  # It was stopped in order to grow.
        if killed := {host for host in failed if reports[host].killed}:
            return self._restart("was killed", killed, kill=True)
        if own := [host for host in failed if not reports[host].blames_peer]:
            return plan.then("finish", committer=own[0])
        return self._restart("lost contact with the others", {failed[0]}, kill=True)

    def _restart(self, what: str, hosts: set[int], *, reason: str = "HostLost", kill: bool = False) -> Plan:
        plan, shape = self.plan, self.shape
        kills = plan.kills + kill
        quick = plan.quick_restarts + 1 if self.now - plan.began < QUICK_SECONDS else 0
        cause = f"{_names(hosts)} {what.replace('was', 'were') if len(hosts) > 1 else what}."
        left = len(self._whole_slices(self._staying))
        if (kills >= MOST_KILLS or quick >= MOST_QUICK_RESTARTS) and self._present:
            committer = min(self._present & hosts or self._present)
            count = f"{kills} times" if kills >= MOST_KILLS else f"{quick} times in quick succession"
            failure = (
                f"{cause} Training has now been interrupted {count}; check the hosts' memory and network."
            )
            return plan.then("finish", committer=committer, failure=failure)
        if left >= shape.min_hosts:
            message = f"{cause} Training goes on with {left} of {shape.hosts} hosts."
        else:
            message = f"{cause} Waiting for {shape.min_hosts} hosts; {left} can run now."
        events = [*plan.events, self._event(reason, message, left, self._steps_lost)]
        return plan.then(
            "wait", events=events, kills=kills, quick_restarts=quick, failure=None, growth_cost=0
        )

    @property
    def _steps_lost(self) -> int | None:
        beats = [beat for beat in self._spoken.values() if beat.step is not None]
        if not beats:
            return None
        return max(0, max(beat.step or 0 for beat in beats) - max(beat.saved_step for beat in beats))

    def _event(self, reason: str, message: str, hosts: int, steps_lost: int | None) -> Event:
        return Event(time=self.now, reason=reason, message=message, hosts=hosts, steps_lost=steps_lost)


def _names(hosts: set[int]) -> str:
    return f"Host{'s' * (len(hosts) > 1)} {', '.join(map(str, sorted(hosts)))}"
