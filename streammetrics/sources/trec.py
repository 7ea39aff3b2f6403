"""TREC judgements and runs, ranked as trec_eval ranks them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from . import text
from .chunk import Field, first, numbered
from .columns import A, counted, shown
from .files import log
from .numbers import Numbers, matches
from .queries import runs
from .text import File

_QRELS = ("query", "iteration", "document", "grade")
_RUN = ("query", "Q0", "document", "rank", "score", "tag")
_FORM = f"The judgements come first, with lines of '{' '.join(_QRELS)}'; a run has '{' '.join(_RUN)}'."


def evaluate(qrels: File, run: File, template: A) -> A:
    judged, retrieved = _read(qrels, _QRELS, "grade"), _read(run, _RUN, "score")
    for file, table, other in ((qrels, judged, retrieved), (run, retrieved, judged)):
        own = pc.unique(table["query"])
        shared = own.filter(pc.is_in(own, pc.unique(other["query"])))
        if not len(shared):
            examples = f"{shown(judged['query'][0].as_py())} and {shown(retrieved['query'][0].as_py())}"
            raise InputError(f"{qrels.name} and {run.name} have no query in common. They start with {examples}.")
        if alone := len(own) - len(shared):
            file.notes.append(f"left out {counted(alone, 'query', 'queries')} that the other file lacks.")
    for remark in qrels.remarks() + run.remarks():
        log.warning("%s", remark)

    both = judged.drop_columns("line").join(
        retrieved.drop_columns("line"), ["query", "document"], join_type="full outer"
    )
    both = both.filter(pc.is_in(both["query"], shared))
    # trec_eval keeps scores as float32, and puts the greater id first in a tie.
    both = both.append_column("key", both["score"].cast(pa.float32(), safe=False))
    both = both.sort_by([("query", "ascending"), ("key", "descending"), ("document", "descending")])
    sizes = np.bincount(both["query"].combine_chunks().dictionary_encode().indices.to_numpy())
    grades = np.maximum(both["grade"].fill_null(0).to_numpy(), 0)
    scores = np.where(both["score"].is_valid().to_numpy(), -np.arange(len(both), dtype=float), -np.inf)
    filled = template.empty()
    for rows, part in runs(sizes):
        filled.update(grades[rows], scores[rows], group_sizes=part)
    return filled


def _read(file: File, fields: tuple[str, ...], value: str) -> Any:
    tables = list(_tables(file, fields, value))
    if not sum(map(len, tables)):
        raise InputError(f"{file.name} is empty.")
    table = pa.concat_tables(tables).sort_by([("query", "ascending"), ("document", "ascending")])
    same = [pc.equal(table[key][1:], table[key][:-1]) for key in ("query", "document")]
    if (row := first(pc.and_(*same))) is not None:
        earlier, later = table[row : row + 2].to_pylist()
        problem = f"repeats document {shown(later['document'])} of query {shown(later['query'])}"
        raise InputError(f"{problem} from line {earlier['line']}. Keep one.", f"{file.name} line {later['line']}")
    return table


def _tables(file: File, fields: tuple[str, ...], value: str) -> Iterator[Any]:
    numbers = Numbers()
    for start, block in text.blocks(file):
        lines = pc.split_pattern(pa.array([block[:-1]], pa.large_string()), "\n").flatten()
        lines = pc.utf8_trim_whitespace(lines)
        empty, comment = pc.equal(lines, ""), pc.starts_with(lines, "#")
        file.skipped.update({"empty row": empty.true_count, "comment": comment.true_count})
        kept = np.flatnonzero(~np.asarray(pc.or_(empty, comment)))
        lines, where = lines.take(kept), numbered(f"{file.name} line", kept + start)
        rows = pc.utf8_split_whitespace(lines)
        widths = pc.list_value_length(rows)
        misshapen = pc.not_equal(widths, len(fields))
        if fields is _RUN and misshapen.true_count:
            # A tag may have spaces in it. In an id they would shift the fields, and the rank with them.
            misshapen = pc.and_not(misshapen, matches(lines, r"^(\S+\s+){3}\d+\s+\S+\s+\S"))
        if (row := first(misshapen)) is not None:
            problem = f"has {counted(widths[row].as_py(), 'field')}: {shown(lines[row].as_py())}."
            raise InputError(f"{problem} {_FORM}", where(row))
        query, document, amount = (pc.list_element(rows, fields.index(f)) for f in ("query", "document", value))
        cells = Field(amount, value, where)
        amount = numbers(cells)
        cells.refuse(pc.is_null(amount, nan_is_null=True), "which is not a number.")
        if fields is _QRELS:
            whole = pc.and_(pc.is_finite(amount), pc.equal(amount, pc.floor(amount)))
            cells.refuse(pc.invert(whole), "but a grade is a whole number.")
        query, document = pc.utf8_normalize(query, "NFC"), pc.utf8_normalize(document, "NFC")
        yield pa.table({"query": query, "document": document, value: amount, "line": kept + start})
