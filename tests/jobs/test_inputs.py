"""Settings, snapshots and mistakes: each is read rightly, or refused with its cause."""

import os
import threading
import zipfile
from pathlib import Path

import pytest
import tasks
from helpers import cli, cli_json

import tuneline
from tuneline.jobs.snapshot import project_root, upload_snapshot
from tuneline.runtime.staging import snapshot_key
from tuneline.settings import load_settings
from tuneline.store import Store

PROFILES = (
    'default_profile = "a"\n[profiles.a]\nnamespace = "équipe"\n'
    'store = "my störe"\n[profiles.b]\nimage = "b"\n'
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_profile_in_any_encoding(encoding, workspace, monkeypatch):
    folder = workspace / "mes projets é" / "sub"
    folder.mkdir(parents=True)
    (folder.parent / "tuneline.toml").write_bytes(PROFILES.replace("\n", " \r\n\t").encode(encoding))
    monkeypatch.chdir(folder)
    settings = load_settings()
    assert (settings.namespace, settings.store) == ("équipe", str(folder.parent / "my störe"))


def test_an_argument_beats_the_environment_which_beats_the_profile(monkeypatch):
    Path("tuneline.toml").write_text(PROFILES)
    monkeypatch.setenv("TUNELINE_NAMESPACE", "env")
    assert (load_settings().namespace, load_settings(namespace="flag").namespace) == ("env", "flag")
    assert (load_settings("b").image, load_settings("b").backend) == ("b", "local")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'namspace = "x"', "Did you mean 'namespace'"),
        (b'backend = "k8s"', "'local' or 'kubernetes'"),
        (b"store = ", "not valid TOML"),
        (b'store = "caf\xe9"', "tuneline.toml:1: this is not UTF-8"),
        (b'default_profile = "x"', "No profile is named 'x'"),
        (b"#" * (2 << 20), "larger than 1 MiB"),
        (b'store = "ftp://host/x"', "s3://"),
    ],
    ids=range(7),
)
def test_a_bad_profile(content, words):
    Path("tuneline.toml").write_bytes(content)
    assert words in cli_json("list", code=2)["error"]["message"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["map", "--accelerator", "gpu-l5", "--", "true"], "gpu-l4"),
        (["map", "--", "echo", "{rate}", ":::", "rat=1"], "Did you mean 'rate'"),
        (["map", "--", "echo", "{x}", ":::", "1,2"], "NAME=V1,V2"),
        (["map", "--timeout", "soon", "--", "true"], "timeout is 'soon'"),
        (["map", "--max-concurrent", "0", "--", "true"], "max_concurrent is 0"),
        (["map", "--minimize", "a", "--maximize", "b", "--", "true"], "not both"),
        (
            ["map", "--", "{a}{b}{c}", *(w for n in "abc" for w in (":::", f"{n}={','.join('x' * 99)}"))],
            "100,000",
        ),
        (["map", "--store", "/proc/nowhere", "--", "true"], "Cannot write"),
        (["map", "--bogus"], "--bogus"),
        (["status", "nothing"], "tuneline list"),
        (["tune", "missing.yaml"], "missing.yaml"),
    ],
)
def test_bad_commands_start_nothing(args, words):
    assert words in cli_json(*args, code=2)["error"]["message"]
    assert not Path(".tuneline/runs").exists()


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: tuneline.run(acelerator="cpu"), "Did you mean 'accelerator'"),
        (lambda: tuneline.run("gpu-l4"), "Name each option"),
        (lambda: tuneline.run(retries=-1), "retries is -1"),
        (lambda: tasks.span.run_async(speed=1), "does not fit span"),
        (lambda: tasks.echo.run_async_map([]), "1 to 100,000"),
        (lambda: tasks.echo.run_async(threading.Lock()), "cannot be sent"),
        (lambda: tuneline.Data("absent"), "does not exist"),
        (lambda: tuneline.map("train > out.txt"), "no shell runs it"),
        (
            lambda: tuneline.tune(tasks.bowl, {"y": tuneline.Int(1, 2)}, minimize="l", max_trials=1),
            "takes no 'y'",
        ),
        (lambda: tuneline.tune(tasks.bowl, {"x": tuneline.Int(1, 2)}, max_trials=1), "Name the objective"),
        (lambda: tuneline.report(loss="low"), "single number"),
    ],
)
def test_bad_calls_start_nothing(mistake, words):
    with pytest.raises(tuneline.InputError, match=words):
        mistake()
    assert not Path(".tuneline/runs").exists()


def test_a_dry_run_stores_nothing():
    assert cli("map", "--dry-run", "--", "echo", "{x}", ":::", "x=1,a b").stdout == "echo 1\necho 'a b'\n"
    assert "kind: Experiment" in cli("tune", "random", "--dry-run").stdout
    assert os.listdir() == []


def test_a_missing_program_is_named():
    assert "Cannot run no-such-program" in cli("map", "--", "no-such-program", code=1).stdout


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def test_a_snapshot_holds_code_and_nothing_secret(workspace):
    kept = {
        ".gitignore": "*.log\n/out/\n",
        "a é.py": "",
        "sub/.gitignore": "!keep.log\n",
        "sub/keep.log": "",
        "sub/out/x": "",
    }
    write(kept)
    write(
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
    write(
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
    write({"a é.py": "changed"})
    assert upload_snapshot(store, ".") != digest
    write({"setup.cfg": "", "pkg/inner/__init__.py": ""})
    assert project_root(workspace / "pkg" / "inner") == workspace


def test_an_oversized_snapshot_names_its_largest_files():
    with open("weights.bin", "wb") as file:
        file.truncate(101 << 20)
    assert "101.0 MiB  weights.bin" in cli("map", "--", "true", code=2).stderr


def test_data_is_uploaded_once():
    write({"data/a.txt": "payload"})
    store = Store(os.path.abspath("store"))
    ref = tuneline.Data("data").reference(store)
    stored = store.local_path(f"{ref.source}/a.txt")
    before = stored.stat().st_ino
    assert tuneline.Data("data").reference(store) == ref and stored.stat().st_ino == before


def test_text_that_the_locale_cannot_spell_is_explained():
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    Path("values.yaml").write_text("{parameters: {a: [é]}, command: echo loss=1}", encoding="utf-8")
    (trial,) = cli_json("tune", "grid", "--values", "values.yaml", code=1, env=env)["trials"]
    assert "PYTHONUTF8=1" in trial["message"] and "Traceback" not in trial["message"]

    Path("tuneline.toml").write_text('store = "données"\n', encoding="utf-8")
    said = cli("list", code=2, env=env).stderr
    assert r"donn\xe9es" in said and "PYTHONUTF8=1" in said
