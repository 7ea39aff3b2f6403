"""Blocks as HTML."""

import base64
import html
from collections.abc import Iterable

from .blocks import Block, Grid, Heading, Note, printable
from .drawing import png

_STYLE = """
body { margin: 0 auto; padding: 24px; max-width: 1240px; color: #1c2430; background: #f5f6f8;
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
body > div { display: flow-root }
h1, h2, p { clear: both; margin: 0 0 12px }
h1 { font-size: 22px }
h2 { font-size: 16px; padding-top: 8px }
.warning { padding: 8px 12px; border-left: 4px solid #d97a00; background: #fff3df }
figure { float: left; margin: 0 12px 12px 0; padding: 12px; max-width: calc(100% - 38px);
  overflow-x: auto; background: white; border: 1px solid #dde1e7; border-radius: 6px }
figcaption { margin-bottom: 6px; font-weight: 600 }
img { display: block; width: 560px; max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 10px; white-space: pre; text-align: right }
th { border-bottom: 1px solid #99a2b0 }
tbody tr:nth-child(even) { background: #f5f6f8 }
"""
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, blocks: Iterable[Block], *, refresh: int | None = None) -> str:
    """A whole document, with no script and nothing to fetch. It reloads every `refresh` seconds, if given.

    Any thread may call this. Without matplotlib, a note stands in for each picture.
    """
    reload = "" if refresh is None else f'<meta http-equiv="refresh" content="{max(round(refresh), 1)}">'
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">{reload}
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,"><title>{_escaped(title)}</title><style>{_STYLE}</style></head>
<body><h1>{_escaped(title)}</h1>
{fragment(blocks)}
</body></html>
"""


def fragment(blocks: Iterable[Block]) -> str:
    """Elements with no style sheet, as a notebook wants them. The classes keep `$x$` from being typeset."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_element, blocks))}</div>'


def _escaped(text: str) -> str:
    return html.escape(printable(text))


def _element(block: Block) -> str:
    title = _escaped(block.title)
    if isinstance(block, Heading):
        return f"<h2>{title}</h2>"
    if isinstance(block, Note):
        return f'<p class="warning"><strong>Warning:</strong> {title}</p>' if block.warning else f"<p>{title}</p>"
    if isinstance(block, Grid):
        return f"<figure>{f'<figcaption>{title}</figcaption>' if title else ''}{_table(block)}</figure>"
    try:
        source = base64.b64encode(png(block)).decode()
    except ImportError as error:
        return _element(Note(f"{block.title} is not drawn. {error}"))
    return f'<figure><img alt="{title}" src="data:image/png;base64,{source}"></figure>'


def _table(table: Grid) -> str:
    styles = [' style="text-align: left"' if is_text else "" for is_text in table.text_columns()]

    def line(row: list[str], tag: str) -> str:
        cells = (f"<{tag}{style}>{_escaped(cell)}</{tag}>" for cell, style in zip(row, styles, strict=True))
        return f"<tr>{''.join(cells)}</tr>"

    header, *rows = table.spelt()
    body = "\n".join(line(row, "td") for row in rows)
    return f"<table><thead>{line(header, 'th')}</thead><tbody>{body}</tbody></table>"
