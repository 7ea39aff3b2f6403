"""Users' text as HTML."""

import html

from .blocks import Link
from .spelling import printable


def escaped(text: str) -> str:
    return html.escape(printable(text))


def linked(name: str | Link) -> str:
    if isinstance(name, str):
        return escaped(name)
    if not name.href:
        return escaped(name.text)
    current = ' aria-current="true"' if name.current else ""
    return f'<a href="{html.escape(name.href)}"{current}>{escaped(name.text)}</a>'
