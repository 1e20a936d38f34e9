"""TUNELINE_TEST_FAULTS is the number of interruptions in all, and TUNELINE_TEST_SEED picks which and when."""

import os
import random
import subprocess
import sys
from collections import Counter

import pytest
from helpers import REPO

TALLY = Counter()


class Chaos(random.Random):
    def share(self, fraction):
        """This test's part of the interruptions."""
        return max(1, round(int(os.environ.get("TUNELINE_TEST_FAULTS", 24)) * fraction))

    def count(self, fault):
        TALLY[fault] += 1


@pytest.fixture
def chaos(request):
    return Chaos(f"{os.environ.get('TUNELINE_TEST_SEED', 0)}/{request.node.name}")


@pytest.fixture
def spawn(workspace):
    """Starts Python programs, and kills those that are left."""
    started = []

    def start(*args, **options):
        env = os.environ | {"PYTHONPATH": str(REPO / "tests/support/project")}
        started.append(subprocess.Popen([sys.executable, *map(str, args)], env=env, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def pytest_terminal_summary(terminalreporter):
    if TALLY:
        terminalreporter.section(f"{TALLY.total()} interruptions")
        for fault, count in sorted(TALLY.items()):
            terminalreporter.write_line(f"{count:5}  {fault}")
