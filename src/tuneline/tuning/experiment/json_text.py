"""JSON as a YAML parser must be given it: it refuses an emoji's pair of escapes, and misreads a comment."""

import json
import re

_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_STRING_OR_KEY = re.compile(_STRING + r"(?:(\s*)(:))?")


def json_as_yaml(text: str) -> str:
    """Respell JSON, with or without comments and last commas, line for line. Leave other text alone."""
    strict = _LAST_COMMA.sub(_keep_strings, _COMMENT.sub(_keep_strings, text))
    try:
        if not isinstance(json.loads(strict), dict | list):
            return text
    except (ValueError, RecursionError):
        return text
    return _STRING_OR_KEY.sub(_respell, strict.replace("\t", " "))


def _keep_strings(found: re.Match[str]) -> str:
    return found[1] or " " + "\n" * found[0].count("\n")


def _respell(string: re.Match[str]) -> str:
    """YAML shares Python's escapes, and wants a key's colon on the key's line."""
    escaped = json.loads(string[1]).encode("unicode_escape").decode().replace('"', r"\"")
    return f'"{escaped}"{string[3] or ""}{string[2] or ""}'
