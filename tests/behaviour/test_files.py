"""What a task finds in its folder and its `Data`, and what is kept of its outputs, on every backend."""

import importlib
import os
from pathlib import Path

import pytest
from helpers import write_files

import tuneline

VANDAL = """
cat code.txt sub/kept "$1/a" "$1/linked/b" "$2"; echo; find . "$1/" | wc -l; test -d empty -a -d "$1/empty"
for file in code.txt "$1/a" "$2"; do printf X > "$file"; done
rm -r sub empty "$1/linked"; ln -s "$1" sub; mkdir -p new/deep;
touch new/deep/file "$1/new"; chmod a-w new/deep
"""


def test_each_task_finds_the_code_and_the_data_as_they_were_submitted(backend):
    write_files(
        {"code.txt": "1", "sub/kept": "2", "data/a": "3", "../far/b": "4", "one": "5", "go.sh": VANDAL}
    )
    os.mkdir("empty"), os.mkdir("data/empty"), os.symlink("../../far", "data/linked")
    row = {"folder": tuneline.Data("data"), "file": tuneline.Data("one")}
    batch = tuneline.map("sh -e go.sh {folder} {file}", args=[row] * 3, max_concurrent=1, tasks_per_pod=3)
    assert batch.wait().state == "SUCCEEDED"
    assert [batch.logs(index).split() for index in range(3)] == [["12345", "11"]] * 3


def test_a_missing_file_is_explained_and_include_sends_it(backend):
    write_files({".gitignore": "/data/\n", "data/a": "rows", "../shared/b": ""})
    batch = tuneline.map("cat {path}", {"path": ["data/a", "../shared/b", "typo"]}, canary=False)
    ignored, outside, typo = (task.message for task in batch.wait().tasks)
    assert "git ignores it. To send it, give include='data'" in ignored
    assert "../shared/b is outside the project" in outside and "snapshot" not in typo
    assert "leaves out data/" in batch.status().warnings[0]

    batch = tuneline.map("cat data/a", include="data")
    assert (batch.wait().warnings, batch.logs(0).strip()) == ([], "rows")


LINKS = """
mkdir saved; echo 1 > saved/epoch; cd "$TUNELINE_OUTPUT_DIR"; echo 2 > own
ln -s "$OLDPWD/saved/epoch" best; ln -s "$OLDPWD/saved" all; ln -s "$PWD/own" last;
ln -s nowhere gone; ln -s . loop
"""


def test_links_among_the_outputs_outlast_the_task(backend, tmp_path):
    batch = tuneline.map(["sh", "-ec", LINKS])
    warnings = " ".join(batch.wait().warnings)
    assert "output gone is left out" in warnings and "output loop is left out" in warnings
    for folder in (batch.jobs[0].download(), batch.jobs[0].download(tmp_path / "copy")):
        texts = [(folder / name).read_text().strip() for name in ("best", "all/epoch", "last")]
        assert texts == ["1", "1", "2"]


SAVES_ONCE = """
import os, pathlib, sys, time, psutil
attempts, outputs = (pathlib.Path(os.environ[f"TUNELINE_{name}_DIR"]) for name in ("CHECKPOINT", "OUTPUT"))
attempt = len(os.listdir(attempts))
assert all(link.read_text() == "saved" for link in attempts.iterdir())
pathlib.Path("epoch").write_text("saved")
(attempts / str(attempt)).symlink_to(os.path.abspath("epoch"))
if attempt == 0:
    (outputs / "best").write_text("first")
    next(up for up in psutil.Process().parents() if "tuneline.runtime.runner" in up.cmdline()).terminate()
    time.sleep(60)
sys.exit(attempt == 1)
"""


def test_a_pre_empted_attempts_outputs_outlast_a_failed_one_too(backend):
    Path("train.py").write_text(SAVES_ONCE)
    batch = tuneline.map("python3 train.py", retries=1)
    assert [(task.state, task.attempts) for task in batch.wait().tasks] == [("SUCCEEDED", 3)]
    assert (batch.jobs[0].download() / "best").read_text() == "first"


WRITES_AT_IMPORT = """
import os
os.makedirs("checkpoints")
def train(x):
    found = os.listdir("checkpoints")
    open(f"checkpoints/{x}", "w").close()
    return len(found)
"""


@pytest.mark.parametrize("reuse", [True, False])
def test_a_function_finds_what_its_module_wrote_and_not_what_another_trial_did(reuse):
    Path("model.py").write_text(WRITES_AT_IMPORT)
    space, options = {"x": tuneline.Choice([1, 2, 3])}, {"max_concurrent": 1, "reuse_workers": reuse}
    result = tuneline.tune("model:train", space, minimize="found", algorithm="grid", **options)
    assert [trial.metrics for trial in result.trials] == [{"found": 0}] * 3


def test_a_functions_exception_says_why_a_module_is_missing():
    write_files({".gitignore": "local.py", "local.py": ""})
    with pytest.raises(ModuleNotFoundError, match=r"include='local\.py'"):
        tuneline.run(code_dir=".")(importlib.import_module)("local")
