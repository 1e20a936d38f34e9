"""What the source of a module says about its globals, and about those of others."""

import ast
import functools
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

# What is computed from one of these is meant to differ from one process or machine to another.
_OF_ITS_PLACE = re.compile(
    r"__file__|TUNELINE_|cwd\(|\b(resolve|absolute|abspath|realpath|home|expanduser|time|now|utcnow|today"
    r"|strftime|monotonic|perf_counter|getpid|gethostname|uuid\d|mkdtemp|gettempdir|cpu_count)\("
    r"|random|cuda|is_available|devices?\(|device_count|process_(index|count)|RANK|WORLD_SIZE"
)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
COMPUTED = object()


class Write(NamedTuple):
    """`set` gives `a.b.c` a new value, `edit` changes what it holds, and `call` calls one of its methods."""

    how: Literal["set", "edit", "call"]
    path: tuple[str, ...]
    function: str | None  # The outermost one that it is in.


@dataclass
class Binding:
    """A name that the top level assigns, or a class's body does."""

    literal: Any = COMPUTED
    uses: set[str] = field(default_factory=set)
    of_its_place: bool = False


@dataclass
class Source:
    bindings: dict[str, Binding] = field(default_factory=dict)  # `SCALE`, or `Config.epochs`.
    defined: set[str] = field(default_factory=set)  # By `def` and `class`.
    writes: list[Write] = field(default_factory=list)
    imports: set[str] = field(default_factory=set)  # With their leading dots.
    imports_all: bool = False
    names: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)  # That its top level puts in `os.environ`.
    placed: set[str] = field(default_factory=set)  # Globals that a function sets to something of its place.


@functools.lru_cache(maxsize=2048)
def read_source(text: str) -> Source:
    source = Source()
    try:
        with warnings.catch_warnings(action="ignore"):  # Python has given them once, at the import.
            tree = ast.parse(text)
        _bind(source, tree, "")
        _scan(source, tree, None, set())
    except (SyntaxError, ValueError, RecursionError):  # It is being edited, or is a cell that did not run.
        return Source(imports_all=True)
    for write in source.writes:
        if write.function is None and (binding := source.bindings.get(write.path[0])):
            binding.literal = COMPUTED
    return source


def _bind(source: Source, scope: ast.AST, prefix: str) -> None:
    for node in _statements(scope):
        if isinstance(node, _DEFINITIONS):
            source.defined.add(prefix + getattr(node, "name", ""))
            if isinstance(node, ast.ClassDef) and not prefix:
                _bind(source, node, f"{node.name}.")
                if _OF_ITS_PLACE.search(ast.unparse(node)):
                    source.placed.add(node.name)
            continue
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                source.bindings[prefix + (alias.asname or alias.name)] = Binding(uses={alias.name})
            continue
        parts = [
            each
            for each in ast.iter_child_nodes(node)
            if not isinstance(each, ast.stmt | ast.ExceptHandler | ast.match_case)
        ]
        inner = [each for part in parts for each in ast.walk(part)]
        names = [each for each in inner if isinstance(each, ast.Name)]
        if not (stored := [each.id for each in names if isinstance(each.ctx, ast.Store)]):
            continue
        uses = {each.id for each in names} | {each.attr for each in inner if isinstance(each, ast.Attribute)}
        placed = bool(_OF_ITS_PLACE.search(" ".join(map(ast.unparse, parts)))) or any(
            name in source.placed or source.bindings.get(name, Binding()).of_its_place for name in uses
        )
        for name in stored:
            is_first = prefix + name not in source.bindings and node in getattr(scope, "body", [])
            binding = source.bindings.setdefault(prefix + name, Binding())
            binding.literal = _literal(node) if is_first else COMPUTED
            binding.uses |= uses - {name}
            binding.of_its_place |= placed or _under_a_test_of_place(scope, node)


def _statements(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.stmt | ast.ExceptHandler | ast.match_case):
            yield node
            if not isinstance(node, _DEFINITIONS):
                yield from _statements(node)


def _under_a_test_of_place(scope: ast.AST, node: ast.AST) -> bool:
    tests = (each for each in getattr(scope, "body", []) if isinstance(each, ast.If))
    return any(node in _statements(each) and _OF_ITS_PLACE.search(ast.unparse(each.test)) for each in tests)


def _literal(node: ast.AST) -> Any:
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
    if isinstance(node, ast.Assign | ast.AnnAssign) and node.value and isinstance(targets[0], ast.Name):
        with suppress(ValueError, TypeError):
            return ast.literal_eval(node.value)
    return COMPUTED


def _scan(source: Source, parent: ast.AST, function: str | None, declared: set[str]) -> None:
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            _scan(source, node, function or node.name, set())
            continue
        if isinstance(node, ast.Global):
            declared.update(node.names)
        elif isinstance(node, ast.Import):
            source.imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (f"{node.module}." if node.module else "")
            source.imports.update(module + alias.name for alias in node.names)
            source.imports_all |= node.names[0].name == "*"
        elif isinstance(node, ast.Name | ast.Attribute):
            source.names.add(node.id if isinstance(node, ast.Name) else node.attr)
        if (write := _write(node, function, declared)) and write.path:
            source.writes.append(write)
            if isinstance(node, ast.Name) and _OF_ITS_PLACE.search(ast.unparse(parent)):
                source.placed.add(node.id)
            if write.path[-1] == "environ":
                key = node.slice if isinstance(node, ast.Subscript) else next(iter(node.value.args), None)  # type: ignore[attr-defined]
                source.variables.update([str(key.value)] if isinstance(key, ast.Constant) else [])
        _scan(source, node, function, declared)


def _write(node: ast.AST, function: str | None, declared: set[str]) -> Write | None:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) if name in declared:
            return Write("set", (name,), function)
        case ast.Attribute(ctx=ast.Store()) if not isinstance(node.value, ast.Subscript):
            return Write("set", _path(node), function)
        case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            return Write("edit", _path(node.value), function)
        case ast.Call(func=ast.Name(id="setattr"), args=[owner, *_]):
            return Write("edit", _path(owner), function)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner, attr=method))):
            return Write("edit" if method == "update" else "call", _path(owner), function)
    return None


def _path(node: ast.AST) -> tuple[str, ...]:
    """`a.b["c"].d` starts with the names `a` and `b`. `vars(a)` and `a.__dict__` stand for `a`."""
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Attribute(value=owner, attr=name) if name != "__dict__" and not isinstance(
            owner, ast.Subscript
        ):
            return (*path, name) if (path := _path(owner)) else ()
        case (
            ast.Attribute(value=owner)
            | ast.Subscript(value=owner)
            | ast.Call(func=ast.Name(id="vars"), args=[owner])
        ):
            return _path(owner)
    return ()
