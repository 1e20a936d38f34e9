"""The manual's Python runs and type-checks, the tutorial works, and its links and commands exist."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import click
import pytest
from helpers import REPO, eventually

import tuneline
from tuneline.cli.main import root
from tuneline.models import ModelRegistry
from tuneline.options import ProfileKeys

PAGES = {
    str(page.relative_to(REPO)): page.read_text()
    for page in sorted([*REPO.glob("*.md"), *REPO.glob("docs/*.md"), *REPO.glob("benchmarks/*.md")])
}
BLOCK = re.compile(r'(<!-- not run: .*-->\n+)?^```(\w*)(?: title="(.*)")?\n((?s:.*?))^```', re.MULTILINE)
WRONG_CALLS = [
    'tuneline.tune(abs, {"x": tuneline.Float(0, 1)}, minimise="l")',
    'tuneline.tune_async(abs, {"x": tuneline.Float(0, 1)}, max_trials="ten")',
    'tuneline.tune(abs, {"x": [1, 2]})',
    'tuneline.map("true", score="worst")',
    'tuneline.run(acelerator="gpu")',
    'tuneline.run(abs).run_async_map([1], retries="3")',
    'tuneline.KatibController().submit("grid", trial_step=3)',
    'tuneline.attach("id", stor="x")',
    'import tuneline.kubeflow; tuneline.kubeflow.run_pipeline("retrain", kfp_hots="x")',
    "import tuneline.models; tuneline.models.ModelRegistry(store=3)",
]


def python_of(text):
    blocks = BLOCK.findall(text)
    return "\n".join(code for skip, kind, file, code in blocks if kind == "python" and not (skip or file))


def programs():
    """A page's Python is one program, but each recipe is its own."""
    for page, text in PAGES.items():
        parts = text.split("\n## ") if page == "docs/recipes.md" else [text]
        for part in filter(python_of, parts):
            yield re.sub(r"\W+", "_", f"{page} {part.splitlines()[0]}".lower()), python_of(part)


PROGRAMS = dict(programs())


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_python_of_a_page_runs(name):
    if "import torch" in PROGRAMS[name] and not find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    Path("page.py").write_text(PROGRAMS[name])
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "recipes" not in name or "checkpoint" not in done.stderr, "its trials should resume"


@pytest.mark.slow
def test_the_tutorial_works_word_for_word(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        page = PAGES["docs/tutorial.md"].replace("8765", str(free.getsockname()[1]))
    steps = [
        f"cat > {file} <<'EOF'\n{code}EOF\n" if file else code
        for skip, kind, file, code in BLOCK.findall(page)
        if file or (kind == "sh" and not skip)
    ]
    *lesson, ending = steps
    log = tmp_path / "log"
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["bash", "-ec", "".join(lesson) + "read -r\n" + ending]
    with (
        log.open("w") as out,
        subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=out, stderr=out, start_new_session=True
        ) as shell,
    ):
        try:
            # A reader is slower than the webhook's last notice, so the ending waits for it.
            eventually(lambda: shell.poll() is not None or "model.rolled_back" in log.read_text(), 500)
            shell.communicate(b"\n")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    said = log.read_text()
    assert shell.returncode == 0, said
    assert "Webhook: model.promoted" in said, said
    assert ModelRegistry().version("churn").number == 1
    assert Path("serving/weights.json").exists()


def test_a_users_type_checker_accepts_the_manual_and_the_examples_and_finds_mistakes():
    for name, code in PROGRAMS.items():
        Path(f"{name}.py").write_text(code)
    Path("wrong.py").write_text("import tuneline\n" + "".join(f"{call}\n" for call in WRONG_CALLS))
    examples = [str(path) for path in (REPO / "examples").rglob("*.py")]
    flags = [
        "--check-untyped-defs",
        "--ignore-missing-imports",
        "--follow-imports=silent",
        "--scripts-are-modules",
    ]
    # The frameworks' own types are not under test, and take a minute to read.
    Path("mypy.ini").write_text(
        f"[mypy]\nmypy_path = {REPO / 'src'}\n"  # mypy cannot follow an editable install.
        "[mypy-jax.*,keras.*,orbax.*,optuna.*,kfp.*,rich.*,torch.*]\nfollow_imports = skip\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, *map(str, Path().glob("*.py")), *examples],
        capture_output=True,
        text=True,
    )
    places = set(re.findall(r"^(\S+:\d+): error", done.stdout, re.MULTILINE))
    assert places == {f"wrong.py:{line + 2}" for line in range(len(WRONG_CALLS))}, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", PAGES[page])):
        path = (REPO / page).parent / target if target else REPO / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_flags_exist(page):
    for block in re.findall(r"^```sh\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL):
        for line in re.findall(r"^tuneline (.*)", block.replace("\\\n", " "), re.MULTILINE):
            words, command = shlex.split(re.split(r" -- | \| | #", line)[0]), root
            while isinstance(command, click.Group):
                command = command.get_command(click.Context(command), words.pop(0))
                assert command, line
            flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
            assert {word.partition("=")[0] for word in words if word.startswith("--")} <= flags, line


def test_the_reference_names_every_command_and_setting():
    names = [*root.list_commands(click.Context(root)), *ProfileKeys.__annotations__]
    assert [name for name in names if f"`{name}`" not in PAGES["docs/reference.md"]] == []


def test_the_api_page_names_every_public_name():
    assert set(tuneline.__all__) <= set(re.findall(r"\w+", PAGES["docs/api.md"]))
