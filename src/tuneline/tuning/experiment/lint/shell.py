"""Rules for a command that Katib rewrites: it joins the words with spaces, unquoted, for `sh -c`."""

import re
from typing import Any

from tuneline.tuning.experiment.lint.findings import Report, shown
from tuneline.tuning.experiment.manifest import PLACEHOLDER, collector_kind, is_waiting, shell_argv
from tuneline.tuning.experiment.shell_words import COMMENT, QUOTED
from tuneline.tuning.experiment.yaml_reader import Path

_INERT = re.compile(rf"{QUOTED}|{COMMENT}|\$\(\w+\)", re.DOTALL)
_SPECIAL = re.compile(r"""[\s;&|<>()`'"\\$*?]|^#|^$""")
_OPERATOR = re.compile(r"&&|\|\|?|;|[12]?>>?(&[12])?|<")
_UNFILLED = re.compile(r"(-[\w-]+=)?(\{[A-Za-z_]\w*\})")
_BEFORE_CODE = re.compile(r"(\S*/)?((ba|da|a|z)?sh|python[\d.]*)( -\S+| pipefail)* -\w*c")
_PASTED = re.compile(r"[\xa0\u201c\u201d]|(?<!\S)[\u2013\u2014](?=\w)")
_REWRITE = "Katib joins the command's words, unquoted, for sh -c"


def check_command(
    report: Report, path: Path, container: dict[str, Any], listed: dict[str, list[str]]
) -> None:
    """Check the primary container. `listed` gives the list entries that each placeholder can become."""
    placed = [
        ((*path, key, index), word)
        for key in ("command", "args")
        if isinstance(container.get(key), list)
        for index, word in enumerate(container[key])
        if isinstance(word, str)
    ]
    if "command" not in container and report.is_sound((*path, "command")):
        report.warn(path, "has no command, so Katib must ask the image's registry for it. Set command.")
    if is_waiting(container):  # What follows was a script if it is one word, and else the command itself.
        placed = placed[3:] if len(placed) > 4 and placed[0][1] == "sh" else [*placed[:2], *placed[3:]]
    if not placed:
        return
    for where, word in placed:
        if pasted := _PASTED.search(word):
            report.warn(where, f"has {pasted[0]!a}, as pasted text may. Type a plain space, quote or '-'.")
    words = [word for _, word in placed]
    script = shell_argv(words)[2]
    if script == " ".join(words):
        for index, (where, word) in enumerate(placed):
            _check_word(
                report, where, word, is_code=bool(_BEFORE_CODE.fullmatch(" ".join(words[:index][:9])))
            )
    elif len(words) > 3 and re.search(r"\$\{?[0-9@*]", words[2]):
        report.error(
            placed[3][0], f"{_REWRITE}, so this never becomes the script's argument. Write it inline."
        )
    if all(report.is_sound(where) for where, _ in placed):
        _check_script(report, placed[-1][0], script)
    _check_values(report, placed, script, listed)


def _check_word(report: Report, path: Path, word: str, is_code: bool) -> None:
    text = PLACEHOLDER.sub("x", word)
    bare = _INERT.sub("x", text)
    if is_code and re.search(r"[\s;()]", bare):
        report.error(
            path,
            f"{_REWRITE}, so this script falls apart. Start the command with exactly sh, -c or bash, -c, "
            "or put quotes inside this argument.",
        )
    elif unfilled := _UNFILLED.fullmatch(word):
        name = unfilled[2].strip("{}")
        message = (
            f"{unfilled[2]} looks like an unfilled placeholder. Katib's form is ${{trialParameters.{name}}}."
        )
        report.warn(path, message)
    elif not word or word.startswith("#"):
        report.warn(path, f"{_REWRITE}, so the argument {shown(word)} disappears. Put quotes inside it.")
    elif re.search(r"[\s;&|<>()`]", bare) and not _OPERATOR.fullmatch(word):
        report.warn(
            path, f"{_REWRITE}, so {shown(word)} is split. If it is one argument, put quotes inside it."
        )
    elif re.search(r"""[{\[]\s*["']""", text) and not re.search(r"""(^|=)['"]""", text):
        report.warn(path, f"{_REWRITE}, so {shown(word)} loses its quotes. Put single quotes around it.")


def _check_script(report: Report, path: Path, script: str) -> None:
    script = PLACEHOLDER.sub("x", script)
    # Quoted text becomes x's, and a comment # and x's, so that what is left is syntax.
    masked = _INERT.sub(lambda inert: ("#" if inert[0][0] == "#" else "").ljust(len(inert[0]), "x"), script)
    last_line = masked.rpartition("\n")[2].strip()
    here_documents = re.findall(r"""<<-?\s*['"]?(\w+)""", script)
    appended = "Katib appends its metrics redirect to the script's last line"
    if "\n" in masked and not last_line:
        fix = "Start the block with |- or >- in place of | or >."
        report.error(path, f"{appended}, and this one ends in a newline, so no metric is collected. {fix}")
    elif last_line in here_documents or last_line.endswith((";", "&")) or re.search(COMMENT, last_line):
        fix = "End it with a command, or wrap it in { and } on lines of their own."
        report.error(path, f"{appended}, which breaks after a comment, ';', '&' or a here-document. {fix}")
    elif not here_documents and re.search("""['"]""", masked):
        report.error(path, f"{_REWRITE}, and a quote in them is never closed. Close or escape it.")
    elif collector_kind(report.spec) == "StdOut" and not re.search(r"([})]|\b(done|fi|esac))$", last_line):
        metric = report.spec.get("objective", {}).get("objectiveMetricName", "")
        start = max((found.end() for found in re.finditer(r"[;\n]|&&", masked)), default=0)
        if f"{metric}=" in script[:start] and f"{metric}=" not in script[start:]:
            message = "Katib reads only the last command's output. Wrap the script in braces: { ...; }"
            report.warn(path, message, katib_only=True)


def _check_values(
    report: Report, placed: list[tuple[Path, str]], script: str, listed: dict[str, list[str]]
) -> None:
    quoted = [inert.span() for inert in re.finditer(QUOTED, script, re.DOTALL)]
    for use in PLACEHOLDER.finditer(script):
        quote = next((script[start] for start, end in quoted if start < use.start() < end), None)
        for entry in listed.get(use[1], []):
            bare = _INERT.sub("x", entry) if not entry.startswith("#") else entry
            if re.search("'" if quote == "'" else r'["$`]', entry) if quote else _SPECIAL.search(bare):
                where = next((path for path, word in placed if use[0] in word), placed[-1][0])
                message = (
                    f"{_REWRITE}, which would alter the value {shown(entry)} of {use[0]}. Pass it in env."
                )
                report.warn(where, message)
                break
