"""A Jinja sandbox in which no value can change the structure of the YAML around it.

A value is never written into the YAML. The template prints a token in its place, the text is parsed, and
only then does the value replace its token, inside the one scalar that holds it.
"""

import json
import re
import secrets
import shlex
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any

import jinja2
from jinja2 import filters, meta, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context, Macro
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from tuneline.errors import InputError, did_you_mean
from tuneline.text import MAX_FILE_BYTES
from tuneline.tuning.experiment.shell_words import trial_script
from tuneline.tuning.experiment.values import as_text, parse_values, plain
from tuneline.tuning.experiment.yaml_reader import Bare, Document, read_documents
from tuneline.tuning.experiment.yaml_writer import dump

MAX_STEPS = 100_000
# These are functions only where they are called, so that `namespace` can also be a variable.
_FUNCTIONS = ("cycler", "dict", "fail", "joiner", "namespace", "range", "warn")
_LINE_MARK = re.compile("\0([0-9]+)\0")
_WHOLE = re.compile(r" *[-+]?[0-9][0-9_]* *")
_TOO_LARGE = "it makes more than 1 MiB. Check its loops and repetitions"


def render_template(
    text: str, file: str, values: Mapping[str, Any], include: Callable[[str], str | None]
) -> list[Document]:
    """Render a template and read its documents. `include` gives the text of a template that it names."""
    sandbox = _Sandbox(include)
    faults = []
    try:
        lines = sandbox.run(text, values).split("\n")
    except jinja2.TemplateSyntaxError as error:
        hint = "Put text that only looks like Jinja between {% raw %} and {% endraw %}."
        raise InputError(f"{error.name or file}:{error.lineno}: {error.message} {hint}") from None
    except jinja2.UndefinedError as error:
        sandbox.missing[str(error)] = _line_of(error)
    except Exception as error:  # A template's expressions can raise anything.
        raise InputError(f"{_at(file, _line_of(error))}: cannot render: {_describe(error)}.") from None

    for message, line in sandbox.missing.items():
        if variable := re.fullmatch(r"'(\w+)' is undefined", message):
            name = variable[1]
            where = _at(file, line or sandbox.first_use.get(name))
            faults.append(f"{where}: the variable {name!r} has no value. Pass --set {name}=VALUE.")
        else:
            faults.append(f"{_at(file, line)}: {message}. Check the values that the template is given.")
    for name in values:
        if name not in sandbox.variables:
            known = f" It takes: {', '.join(sorted(sandbox.variables)) or 'no variables'}."
            hint = did_you_mean(name, sandbox.variables) or known
            faults.append(f"{file}: the variable {name!r} is unused.{hint}")
    if faults:
        raise InputError("\n".join(faults))

    source_lines = [1]
    for each in lines:
        mark = _LINE_MARK.search(each)
        source_lines.append(int(mark[1]) if mark else source_lines[-1])
    rendered = _LINE_MARK.sub("", "\n".join(lines))
    documents = read_documents(rendered, file, sandbox.fill, lambda line: source_lines[min(line, len(lines))])
    return [
        Document(each.value, replace(each.origin, warnings=tuple(sandbox.warnings))) for each in documents
    ]


class _Fragment(str):
    """What a macro printed: the template's own YAML, with tokens for its values."""


class _Json(str):
    """What `tojson` gave. Standing alone, it is the value itself, as it would be in YAML."""


