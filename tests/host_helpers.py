"""Following a multi-host job of tests/project/host_tasks.py from outside."""

import re

from helpers import eventually


def announced(job, what, hosts):
    """Wait until `hosts` hosts have announced `what`. Returns `(child, runner)` process ids by host."""

    def found():
        assert not job.status().state.final, job.logs()
        pattern = rf"\[host (\d+)\] {what}: rank \d+ of {hosts}, child (\d+), runner (\d+)"
        pids = {
            int(host): (int(child), int(runner)) for host, child, runner in re.findall(pattern, job.logs())
        }
        return pids if len(pids) == hosts else None

    return eventually(found, timeout=300)


def events(job):
    return [(each.reason, each.hosts, each.steps_lost or 0) for task in job.status().tasks for each in task.events]
