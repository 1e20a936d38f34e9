"""The manual's Python runs and type-checks, and its links and commands exist."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest
from helpers import REPO

from tuneline.cli.main import root

PAGES = {
    str(page.relative_to(REPO)): page.read_text()
    for page in [REPO / "README.md", *sorted(REPO.glob("docs/*.md"))]
}
PYTHON = re.compile(r"(<!-- not run: .*-->\n+)?^```python\n((?s:.*?))^```", re.MULTILINE)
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


def script_of(page):
    return "\n".join(code for skipped, code in PYTHON.findall(PAGES[page]) if not skipped)


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)])
def test_the_python_of_a_page_runs(page):
    Path("page.py").write_text(script_of(page))
    done = subprocess.run([sys.executable, "page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_users_type_checker_accepts_the_manual_and_the_examples_and_finds_mistakes():
    for page in PAGES:
        Path(f"page_{Path(page).stem.lower()}.py").write_text(script_of(page))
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
        "[mypy-jax.*,keras.*,orbax.*,optuna.*,kfp.*,rich.*]\nfollow_imports = skip\n"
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
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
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
