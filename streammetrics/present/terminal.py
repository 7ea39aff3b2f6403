"""Blocks as plain text."""

from collections.abc import Iterable

from .blocks import Answer, Banner, Block, Facts, Fold, Grid, Heading, Headline, Note
from .spelling import printable, text_width


def text(blocks: Iterable[Block]) -> str:
    """Pictures and menus are left out."""
    paragraphs = []
    for block in blocks:
        if isinstance(block, Grid):
            paragraphs.append(_table(block))
        elif isinstance(block, Note) and block.warning:
            paragraphs.append(printable(f"Warning: {block.title}"))
        elif isinstance(block, Heading | Answer | Note):
            paragraphs.append(printable(block.title))
        elif isinstance(block, Fold):
            paragraphs.append(text(block.blocks))
        elif isinstance(block, Banner):
            paragraphs.append(printable(f"{block.word.upper()}: {block.title} {block.detail}".rstrip()))
        elif isinstance(block, Headline):
            paragraphs.append(printable(f"{block.title}: {block.value} {block.meaning}".rstrip()))
        elif isinstance(block, Facts):
            paragraphs.append("\n".join(printable(f"{name}: {fact}") for name, fact in block.pairs))
    return "\n\n".join(filter(None, paragraphs))


def _table(table: Grid) -> str:
    rows, to_left = table.spelt(), table.text_columns()
    widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ["  ".join(map(_padded, row, widths, to_left)).rstrip() for row in rows]
    return "\n".join([printable(table.title), *lines] if table.title else lines)


def _padded(cell: str, width: int, to_left: bool) -> str:
    padding = " " * (width - text_width(cell))
    return cell + padding if to_left else padding + cell
