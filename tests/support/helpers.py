"""What tests of every kind share."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tuneline.jobs.local.processes import marked

REPO = Path(__file__).resolve().parents[2]
TUNELINE = [sys.executable, "-m", "tuneline"]


def cli(*args, code=0, **options):
    """Run the command line as a user would; check its exit code, and that it shows no traceback of ours."""
    done = subprocess.run([*TUNELINE, *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    assert "tuneline/cli/main.py" not in done.stderr, done.stderr
    return done


def cli_json(command, *args, **options):
    return json.loads(cli(*command.split(), "--json", *args, **options).stdout)


def eventually(probe, timeout=120):
    """Return the probe's first true value. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


def shared(name):
    """A folder of reference material beside the clone; the test is skipped without it."""
    folder = REPO.parent / "shared" / name
    if not folder.exists():
        pytest.skip(f"../shared/{name} is not beside this clone")
    return folder


def processes_of(run_id):
    """The live processes of a local run: its driver, its runners and all that they started."""
    return [process for process, _ in marked(f"{run_id}-")]


def role_of(process):
    """`driver`, `runner`, `child`, or None for the user's own processes and those that have gone."""
    with suppress(psutil.Error):
        modules = [word for word in process.cmdline() if word.startswith("tuneline.")]
        return modules[0].rpartition(".")[2].replace("worker", "child") if modules else None


def kill(run_id, *roles):
    for process in processes_of(run_id):
        if role_of(process) in roles:
            with suppress(psutil.NoSuchProcess):
                process.kill()


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
