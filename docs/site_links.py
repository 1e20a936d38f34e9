"""A hook for MkDocs. The site holds only `docs/`, so a link to the rest of the clone becomes its path."""

import re


def on_page_markdown(markdown: str, **_: object) -> str:
    def as_path(link: re.Match[str]) -> str:
        words, path = link.groups()
        return f"`{path}`" if words == path else f"{words} (`{path}` in the clone)"

    return re.sub(r"\[([^]]*)\]\(\.\./([^)#]*)[^)]*\)", as_path, markdown)
