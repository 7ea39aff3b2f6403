"""A whole HTML page, with its style sheet."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from .blocks import Block
from .escaping import escaped
from .markup import TABLE_WIDTHS, fragment

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, blocks: Iterable[Block], *, tab: str | None = None, head: str = "", script: str = "") -> str:
    """Return a whole document, with nothing to fetch. `tab` is its title in the browser, where that differs.

    `head` is more HTML for its head, and is not escaped. `script` is the only one that may run in it.
    """
    policy = _POLICY
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'; connect-src 'self'"
        head += f"<script>{script}</script>"
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<link rel="icon" href="data:,"><title>{escaped(title if tab is None else tab)}</title>
<style>{_style()}</style>{head}</head>
<body><main><h1>{escaped(title)}</h1>
{fragment(blocks)}
</main></body></html>
"""


@cache
def _style() -> str:
    sheet, cards = (files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "cards.css"))
    for width in TABLE_WIDTHS:
        margins = 34 if width < 520 else 80
        sheet += cards.partition("*/")[2].replace("SCREEN", str(width + margins)).replace("TABLE", f".w{width}")
    return sheet
