"""A whole HTML page, with its style sheet."""

import base64
import hashlib
from collections.abc import Iterable

from .blocks import Block
from .escaping import escaped
from .markup import TABLE_WIDTHS, fragment

_STYLE = """
body { margin: 0 auto; padding: 20px; max-width: 1240px; color: #1c2430; background: #f5f6f8;
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: break-word; -webkit-text-size-adjust: 100% }
main > div { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start }
main > div > * { flex: 0 0 100%; box-sizing: border-box; min-width: 0; margin: 0 }
h1 { margin: 0 0 12px; font-size: 22px }
h2 { padding-top: 8px; font-size: 17px }
a { color: #14579e }
nav { display: flex; flex-wrap: wrap; gap: 6px; align-items: center }
nav a { padding: 5px 10px; border: 1px solid #c5ccd6; border-radius: 6px; background: white; text-decoration: none;
  overflow-wrap: anywhere }
nav a[aria-current] { color: white; background: #14579e; border-color: #14579e }
.warning { padding: 8px 12px; border-left: 4px solid #d97a00; background: #fff3df }
.banner { padding: 10px 12px; border-left: 6px solid var(--tone); border-radius: 6px; background: var(--pale) }
.banner .word { margin-right: 4px; padding: 2px 8px; border-radius: 4px; color: white; background: var(--tone);
  font-weight: 700; text-transform: uppercase }
.banner strong { font-size: 16px }
.banner div { margin-top: 4px }
.bad { --tone: #c01c28; --pale: #fde3e3 }
.doubtful { --tone: #9a5800; --pale: #ffefcf }
.good { --tone: #23753a; --pale: #e9f5ec }
figure, .headlines > div { padding: 12px; background: white; border: 1px solid #dde1e7; border-radius: 6px }
main > div > figure { flex: 0 1 auto; overflow-x: auto }
main > div > .chart { flex: 1 1 470px }
main > div > .square { max-width: 614px }
main > div > .facts { flex: 0 0 100% }
figcaption { margin-bottom: 6px; font-weight: 600 }
.headlines { display: grid; grid-template-columns: repeat(auto-fit, minmax(170px, 1fr)); gap: 12px }
.headlines strong { display: block; font-size: 26px; line-height: 1.25 }
dl { display: flex; flex-wrap: wrap; gap: 6px 28px; margin: 0 }
dd { margin: 0; overflow-wrap: anywhere }
dt, .axis, .legend { color: #505a68; font-size: 12px }
.under { text-align: center }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; margin-top: 4px; overflow-wrap: anywhere }
.legend span span { font-weight: 700; white-space: pre }
.dots { display: grid; grid-template-columns: fit-content(36%) 1fr; column-gap: 14px; font-size: 13px }
.dots > :nth-child(odd) { padding: 4px 0; line-height: 15px; text-align: right; overflow-wrap: anywhere }
.dots > :nth-child(even) { position: relative }
.dots svg { position: absolute; height: 100% }
.dots > :nth-last-child(2) { padding: 1px 0 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 10px; text-align: right }
th { border-bottom: 1px solid #99a2b0; vertical-align: bottom; font-weight: 600 }
td { white-space: pre; unicode-bidi: isolate }
td.long { min-width: 8em; white-space: pre-wrap; overflow-wrap: anywhere }
tbody tr:nth-child(even) { background: #f5f6f8 }
@media (max-width: 1100px) { th, td { padding: 3px 5px } table { font-size: 13px } }
@media (max-width: 560px) {
  body { padding: 8px }
  figure, .headlines > div { padding: 8px }
  main > div > figure { flex: 0 0 100% }
  .headlines { gap: 8px }
  .headlines strong { font-size: 22px }
  .roomy { display: none }
  table { width: 100% }
}
"""
_CARDS = """@media (max-width: SCREENpx) {
  TABLE thead, TABLE td:empty { display: none }
  TABLE table, TABLE tbody { display: block }
  TABLE tr { display: flex; flex-wrap: wrap; padding: 4px 0 }
  TABLE td { padding: 0 5px; min-width: 0; max-width: 100%; text-align: left }
  TABLE td:first-child { flex: 0 0 95%; font-weight: 600 }
  TABLE td + td::before { content: attr(data-name); display: block; color: #505a68; font-size: 12px;
    white-space: normal; overflow-wrap: anywhere }
}
"""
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
<style>{_STYLE}{"".join(map(_cards, TABLE_WIDTHS))}</style>{head}</head>
<body><main><h1>{escaped(title)}</h1>
{fragment(blocks)}
</main></body></html>
"""


def _cards(width: int) -> str:
    margins = 34 if width < 520 else 80
    return _CARDS.replace("SCREEN", str(width + margins)).replace("TABLE", f".w{width}")
