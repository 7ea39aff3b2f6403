"""Blocks as HTML elements."""

from collections.abc import Iterable
from itertools import groupby

from .blocks import Answer, Banner, Block, Dots, Facts, Fold, Grid, Heading, Headline, Heatmap, Link, Menu, Note
from .charts import chart
from .escaping import escaped, linked
from .spelling import text_width

# A table that needs one of these widths has, on any narrower screen, each row laid out as a small card.
TABLE_WIDTHS = (320, 350, 420, 520, 640, 800, 1000, 1200)
_LONG = 24  # characters, beyond which a cell of text may wrap
_LETTER, _PADDING = 7.4, 10  # pixels on a narrow screen, in a wide font
_BOLD = 1.2  # how much wider a header's letters are


def fragment(blocks: Iterable[Block]) -> str:
    """Elements with no style sheet, as a notebook wants them. The classes keep `$x$` from being typeset."""
    parts = []
    for are_headlines, run in groupby(blocks, lambda block: isinstance(block, Headline)):
        elements = "\n".join(map(_element, run))
        parts.append(f'<section class="headlines">{elements}</section>' if are_headlines else elements)
    return f'<div class="blocks tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _element(block: Block) -> str:
    title = escaped(block.title)
    if isinstance(block, Heading):
        return f"<h2>{linked(Link(block.title, block.href))}</h2>"
    if isinstance(block, Note):
        return f'<p class="warning"><strong>Warning:</strong> {title}</p>' if block.warning else f"<p>{title}</p>"
    if isinstance(block, Answer):
        return f'<p class="answer">{title}</p>'
    if isinstance(block, Fold):
        return f"<details><summary>{title}</summary>{fragment(block.blocks)}</details>"
    if isinstance(block, Menu):
        return f"<nav><span>{title}</span> {' '.join(map(linked, block.links))}</nav>"
    if isinstance(block, Banner):
        word, detail = escaped(block.word), f"<div>{escaped(block.detail)}</div>" if block.detail else ""
        headed = f'<span class="word">{word}</span> <strong>{linked(Link(block.title, block.href))}</strong>'
        return f'<div class="banner {block.tone}">{headed}{detail}</div>'
    if isinstance(block, Headline):
        said = f"<strong>{escaped(block.value)}</strong> {escaped(block.meaning)}"
        small = "".join(f'<div class="axis">{escaped(line)}</div>' for line in (block.baseline, block.detail) if line)
        return f'<div><div class="axis">{title}</div>{said}{small}</div>'
    caption = f"<figcaption>{title}</figcaption>" if title else ""
    if isinstance(block, Facts):
        pairs = "".join(f"<div><dt>{escaped(name)}</dt><dd>{escaped(fact)}</dd></div>" for name, fact in block.pairs)
        return f'<figure class="facts">{caption}<dl>{pairs}</dl></figure>'
    if isinstance(block, Grid):
        return f"<figure>{caption}{_table(block)}</figure>"
    is_square = isinstance(block, Heatmap) or (not isinstance(block, Dots) and block.unit_square)
    return f'<figure class="{"chart square" if is_square else "chart"}">{caption}{chart(block)}</figure>'


def _table(table: Grid) -> str:
    header, *rows = spelt = table.spelt("undefined")
    styles = [' style="text-align: left"' if is_text else "" for is_text in table.text_columns()]
    lines = []
    for cells, texts in zip(table.rows, rows, strict=True):
        line = []
        for cell, text, name, style in zip(cells, texts, header, styles, strict=True):
            long = ' class="long"' if isinstance(cell, str | Link) and text_width(text) > _LONG else ""
            content = linked(cell) if isinstance(cell, Link) else escaped(text)
            line.append(f'<td data-name="{escaped(name)}"{style}{long}>{content}</td>')
        lines.append(f"<tr>{''.join(line)}</tr>\n")
    heads = "".join(f"<th{style}>{escaped(name)}</th>" for name, style in zip(header, styles, strict=True))
    needed = _width_needed(spelt, table.text_columns())
    kind = next((width for width in TABLE_WIDTHS if needed <= width), TABLE_WIDTHS[-1])
    return f'<div class="w{kind}"><table><thead><tr>{heads}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def _width_needed(spelt: list[list[str]], are_text: list[bool]) -> float:
    """In pixels, with headers and long text wrapped, and every number whole."""
    needed = 0.0
    for (name, *cells), is_text in zip(zip(*spelt, strict=True), are_text, strict=True):
        widths = [_LONG * 2 // 3 if is_text and width > _LONG else width for width in map(text_width, cells)]
        needed += _PADDING + _LETTER * max([*widths, *(_BOLD * text_width(word) for word in name.split())], default=0)
    return needed
