"""The metrics that a trainer's source shows it will give. Katib keeps only those that are declared to it."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from tuneline.jobs.trainers import Trainer, is_function, split_command

_MOST = 20  # Each is a column in the UI.
_NAME = re.compile(r"[^\W\d][\w./|-]*")
_PRINTED = re.compile(r"(?<![\w./|-])([^\W\d][\w./|-]*)=$")
_NO_METRICS = ("step", "epoch", "timestamp")


def announced_metrics(trainer: Trainer, root: Path) -> list[str]:
    """The names that it gives `report`, returns in a dict or prints as `f"name={value}"`. Nothing is run."""
    names: list[str] = []
    with suppress(OSError, TypeError, ValueError, SyntaxError, RecursionError):  # It may have no source.
        if callable(trainer):
            function = inspect.unwrap(getattr(trainer, "func", trainer))
            source = "".join(inspect.findsource(function)[0])
            names += _of_function(ast.parse(source), getattr(function, "__name__", ""))
        elif is_function(trainer):
            module, _, name = str(trainer).partition(":")
            for tree in _parsed(root, f"{module.replace('.', '/')}.py"):
                names += _of_function(tree, name)
        else:
            scripts = (word for word in split_command(trainer) if word.endswith(".py"))
            names += [name for script in scripts for tree in _parsed(root, script) for name in _given(tree)]
    return [name for name in dict.fromkeys(names) if _NAME.fullmatch(name) and name not in _NO_METRICS][
        :_MOST
    ]


def unfound(trainer: str, root: Path) -> list[str]:
    """A warning, if a `module:function` looks misspelt. Nothing is run, and the image may have the module."""
    if not is_function(trainer):
        return []
    module, _, name = trainer.partition(":")
    package, name = module.partition(".")[0], name.partition(".")[0]
    if not PathFinder.find_spec(package, [str(root.absolute()), f"{root.absolute()}/src", *sys.path]):
        return [
            f"No module {package} is here, so every trial fails unless the image has it. Check --trainer."
        ]
    with suppress(OSError, ValueError, SyntaxError, RecursionError):
        for source in map(ast.unparse, _parsed(root, f"{module.replace('.', '/')}.py")):
            if name not in re.findall(r"\w+", source) and "import *" not in source:
                return [
                    f"{module} does not seem to define {name}, so every trial would fail. Check --trainer."
                ]
    return []


def _parsed(root: Path, relative: str) -> list[ast.Module]:
    paths = (Path(folder, relative) for folder in (str(root), f"{root}/src", *sys.path))
    return [ast.parse(path.read_bytes()) for path in paths if path.is_file()][:1]


def _of_function(module: ast.Module, name: str) -> Iterator[str]:
    """Its own, and those of the module's functions and classes that it uses."""
    defined = {
        each.name: each for each in ast.walk(module) if isinstance(each, ast.FunctionDef | ast.ClassDef)
    }
    reached = [defined.pop(name)] if name in defined else []
    returns = [each.value for top in reached for each in ast.walk(top) if isinstance(each, ast.Return)]
    for node in reached:
        yield from _given(node)
        used = (each.id for each in ast.walk(node) if isinstance(each, ast.Name))
        reached += [defined.pop(each) for each in used if each in defined]
    for value in returns:
        yield from _keys(value)


def _given(tree: ast.AST) -> Iterator[str]:
    for call in (each for each in ast.walk(tree) if isinstance(each, ast.Call)):
        called = ast.unparse(call.func)
        if called in ("report", "tuneline.report"):
            yield from (name for each in call.args for name in _keys(each))
            yield from (each.arg for each in call.keywords if each.arg)
        elif called == "print":
            texts = (part for each in call.args if isinstance(each, ast.JoinedStr) for part in each.values)
            found = (_PRINTED.search(str(each.value)) for each in texts if isinstance(each, ast.Constant))
            yield from (each[1] for each in found if each)


def _keys(value: ast.expr | None) -> list[str]:
    keys = value.keys if isinstance(value, ast.Dict) else []
    return [each.value for each in keys if isinstance(each, ast.Constant) and isinstance(each.value, str)]
