"""Running a stored task in this process. `behaviour/test_resume.py` has a search's trial."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write_files
from katib_bench import experiment

import tuneline
from tuneline import InputError, TaskFailed

SCRIPT = """
import sys
import tuneline

def divide(a, b):
    quotient = a / b
    return quotient

if len(sys.argv) == 1:
    tuneline.run(divide).run_async_map([{"a": 6, "b": 3}, {"a": 5, "b": 0}], id="batch").wait()
else:
    batch = tuneline.attach("batch")
    print("value", batch.rerun(0))
    batch.rerun(batch.failures()[0])
"""


def test_pdb_stops_at_a_breakpoint_that_was_added_to_the_script_since():
    write_files({"main.py": SCRIPT})
    subprocess.run([sys.executable, "main.py"], check=True)
    Path("main.py").write_text(SCRIPT.replace("    quotient =", "    breakpoint()\n    quotient ="))
    typed = "p ('first', a)\nc\np ('second', a)\nc\n"
    done = subprocess.run([sys.executable, "main.py", "again"], input=typed, capture_output=True, text=True)
    assert all(words in done.stdout for words in ("('first', 6)", "value 2.0", "('second', 5)")), done.stderr
    assert f'"{Path.cwd()}/main.py", line 7, in divide\n    quotient = a / b' in done.stderr
    assert done.stderr.endswith("ZeroDivisionError: division by zero\n")


def test_a_module_that_a_finalizer_imports_meanwhile_spoils_no_submission_or_rerun():
    importing = """
import gc, sys, types

def load(*_):
    name = f"late{len(sys.modules)}"
    sys.modules[name] = types.ModuleType(name)

for _ in range(5000):  # Enough for a collection to start while they are listed.
    load()
gc.callbacks.append(load)
"""
    write_files({"main.py": SCRIPT, "importing.py": importing})
    start = [sys.executable, "-c", "import importing, runpy; runpy.run_path('main.py', run_name='__main__')"]
    subprocess.run(start, check=True)
    done = subprocess.run([*start, "again"], capture_output=True, text=True)
    assert "value 2.0" in done.stdout, done.stderr


def test_a_command_runs_in_the_foreground_in_a_copy_of_its_files(capfd):
    write_files({"note": "stored"})
    batch = tuneline.map(["sh", "-c", "cat note; touch litter; exit {code}"], [{"code": 0}, {"code": 3}])
    batch.wait()
    Path("note").write_text("edited")
    assert batch.rerun("0") is None
    with pytest.raises(TaskFailed, match="exited with code 3"):
        batch.rerun(1)
    assert (capfd.readouterr().out, Path("litter").exists()) == ("storedstored", False)
    for task, words in [(None, "Say which task"), (2, "has no task 2"), (0.5, "is of type float")]:
        with pytest.raises(tuneline.TunelineError, match=words):
            batch.rerun(task)


def test_a_job_and_an_experiments_own_trial_run_here_and_several_hosts_do_not(capfd):
    job = tuneline.run(pow).run_async(2, 5)
    assert job.rerun() == job.result() == 32
    search = tuneline.KatibController().submit(experiment("own", "echo loss=0.$X", ["7"]))
    search.rerun(search.wait().best_trial)
    assert capfd.readouterr().out == "loss=0.7\n"

    job.run = job.run.model_copy(update={"options": job.run.options.model_copy(update={"hosts": 2})})
    with pytest.raises(InputError, match="spans several hosts"):
        job.rerun()
