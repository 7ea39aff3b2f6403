"""Plain tables, notes and pictures, as text, HTML or matplotlib. Nothing here knows of accumulators.

A page is a list of blocks. Any string in a block is shown as it is, so callers escape nothing:

    blocks = [Heading("Alerts"), Grid("", ["rule", "value"], [["<b>", 0.5]]), Note("Stale.", warning=True)]
    html = page("Title", [*blocks, *sections(accumulator)], refresh=10)  # core.showing.sections
"""

from .blocks import Block, Dots, Grid, Heading, Heatmap, Lines, Note, Picture, Series, label, number
from .drawing import draw
from .markup import fragment, page
from .terminal import text

__all__ = [
    "Block",
    "Dots",
    "Grid",
    "Heading",
    "Heatmap",
    "Lines",
    "Note",
    "Picture",
    "Series",
    "draw",
    "fragment",
    "label",
    "number",
    "page",
    "text",
]
