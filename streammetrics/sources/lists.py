"""A list that was written into one cell of text, as Python, NumPy, torch and JSON print it."""

import ast
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .chunk import Field, first, is_text
from .numbers import Numbers, matches, present

_LIST = r"(?s)^(?:(?:array|tensor)\()?\[\s*(?P<items>.*?)\s*\](?:,\s*(?:dtype|device)=[^()]*)*\)?$"
_NUMPY_SCALAR = r"np\.\w+\(([^()]*)\)"


def starts_with_list(array: Any) -> bool:
    return _starts(array, r"""^((array|tensor)\()?\[\s*([\]\d.'"+-]|np\.|nan|True|False)""")


def starts_with_scores(array: Any) -> bool:
    """Stricter, for a column that could hold labels such as "[1]" or "[0, 5)"."""
    return _starts(array, r"""^((array|tensor)\()?\[[^'"]*[\d.)][\s,][^'"]*\d[^'"]*\]""")


def _starts(array: Any, pattern: str) -> bool:
    """Going by the first cell that is not missing."""
    if not is_text(array):
        return False
    cells = present(array[:1]).drop_null() or present(array).drop_null()
    return bool(matches(cells[:1], pattern).true_count)


def parse(cells: Field) -> Any:
    text = pc.replace_substring_regex(present(cells.array), _NUMPY_SCALAR, r"\1")
    cells.refuse(pc.invert(matches(text, _LIST)), "but the other rows hold lists, such as [0.2, 0.8].")
    items = pc.struct_field(pc.extract_regex(text, _LIST), "items")
    cells.refuse(matches(items, r"(^|[\s,])\.\.\.[\s,]"), "a list that was shortened for printing. Save it whole.")
    if first(matches(items, "^['\"]")) is not None:
        return pa.array([_words(spelt, cells, row) for row, spelt in enumerate(items.to_pylist())])
    # Either commas separate the items or spaces do. With both, the commas could be decimal ones.
    cells.refuse(matches(items, r"(?s),.*[^,\s]\s+[^,\s]|[^,\s]\s+[^,\s].*,"), "whose items need commas between them.")
    words = pc.utf8_split_whitespace(pc.replace_substring(items, ",", " "))
    words = pc.if_else(pc.equal(items, ""), pa.scalar([], words.type), words)
    flat, rows = words.flatten(), pc.list_parent_indices(words)
    values = None
    with suppress(pa.ArrowInvalid):
        flat[:9].cast(pa.int64())  # A cast that fails in every row is slow.
        values = flat.cast(pa.int64())
    if values is None:
        values = Numbers()(Field(flat, cells.name, lambda item: cells.where(rows[item].as_py())))
    return pa.ListArray.from_arrays(words.offsets, values, mask=words.is_null())


def _words(items: str | None, cells: Field, row: int) -> list[str] | None:
    if items is None:
        return None
    quoted = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
    with suppress(SyntaxError, ValueError):
        if not re.sub(quoted, "", items).replace(",", "").strip():
            return [
                ast.literal_eval(word).encode("utf-16", "surrogatepass").decode("utf-16")
                for word in re.findall(quoted, items)
            ]
    raise cells.error(row, "but the other rows hold lists of words in quotes.")
