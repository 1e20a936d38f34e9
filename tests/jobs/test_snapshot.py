"""What a snapshot of the project holds, and what it leaves out."""

import os
import shutil
import subprocess
import zipfile

import pytest
from helpers import TUNELINE, cli, cli_json, write_files

import tuneline
from tuneline.jobs.project_files import project_root
from tuneline.jobs.snapshot import pack_snapshot, upload_snapshot
from tuneline.reports import write_csv, write_report
from tuneline.runtime.staging import snapshot_key
from tuneline.store import Store


def packed(*include, arguments=""):
    snapshot = pack_snapshot(Store(".tuneline"), ".", include=include, arguments=arguments)
    return set(zipfile.ZipFile(snapshot.file).namelist()) - {".gitignore"}, "\n".join(snapshot.warnings)


def test_a_snapshot_holds_code_and_nothing_secret(workspace):
    kept = {
        ".gitignore": "*.log\n/out/\n",
        "a é.py": "",
        "sub/.gitignore": "!keep.log\n",
        "sub/keep.log": "",
        "sub/out/x": "",
    }
    write_files(kept)
    write_files(
        dict.fromkeys(
            [
                "x.log",
                "out/x",
                ".env",
                "sub/.env.prod",
                "tls.key",
                "env/pyvenv.cfg",
                "env/lib/x.py",
                "kept/x",
            ],
            "",
        )
    )
    write_files(
        {
            "sa.json": '{"private_key": "-----BEGIN PRIVATE KEY"}',
            "deploy": "-----BEGIN OPENSSH PRIVATE KEY-----\n",
        }
    )
    os.symlink(".env", "settings.txt")
    os.symlink(workspace, "sub/loop")
    store = Store(str(workspace / "kept"))
    digest = upload_snapshot(store, ".")
    assert set(zipfile.ZipFile(store.local_path(snapshot_key(digest))).namelist()) == set(kept)

    os.utime("a é.py", (0, 0))
    assert upload_snapshot(store, ".") == digest
    write_files({"a é.py": "changed"})
    assert upload_snapshot(store, ".") != digest
    write_files({"setup.cfg": "", "pkg/inner/__init__.py": ""})
    assert project_root(workspace / "pkg" / "inner") == workspace


def test_an_oversized_snapshot_names_its_largest_files():
    with open("weights.bin", "wb") as file:
        file.truncate(101 << 20)
    assert "101.0 MiB  weights.bin" in cli("map", "--", "true", code=2).stderr


@pytest.fixture
def project():
    names = "train.py local.yaml data/a.csv data/deep/b.csv data/.env wandb/x x.log vocab.key ../other/c"
    write_files(dict.fromkeys(names.split(), "") | {".gitignore": "data\n*.yaml\n*.csv\nwandb\n*.log\n"})


@pytest.mark.parametrize(
    ("include", "added", "warned"),
    [
        ([], [], "leaves out data/, local.yaml: git ignores it"),
        (["data"], ["data/a.csv", "data/deep/b.csv"], "leaves out local.yaml:"),
        (["data/deep/b.csv", "*.yaml"], ["data/deep/b.csv", "local.yaml"], "leaves out data/a.csv:"),
        (["**/*.csv", "!data/deep", "!local.yaml"], ["data/a.csv"], ""),
        (["!data", "!*.yaml", "!absent", "vocab.key"], ["vocab.key"], ""),
    ],
)
def test_include_adds_what_git_ignores_and_the_rest_gets_a_warning(project, include, added, warned):
    names, warnings = packed(*include)
    assert names == {"train.py", *added}
    assert warned in warnings and bool(warnings) == bool(warned)


@pytest.mark.parametrize(
    ("include", "words"),
    [("dtaa", "nothing in"), ("../other", "outside the project"), ("data/.env", "env_file="), (3, "a path")],
)
def test_what_cannot_be_included_is_refused(project, include, words):
    with pytest.raises(tuneline.InputError, match=words):
        tuneline.map("true", include=include)
    assert not os.path.exists(".tuneline")


def test_include_comes_from_the_flag_or_else_from_the_profile(project, monkeypatch):
    write_files({"tuneline.toml": 'include = ["local.yaml"]', "sub/x": ""})
    assert cli_json("map", "--include", "data", "--", "sh", "-c", "test -d data -a ! -e local.yaml")
    monkeypatch.chdir("sub")
    assert cli_json("map", "--code-dir", "..", "--", "test", "-e", "local.yaml")


def test_other_omissions_get_a_warning_if_the_code_mentions_them():
    write_files({".env": "", "vocab.key": "", "credentials/__init__.py": "", "train.py": "key = vocab.key"})
    assert packed() == ({"credentials/__init__.py", "train.py"}, "")
    write_files({"train.py": "import dotenv"})
    os.symlink("unmounted", "corpus")
    warnings = packed(arguments="--vocab=vocab.key")[1]
    assert all(words in warnings for words in ("env_file=", "include='vocab.key'", "corpus: it is a link"))


def test_what_tuneline_wrote_is_no_change_of_code(workspace):
    write_files({"go.sh": 'echo 1 > "$TUNELINE_OUTPUT_DIR/model"'})

    def submit():
        return tuneline.map("sh go.sh", id="same")

    (batch := submit()).wait()
    write_report(batch, "reports/today.html"), write_csv(batch, "tasks.csv"), batch.jobs[0].download("best")
    tuneline.map("true", store="another").wait()
    os.unlink("another/.gitignore")
    cli("pipeline", "compile", "retrain", "-o", "retrain.yaml")
    with open("status.json", "w") as file:
        subprocess.run([*TUNELINE, "status", "same", "--json"], stdout=file, check=True)
    with open("sweep.txt", "w") as file:
        done = subprocess.run([*TUNELINE, "map", "--", "test", "!", "-e", "sweep.txt"], stdout=file)
    assert done.returncode == 0 and packed() == ({"go.sh"}, "") and submit().id == "same"
    assert "include='best/model'" in packed(arguments="best/model")[1]

    shutil.copy2("best/model", "mine")
    with open("tasks.csv", "a") as file:
        file.write("edited")
    assert packed("best")[0] == {"go.sh", "mine", "tasks.csv", "best/model"}
