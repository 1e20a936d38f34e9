"""What counts as a credential, and keeping one out of what tuneline stores and prints."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import unquote

MASK = "***"
NOTIFY = "TUNELINE_NOTIFY"  # The variable that holds a webhook's URL.
SECRET_VALUES = "TUNELINE_SECRET_VALUES"  # The variable in which those of an `env_file` travel, as JSON.
_SHORTEST = 8  # A shorter secret is not looked for in other text, where it would match by chance.
_Span = tuple[int, int]

# How a name ends, once it is in snake case. Most tokens are credentials, and most keys are not.
CREDENTIAL_NAME = re.compile(
    r"""^(?!(.*_)?(
        (pad|padding|eos|bos|eot|eod|unk|oov|sep|cls|class|mask|blank|start|end|stop|special|image|video|audio
            |placeholder|delimiter|prefix|suffix|first|last|next|per|to|by|max|min|num|n)_token
        |(store|pull|notify|index)_secret
    )$)(.*_)?(
        [a-z]*pass(word|wd|phrase)|(?<=_)pwd|secret|(auth|access|api)?token|cookies?|authorization
        |(api|access|account|secret|private|auth|client|license|subscription|signing|encryption|storage
            |wandb|openai|anthropic|kaggle)_?key
        |(db|pg|postgres|mysql|redis|mongo|smtp|mail|ftp|proxy|user|admin)_?pass
        |tuneline_notify
        |(github|gh|gitlab|devops)_pat
    )$""",
    re.IGNORECASE | re.VERBOSE,
)
_BETWEEN_WORDS = re.compile(r"[^A-Za-z0-9]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# What stands for a secret, or is a tokenizer's: ***, $NAME, ${NAME}, $(NAME), {name}, <pad>, [CLS].
_PLACEHOLDER = re.compile(r"\**|\$[A-Z_][A-Z0-9_]*|\$?\{[\w.-]+\}|\$\(\w+\)|<[^<>]*>|\[[A-Z]+\]")
_SWITCH_OR_NUMBER = re.compile(r"true|false|none|-?\d{1,7}|-?\d*\.\d+(e[+-]?\d+)?", re.IGNORECASE)
_RANDOM = re.compile(r"(?=\D*\d)[^(\[]{8,}")
_TYPED_SECRET = re.compile(r"[^\s$<{/.-]\S{5,}")  # Not an option, a path or a reference.

_URL = re.compile(r"://[^\s\"<>]+")
# A password may hold an unescaped @ or /, but `:80/` is a port, and `@sha256:` an image's digest.
_USER = re.compile(
    r"""://(?P<user>[^/:@?\[]{0,4000})
    (:(?!\d{1,5}[/?\#,'])(?P<password>[^/]{0,4000}|[^@:]{1,200}))?
    @(?!sha256:)""",
    re.VERBOSE,
)
_TAKES_TOKEN = ("http", "https", "ws", "wss", "redis", "rediss", "nats")  # Elsewhere a lone user is a name.
_QUERY = re.compile(r"[?&;#](?P<name>[\w.-]{1,100})=(?P<value>[^&;#'\\)?]*[^&;#'\\)?.,:])")
_SIGNATURE = re.compile(r"(x-\w+-)?(sig|signature|credential)|jwt|pwd", re.IGNORECASE)
# `--name value` or `name=value`, as in a command. A lookahead, since one value may hold another pair.
_ASSIGNMENT = re.compile(
    r"""(?<![\w.-])(?=
        (?P<flag>--)?(?P<name>[\w.-]{1,100})(?(flag)(=|[ ]+(?!-))|=)["']?
        (?P<value>(?<=")[^"]{1,4000}|(?<=')[^']{1,4000}|[^\s;&"']{0,4000}[^\s;&"'.,:])
    )""",
    re.VERBOSE,
)


def is_credential(name: str, value: object) -> bool:
    """Whether a variable or an argument is a credential by its name, or holds one, as a URL may."""
    # Only containers and text can change, and `!=` on other things, such as arrays, may not be a bool.
    holds_one = isinstance(value, str | Mapping | list | tuple) and without_credentials(value) != value
    return holds_one or _is_secret(name, value)


def masked(text: str) -> str:
    """A message or a log without this process's secrets, or those in its URLs and assignments."""
    # In prose and in source lines, what follows `--token` or `token=` is mostly a word or an expression.
    assigned = [span for span in _in_assignments(text) if _RANDOM.fullmatch(text[slice(*span)])]
    text = _mask(text, [*_in_urls(text), *assigned])
    for secret in credentials():
        text = text.replace(secret, MASK)
    return text


def without_credentials(value: Any) -> Any:
    """A copy of a JSON value with a mask for each credential: under its name, after its flag, or in text."""
    if isinstance(value, str):
        return _mask(value, _spans(value))
    if isinstance(value, Mapping):
        names = {"value": value.get("name")}  # As in a container's `env`.
        return {key: _named(names.get(key) or key, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        items = [
            _named(before if _is_flag(before) and not _is_flag(each) else "", each)
            for before, each in zip(["", *value], value, strict=False)
        ]
        return tuple(items) if isinstance(value, tuple) else items
    return value


def credentials(variables: Mapping[str, str] = os.environ) -> list[str]:
    """The secrets in this process's variables, or in others, longest first."""
    found = {secret for name, value in variables.items() for secret in _in_variable(name, value)}
    return sorted(found, key=len, reverse=True)


def secret_values() -> dict[str, str]:
    """The variables of the `env_file` of the run that this process is a part of."""
    return dict(json.loads(os.environ.get(SECRET_VALUES, "{}")))


def holds_credential(value: Any, name: object = "") -> bool:
    """Whether a JSON value so surely holds a credential that it may be refused. It may hold source code."""
    if isinstance(value, Mapping):
        names = {"value": value.get("name")}
        return any(holds_credential(each, names.get(key) or key) for key, each in value.items())
    if isinstance(value, list | tuple):
        pairs = zip(["", *value], value, strict=False)
        return any(holds_credential(each, before if _is_flag(before) else name) for before, each in pairs)
    if not isinstance(value, str):
        return False
    named = _is_secret(name, value) and _TYPED_SECRET.fullmatch(value)
    assigned = (
        (_TYPED_SECRET if pair["flag"] else _RANDOM).fullmatch(pair["value"])
        for pair in _ASSIGNMENT.finditer(value)
        if _is_secret(pair["name"], pair["value"]) and "$" not in pair["value"][:1]
    )
    return bool(named or any(assigned) or any(_in_urls(value)))


def masked_urls(data: bytes) -> bytes:
    """A piece of a log without the credentials in its URLs."""
    if b"://" not in data:
        return data
    text = data.decode(errors="surrogateescape")
    return _mask(text, _in_urls(text)).encode(errors="surrogateescape")


@functools.lru_cache(maxsize=1024)  # Each line of a log asks again.
def _in_variable(name: str, value: str) -> list[str]:
    if name == SECRET_VALUES:  # All are secrets, whatever their names, though `DEBUG=1` cannot be masked.
        pairs = json.loads(value).items()
        whole = [text for key, text in pairs if len(text) >= (4 if _is_secret(key, text) else _SHORTEST)]
        return [value, *whole, *(secret for pair in pairs for secret in _in_variable(*pair))]
    found = [value] if _is_secret(name, value) else []
    for start, end in _spans(value):
        secret = value[start:end]
        found += [secret, unquote(secret)] if len(secret) >= _SHORTEST else [value]
    return [secret for secret in found if len(secret) >= _SHORTEST]


def _named(name: object, value: Any) -> Any:
    return MASK if _is_secret(name, value) else without_credentials(value)


def _is_flag(word: object) -> bool:
    return isinstance(word, str) and word.startswith("--") and "=" not in word


def _is_secret(name: object, value: object) -> bool:
    """A switch such as `use_auth_token=True` is none, and a small number is one only as a password."""
    if not isinstance(name, str) or not CREDENTIAL_NAME.search(_BETWEEN_WORDS.sub("_", name)):
        return False
    if isinstance(value, list | tuple):
        return any(_is_secret(name, each) for each in value)
    if isinstance(value, Mapping):
        return name.lower().endswith("cookies") and bool(value)
    if not isinstance(value, str | int) or _PLACEHOLDER.fullmatch(text := str(value)):
        return False
    return not _SWITCH_OR_NUMBER.fullmatch(text) or ("pass" in name.lower() and text.isdecimal())


def _spans(text: str) -> list[_Span]:
    return [*_in_urls(text), *_in_assignments(text)]


def _in_assignments(text: str) -> Iterator[_Span]:
    pairs = _ASSIGNMENT.finditer(text)
    return (pair.span("value") for pair in pairs if _is_secret(pair["name"], pair["value"]))


def _in_urls(text: str) -> Iterator[_Span]:
    for url in _URL.finditer(text):
        for start in re.finditer("://", url[0]):  # One URL may hold another, or a list of them.
            if found := _USER.match(text, url.start() + start.start(), url.end()):
                yield from _in_user(found)
        for found in _QUERY.finditer(text, *url.span()):
            name, value = found["name"], found["value"]
            is_key = name.lower() in ("key", "code", "auth") and re.fullmatch(r"[\w%=-]{20,}", value)
            if is_key or _is_secret("secret" if _SIGNATURE.fullmatch(name) else name, value):
                yield found.span("value")


def _in_user(found: re.Match[str]) -> Iterator[_Span]:
    """The password, or a token that stands where the user's name would."""
    user, part = found["user"], "password"
    if found["password"] in (None, "", "x-oauth-basic"):
        is_token = len(user) >= 20 or (len(user) >= _SHORTEST and any(map(str.isdigit, user)))
        if not (is_token and found.string.endswith(_TAKES_TOKEN, 0, found.start())):
            return
        part = "user"
    if not _PLACEHOLDER.fullmatch(found[part]):
        yield found.span(part)


def _mask(text: str, spans: Iterable[_Span]) -> str:
    parts, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]
