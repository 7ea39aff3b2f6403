"""Plain tables, notes and pictures, as text, HTML or matplotlib. Nothing here knows of accumulators.

A page is a list of blocks. Any string in a block is shown as it is, so callers escape nothing:

    blocks = [Banner("firing", "recall < 0.8", "bad"), Grid("", ["group", "value"], [[Link("<b>", "?group=1"), 0.5]])]
    html = page("Title", [*blocks, *sections(accumulator)], tab="Firing")  # core.showing.sections
"""

from .blocks import (
    Banner,
    Block,
    Dots,
    Facts,
    Grid,
    Heading,
    Headline,
    Heatmap,
    Lines,
    Link,
    Mark,
    Menu,
    Note,
    Picture,
    Series,
    label,
    number,
)
from .document import page
from .drawing import draw
from .markup import fragment
from .terminal import text

__all__ = [
    "Banner",
    "Block",
    "Dots",
    "Facts",
    "Grid",
    "Heading",
    "Headline",
    "Heatmap",
    "Lines",
    "Link",
    "Mark",
    "Menu",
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
