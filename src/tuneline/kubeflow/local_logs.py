"""The logs of a local run's steps: shown as they grow, and quoted when one fails."""

import re
import sys
from collections import deque
from pathlib import Path

from tuneline.text import redact

_LONGEST_LINE = 1 << 16
_EXECUTOR_LINE = re.compile(
    r"\[KFP Executor .* INFO\]: (Looking for|Loading KFP|Got exec|Wrote exec|Did not write)"
)


class StepLogs:
    """Copies what steps write to standard error, without the lines of KFP's executor."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._tails: dict[str, deque[str]] = {}
        self._in_dump: set[str] = set()

    def relay(self, final: bool = False) -> None:
        for path in sorted(self._folder.glob("*.log"), key=lambda path: path.stat().st_mtime):
            step = path.stem
            if step not in self._offsets:
                self._offsets[step], self._tails[step] = 0, deque(maxlen=20)
                print(f"[{step}] started", file=sys.stderr)
            with path.open("rb") as file:
                file.seek(self._offsets[step])
                while line := file.readline(_LONGEST_LINE):
                    if not (final or line.endswith(b"\n") or len(line) == _LONGEST_LINE):
                        break
                    self._offsets[step] += len(line)
                    self._show(step, line.decode(errors="replace").rstrip())

    def blame(self, runner_log: Path) -> str:
        """The end of a sentence that names the step that failed, and quotes its last lines."""
        for marker in sorted(self._folder.glob("*.unfinished")):
            tail = (
                "\n".join(self._tails.get(marker.stem, []))
                or "It printed nothing, so it was probably killed."
            )
            _, said, message = f"\n{tail}".rpartition("\ntuneline: ")
            cause = message if said else tail
            return f" at the step {marker.stem}: {cause}\nIts log: {marker.with_suffix('.log')}"
        last = runner_log.read_text(errors="replace").strip().rpartition("\n")[2]
        return f" between its steps: {last or 'its runner was killed'}\nKFP's log: {runner_log}"

    def _show(self, step: str, line: str) -> None:
        if step in self._in_dump:
            if line == "}":
                self._in_dump.remove(step)
        elif _EXECUTOR_LINE.match(line):
            if line.endswith("Got executor_input:"):
                self._in_dump.add(step)
        else:
            line = redact(line)
            self._tails[step].append(line)
            print(f"[{step}] {line}", file=sys.stderr)
