"""Plain tables, notes and pictures, as text, HTML or matplotlib. Nothing here knows of accumulators.

A page is a list of blocks. Any string in a block is shown as it is, so callers escape nothing:

    blocks = [Banner("firing", "recall < 0.8", "bad"), Grid("", ["group", "value"], [[Link("<b>", "?group=1"), 0.5]])]
    html = page("Title", [*blocks, *sections(accumulator)], tab="Firing")  # core.showing.sections
"""

from .blocks import (
    Answer,
    Banner,
    Block,
    Dots,
    Facts,
    Fold,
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
    Spot,
)
from .document import page
from .drawing import draw
from .markup import fragment
from .spelling import in_words, label, labels, number, p_value, percent, rounded, shortened_apart
from .terminal import text

__all__ = [
    "Answer",
    "Banner",
    "Block",
    "Dots",
    "Facts",
    "Fold",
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
    "Spot",
    "draw",
    "fragment",
    "in_words",
    "label",
    "labels",
    "number",
    "p_value",
    "page",
    "percent",
    "rounded",
    "shortened_apart",
    "text",
]
