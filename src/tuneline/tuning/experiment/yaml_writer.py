"""Writing YAML that every reader takes the same way."""

import re
import sys
from typing import Any

import yaml

# PyYAML leaves 5e-05, 0o7, 089 and y bare, which kubectl reads as numbers and a boolean.
_AMBIGUOUS = re.compile(r"[-+]?[._]*[0-9].*|[-+]?\.(inf|nan)|y|n|yes|no|on|off|true|false|null", re.I | re.S)
_ODD_BREAK = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        quoted = not text or _AMBIGUOUS.fullmatch(text) or _ODD_BREAK.search(text)
        style = '"' if quoted else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_multi_representer(str, lambda dumper, text: dumper.represent_text(str.__str__(text)))
_Dumper.add_representer(str, _Dumper.represent_text)


def dump(document: Any) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)