class _Joined(str):
    """What `join(", ")` gave. Its commas are the template's own, so between brackets it is a list."""

    parts: list[Any]
    separator: str


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, include: Callable[[str], str | None]) -> None:
        super().__init__(
            loader=jinja2.FunctionLoader(lambda name: _named(include(name), name)),
            undefined=jinja2.StrictUndefined,
            finalize=self._token,
            keep_trailing_newline=True,
        )
        self.variables: set[str] = set()
        self.first_use: dict[str, int] = {}
        self.missing: dict[str, int | None] = {}
        self.warnings: list[str] = []
        self._values: list[Any] = []
        self._prefix = f"v{secrets.token_hex(4)}x"
        self._tokens = re.compile(f"{self._prefix}([0-9]+)x")
        self._steps = self._printed = 0
        functions = self.globals | {"fail": _fail, "warn": self._warn}
        self.globals = {f"_call_{name}": functions[name] for name in _FUNCTIONS}
        self.filters.update(
            _counted=self._counted,
            _bounded=_bounded,
            default=_default,
            d=_default,
            indent=_indent,
            join=self._join,
            tojson=lambda value, indent=None: _Json(json.dumps(plain(value), indent=indent)),
            quote=lambda value: shlex.quote(as_text(plain(value))),
            from_yaml=lambda value: parse_values(value, "a value") if isinstance(value, str) else value,
            listed=_listed,
            to_yaml=lambda value: dump(plain(value)),
            trial_script=trial_script,
        )
        self.tests.update(
            blank=lambda value: not as_text(plain(value) or "").strip(),
            whole=lambda value: bool(_WHOLE.fullmatch(str(value))),
        )

    def run(self, text: str, values: Mapping[str, Any]) -> str:
        chunks, size = [], 0
        for chunk in self.from_string(text).generate(values):
            chunks.append(chunk)
            size += len(_LINE_MARK.sub("", chunk))
            if size > MAX_FILE_BYTES:
                raise OverflowError(_TOO_LARGE)
        return "".join(chunks)

    def fill(self, scalar: str) -> Any:
        """Put values back into a parsed scalar. Alone and unquoted, a value keeps its type."""
        alone = self._tokens.fullmatch(scalar)
        if alone and isinstance(scalar, Bare):
            value = self._values[int(alone[1])]
            return json.loads(value) if isinstance(value, _Json) else value
        if self._prefix not in scalar:
            return scalar
        if any(self._values[int(number)] is None for number in self._tokens.findall(scalar)):
            raise InputError('a variable in this text is empty. Give it a value; empty text is written "".')
        return self._tokens.sub(lambda token: as_text(self._values[int(token[1])]), scalar)

    def _token(self, value: Any) -> str:
        if isinstance(value, _Fragment):
            return value
        if isinstance(value, _Joined):
            return value.separator.join(map(self._token, value.parts))
        try:
            if isinstance(value, jinja2.Undefined):
                value._fail_with_undefined_error()
            kept = value if isinstance(value, _Json) else plain(value)
        except jinja2.UndefinedError as error:  # Go on, to name every missing variable at once.
            self.missing[str(error)] = None
            return ""
        if type(kept) is str and (self._prefix in kept or _LINE_MARK.search(kept)):  # From {% set %}'s body.
            kept = self.fill(_LINE_MARK.sub("", kept))
        self._printed += len(as_text(kept))
        if self._printed > MAX_FILE_BYTES:
            raise OverflowError(_TOO_LARGE)
        self._values.append(kept)
        return f"{self._prefix}{len(self._values) - 1}x"

    def _join(self, entries: Iterable[Any], d: str = "", attribute: str | None = None) -> str:
        parts = list(map(filters.make_attrgetter(self, attribute), entries))
        joined = _Joined(_bounded(str(d).join(map(str, parts))))
        joined.parts, joined.separator = parts, d
        return joined if d in (",", ", ") else str(joined)

    def _warn(self, message: str) -> _Fragment:
        self.warnings.append(str(message))
        return _Fragment()

    def _step(self) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise OverflowError(f"it takes more than {MAX_STEPS:,} steps. Check its loops")

    def _counted(self, entries: Iterable[Any]) -> Iterator[Any]:
        for entry in entries:
            self._step()
            yield entry

    def compile(self, source: Any, name: str | None = None, *args: Any, **kwargs: Any) -> Any:
        tree: Any = _Instrument(mark_lines=name is None).visit(self.parse(source, name))
        tree.set_environment(self)
        # In an included template, a name such as `_search` comes from the one that includes it.
        self.variables |= {v for v in meta.find_undeclared_variables(tree) if name is None or v[0] != "_"}
        if name is None:
            self.first_use = {use.name: use.lineno for use in reversed(list(tree.find_all(nodes.Name)))}
        return super().compile(tree, name, *args, **kwargs)

    def call(self, context: Context, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._step()
        result = _bounded(super().call(context, callee, *args, **kwargs))
        return _Fragment(result) if isinstance(callee, Macro) else result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        for count, repeated in ((right, left), (left, right)):
            if (
                isinstance(count, int)
                and isinstance(repeated, Sized)
                and count * len(repeated) > MAX_FILE_BYTES
            ):
                raise OverflowError(_TOO_LARGE)
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > 4096:
                raise OverflowError("a number in it is too large")
        return super().call_binop(context, operator, left, right)


class _Instrument(NodeTransformer):
    """Count every loop's turns, bound what grows, and mark each line with its number in the template."""

    def __init__(self, mark_lines: bool) -> None:
        self.mark_lines = mark_lines

    def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
        self.generic_visit(node)
        if isinstance(node, nodes.For):
            node.iter = _through("_counted", node.iter)
        elif isinstance(node, nodes.Call) and isinstance(node.node, nodes.Name):
            node.node.name = f"_call_{name}" if (name := node.node.name) in _FUNCTIONS else name
        elif isinstance(node, nodes.Concat | nodes.Add):
            return _through("_bounded", node)
        elif isinstance(node, nodes.TemplateData) and self.mark_lines:
            *lines, rest = node.data.split("\n")
            node.data = "".join(f"{line}\0{n}\0\n" for n, line in enumerate(lines, node.lineno)) + rest
        return node


def _through(name: str, node: nodes.Node) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple) and len(value) > MAX_FILE_BYTES:
        raise OverflowError(_TOO_LARGE)
    return value


def _default(value: Any, default_value: Any = "", boolean: bool = False) -> Any:
    """As Jinja's, but a key left empty in a values file gets the default too."""
    return default_value if value is None else filters.do_default(value, default_value, boolean)


def _listed(value: Any) -> Any:
    """A list as it is; from `--set`, one between brackets, or its only entry."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        return parse_values(value, "a value")
    return [value] if isinstance(value, str | int | float) and value != "" else value


def _indent(value: Any, *args: Any, **kwargs: Any) -> Any:
    # A value goes in after parsing, so only a macro's YAML needs indenting.
    return _Fragment(filters.do_indent(value, *args, **kwargs)) if isinstance(value, _Fragment) else value


def _named(text: str | None, name: str) -> tuple[str, str, None] | None:
    """Under its own name, an included template's lines are not taken for its includer's."""
    return None if text is None else (text, name, None)


def _fail(message: str) -> None:
    raise ValueError(message)


def _describe(error: Exception) -> str:
    if isinstance(error, SecurityError):
        return f"the sandbox refuses it: {str(error).rstrip('.')}"
    if isinstance(error, jinja2.TemplateNotFound):
        return f"it needs {error.name!r}, which is neither a .j2 file beside it nor a shipped template"
    if isinstance(error, RecursionError):
        return "it calls or includes itself without end"
    return _TOO_LARGE if isinstance(error, MemoryError) else str(error).rstrip(".")


def _line_of(error: Exception) -> int | None:
    frames = traceback.extract_tb(error.__traceback__)
    return next((frame.lineno for frame in reversed(frames) if frame.filename == "<template>"), None)


def _at(file: str, line: int | None) -> str:
    return f"{file}:{line}" if line else file
