"""Every form of `requirements` comes to lines that mean the same in a pod."""

import subprocess
from pathlib import Path

import pytest
from helpers import write_files
from package_index import PackageIndex

import tuneline
from tuneline import InputError
from tuneline.environments.installer import name_of
from tuneline.environments.own_copy import needs
from tuneline.environments.requirement_files import resolved
from tuneline.settings import load_settings

PROJECT = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["abacus>=2"]\n'


def lines(requirements, **settings):
    once = resolved(load_settings(requirements=requirements, **settings))
    assert resolved(load_settings(requirements=once.requirements)).requirements == once.requirements
    return once.requirements


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_requirements_file_as_people_write_it(encoding):
    write_files(
        {
            "pyproject.toml": PROJECT + '[project.optional-dependencies]\nplots = ["easel"]\n',
            "more/base.txt": "-r ../requirements.txt\nquill ; sys_platform == 'linux'",
        }
    )
    text = """# Training
        -i https://mirror.invalid/simple

        -r more/base.txt
        -e .[plots]
        tuneline[dataframe]
        git+https://code.invalid/compass@v1
        -e git+https://code.invalid/tuneline#egg=tuneline
        ruler==1.0 \\
        \t--hash=sha256:00ff  # pinned
        sextant @ git+ssh://git@code.invalid/sextant#subdirectory=python
    """
    Path("requirements.txt").write_text(text, encoding, newline="\r\n")

    assert lines(Path("requirements.txt")) == [
        "--index-url https://mirror.invalid/simple",
        "quill ; sys_platform == 'linux'",
        "abacus>=2",
        "easel",
        *needs()["extras"]["dataframe"],
        "git+https://code.invalid/compass@v1",
        "ruler==1.0 --hash=sha256:00ff",
        "sextant @ git+ssh://git@code.invalid/sextant#subdirectory=python",
    ]


def test_a_profiles_file_is_beside_it_and_a_call_replaces_it(monkeypatch):
    write_files({"tuneline.toml": 'requirements = "pyproject.toml"', "pyproject.toml": PROJECT, "deep/x": ""})
    monkeypatch.chdir("deep")

    assert lines(None) == ["abacus>=2"]
    assert lines(["easel", "../pyproject.toml"]) == ["easel", "abacus>=2"]
    assert lines([]) == []


def test_neither_the_project_nor_a_file_is_taken_for_a_package():
    extras = '[project.optional-dependencies]\nall = ["Mine[two_d]"]\ntwo-d = ["easel", "mine[all]"]\n'
    write_files({"pyproject.toml": PROJECT + extras, "requirements.lock": "-e .[all]\nruamel.yaml"})

    assert lines("requirements.lock") == ["abacus>=2", "easel", "ruamel.yaml"]
    with pytest.raises(InputError, match=r"cannot read environment\.yml"):
        lines("environment.yml")


@pytest.mark.parametrize(
    "line", ["-e ./clone[dataframe]", "git+https://code.invalid/t#egg=tuneline[dataframe]"]
)
def test_tunelines_extras_count_wherever_it_comes_from(line):
    write_files({"clone/src/tuneline/version.py": ""})

    assert list(map(name_of, lines([line]))) == ["pandas"]


def test_a_files_ending_may_be_in_capitals_and_an_empty_one_is_warned_of(caplog):
    write_files({"NEEDS.TXT": "abacus\n-r export.txt", "export.txt": "\n"})

    assert lines("NEEDS.TXT") == ["abacus"]
    assert "export.txt is empty" in caplog.text


def test_a_lock_gives_its_pins_for_every_platform_and_no_development_tools():
    with PackageIndex() as index:
        index.add("abacus", "2.0", "beads; sys_platform == 'darwin'")
        index.add("beads", "1.0")
        index.add("linter", "1.0")
        Path("pyproject.toml").write_text(PROJECT + '[dependency-groups]\ndev = ["linter"]\n')
        subprocess.run(["uv", "lock", "-q", "--no-cache", "--default-index", index.url], check=True)
    pins = ["abacus==2.0", "beads==1.0 ; sys_platform == 'darwin'"]

    assert lines("uv.lock") == [*pins, f"--index-url {index.url}"]
    assert lines("uv.lock", package_index="https://mirror.invalid/simple") == pins


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("r.txt", "abacus\nabacus=2", r"r.txt:2: 'abacus=2' is not a requirement"),
        ("r.txt", "abacus\u00a0>=2", "Replace the no-break space"),
        ("r.txt", "-e ../sibling", "is on this machine"),
        ("r.txt", "abacus @ file:///wheels/abacus.whl", "is on this machine"),
        ("r.txt", "-c limits.txt", "cannot be used in a pod"),
        ("r.txt", "-r absent.txt", "Cannot read .*absent.txt"),
        ("r.txt", "tuneline[trian]", "Did you mean 'train'"),
        ("r.txt", "--extra-index-url https://me:sesame@mirror.invalid/", "holds a credential"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nabacus = '2'", "no list of dependencies"),
        ("pyproject.toml", "[project]\ndependencies = 'abacus'", "no list of dependencies"),
        ("environment.yml", "", "cannot read environment.yml"),
        ("pyproject.toml", PROJECT + "[tool.uv.sources]\nabacus = {path = '..'}", "Give its uv.lock"),
        ("pyproject.toml", "[project", "not valid TOML"),
        ("poetry.lock", "", "is not a uv.lock"),
        ("pyproject.toml", PROJECT + "[tool.uv]\nindex-url = 'https://own.invalid'", "tool.uv. where"),
        ("pyproject.toml", PROJECT + "[[tool.poetry.source]]\nname = 'own'", "tool.poetry. where"),
        ("r.txt", "abacus-1.0-py3-none-any.whl", "is on this machine"),
        ("r.txt", "base.txt", "Write -r before it"),
        ("r.txt", "-r https://code.invalid/r.txt", "cannot be used in a pod"),
    ],
)
def test_what_a_pod_could_not_install_is_refused_before_anything_is_stored(name, text, words):
    Path(name).write_text(text)

    with pytest.raises(InputError, match=words) as refusal:
        tuneline.run(abs, requirements=name).run_async(1)

    assert "sesame" not in str(refusal.value) and not Path(".tuneline").exists()


@pytest.mark.parametrize(
    "given",
    [
        {"package_index": "https://me:sesame@mirror.invalid/simple"},
        {"requirements": ["abacus @ https://me:sesame@code.invalid/abacus.zip"]},
    ],
)
def test_a_credential_is_no_setting(given):
    with pytest.raises(InputError, match="would be stored") as refusal:
        load_settings(**given)
    assert "sesame" not in str(refusal.value)


def test_a_local_run_says_which_requirements_its_python_does_not_meet():
    wanted = ["pytest", "abacus", "psutil<1", "easel; sys_platform == 'plan9'"]

    job = tuneline.run(abs, requirements=wanted).run_async(-1)

    assert job.result() == 1
    [warning] = job.status().warnings
    assert "requirements: abacus is missing; psutil is " in warning and ", not <1. Only pods" in warning
