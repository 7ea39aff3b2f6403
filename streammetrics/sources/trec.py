"""Judgements and runs in the forms of TREC, BEIR and MS MARCO, ranked as trec_eval ranks them."""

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
from .labels import tidied
from .numbers import NUMBER, Numbers, matches
from .queries import runs
from .text import File

_QRELS = ("query", "iteration", "document", "grade")
_RUN = ("query", "Q0", "document", "rank", "score", "tag")
_BEIR = ("query", "document", "grade")
_MS_MARCO = ("query", "document", "rank")
_FORM = (
    f"The judgements come first, with lines of '{' '.join(_QRELS)}', or a header and '{' '.join(_BEIR)}'. "
    f"A run has '{' '.join(_RUN)}', or '{' '.join(_MS_MARCO)}'."
)


def evaluate(qrels: File, run: File, template: A) -> A:
    """A template that takes units is given each query as one."""
    judged, retrieved = _read(qrels, _QRELS), _read(run, _RUN)
    if "rank" in retrieved.column_names:
        _check_ranks(retrieved, run)
        retrieved = retrieved.append_column("score", pc.negate(retrieved["rank"])).drop_columns("rank")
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
        firsts = rows.start + np.cumsum(part) - part
        units = {"unit": both["query"].take(firsts)} if "unit" in filled._spec.arguments else {}
        filled.update(grades[rows], scores[rows], group_sizes=part, **units)
    return filled


def _read(file: File, fields: tuple[str, ...]) -> Any:
    tables = list(_tables(file, fields))
    if not sum(map(len, tables)):
        raise InputError(f"{file.name} is empty.")
    return _sorted_without_repeats(pa.concat_tables(tables), "document", file)


def _sorted_without_repeats(table: Any, key: str, file: File) -> Any:
    table = table.sort_by([("query", "ascending"), (key, "ascending")])
    same = [pc.equal(table[name][1:], table[name][:-1]) for name in ("query", key)]
    if (row := first(pc.and_(*same))) is not None:
        earlier, later = sorted(table[row : row + 2].to_pylist(), key=lambda row: row["line"])
        problem = f"repeats {key} {shown(later[key])} of query {shown(later['query'])}"
        raise InputError(f"{problem} from line {earlier['line']}. Keep one.", f"{file.name} line {later['line']}")
    return table


def _check_ranks(table: Any, file: File) -> None:
    """Scores in the place of ranks would turn each list upside down."""
    ranks = _sorted_without_repeats(table, "rank", file).group_by("query")
    low, high, size = ranks.aggregate([("rank", "min"), ("rank", "max"), ("rank", "count")]).drop_columns("query")
    if odd := np.count_nonzero((low.to_numpy() > 1) | (high.to_numpy() - low.to_numpy() >= size.to_numpy())):
        file.notes.append(
            f"the ranks of {counted(int(odd), 'query', 'queries')} have gaps, so only their order is used. "
            f"The lowest comes first. If they are scores, write lines of '{' '.join(_RUN)}'."
        )


def _tables(file: File, fields: tuple[str, ...]) -> Iterator[Any]:
    numbers, is_first = Numbers(), True
    for start, block in text.blocks(file):
        lines = pc.split_pattern(pa.array([block[:-1]], pa.large_string()), "\n").flatten()
        lines = pc.utf8_trim_whitespace(lines)
        empty, comment = pc.equal(lines, ""), pc.starts_with(lines, "#")
        file.skipped.update({"empty row": empty.true_count, "comment": comment.true_count})
        if not len(kept := np.flatnonzero(~np.asarray(pc.or_(empty, comment)))):
            continue
        if is_first:
            fields, has_header = _form(lines[kept[0]].as_py(), fields)
            kept, is_first = kept[int(has_header) :], False
        lines, where = lines.take(kept), numbered(f"{file.name} line", kept + start)
        rows = pc.utf8_split_whitespace(lines)
        misshapen = pc.not_equal(pc.list_value_length(rows), len(fields))
        if fields is _RUN and misshapen.true_count:
            # A tag may have spaces in it. In an id they would shift the fields, and the rank with them.
            misshapen = pc.and_not(misshapen, matches(lines, r"^(\S+\s+){3}\d+\s+\S+\s+\S"))
        elif len(fields) == 3 and misshapen.true_count:  # Between tabs, an id may have spaces.
            rows = pc.if_else(misshapen, pc.split_pattern_regex(lines, r" *\t *"), rows)
            misshapen = pc.not_equal(pc.list_value_length(rows), 3)
        if (row := first(misshapen)) is not None:
            problem = f"has {counted(len(rows[row]), 'field')}: {shown(lines[row].as_py())}."
            raise InputError(f"{problem} {_FORM}", where(row))
        value = "score" if fields is _RUN else fields[-1]
        query, document, amount = (pc.list_element(rows, fields.index(f)) for f in ("query", "document", value))
        cells = Field(amount, value, where)
        amount = numbers(cells)
        cells.refuse(pc.is_null(amount, nan_is_null=True), "which is not a number.")
        if value != "score":
            whole = pc.and_(pc.is_finite(amount), pc.equal(amount, pc.floor(amount)))
            cells.refuse(pc.invert(whole), f"but a {value} is a whole number. {_FORM}")
        if value == "rank":
            cells.refuse(pc.or_(pc.less(amount, 0), pc.greater(amount, 2**24)), f"which is no rank. {_FORM}")
            amount = amount.cast(pa.int64())
        yield pa.table({"query": tidied(query), "document": tidied(document), value: amount, "line": kept + start})


def _form(line: str, fields: tuple[str, ...]) -> tuple[tuple[str, ...], bool]:
    """The fields of a file that starts with this line, and whether that is a header."""
    words = line.split("\t") if line.count("\t") == 2 and len(line.split()) != len(fields) else line.split()
    if len(words) != 3:
        return fields, False
    has_header = not matches(pa.array([words[2].strip()]), NUMBER).true_count
    if fields is _QRELS:  # Without its header, it could not be told from a run that was given first.
        return (_BEIR, True) if has_header and "rank" not in words[2].lower() else (fields, False)
    return _MS_MARCO, has_header and "rank" in words[2].lower()
