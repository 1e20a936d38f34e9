"""State that the script changed, and that cannot travel."""

import json
import subprocess
import sys
from pathlib import Path

MODULE = """
import functools

@functools.cache
def settings():
    return {"epochs": 1}

@functools.cache
def untouched():
    return {"depth": 2}

def pair():
    scale = 1
    def get():
        return scale
    def put(value):
        nonlocal scale
        scale = value
    return get, put

get_scale, set_scale = pair()
"""
SCRIPT = """
import json, tuneline, options
options.settings()["epochs"] = 30
options.untouched()
options.set_scale(7)
job = tuneline.run(lambda: options.settings()["epochs"] * options.get_scale()).run_async()
print(json.dumps(job.wait().warnings))
"""


def test_a_cache_or_a_closure_that_differs_in_the_task_is_named():
    Path("options.py").write_text(MODULE)
    Path("run.py").write_text(SCRIPT)
    [warning] = json.loads(subprocess.check_output([sys.executable, "run.py"]))
    assert "options.settings()['epochs'] is 1" in warning and "options.get_scale.<scale> is 1" in warning
    assert "untouched" not in warning
