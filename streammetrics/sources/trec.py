"""Judgements and runs in the forms of TREC, BEIR and MS MARCO, ranked as trec_eval ranks them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from ..internal import spec_of
from . import formats
from .chunk import Chunk, Field, Numbered, Where, end_to_end, first
from .column_types import setting
from .columns import A, MissingColumn, counted, quoted
from .files import log
from .formats import text
from .formats.text import File
from .labels import tidied
from .numbers import NUMBER, Numbers, matches
from .queries import runs

_QRELS = ("query", "iteration", "document", "grade")
_RUN = ("query", "Q0", "document", "rank", "score", "tag")
_BEIR = ("query", "document", "grade")
_MS_MARCO = ("query", "document", "rank")
_FORM = (
    f"The judgements come first, with lines of '{' '.join(_QRELS)}', or a header and '{' '.join(_BEIR)}'. "
    f"A run has '{' '.join(_RUN)}', or '{' '.join(_MS_MARCO)}'."
)


def evaluate(qrels: File, run: File, template: A, observer: Callable[..., object] | None = None) -> A:
    """Return the template filled with each judged query. One that takes units is given each query as a unit.

    `observer` is called like `update`, and also with the queries as `ids`.
    """
    judged, retrieved = _judgements(qrels), _table(run, _split(run, _RUN))
    asked, answered = pc.unique(judged["query"]), pc.unique(retrieved["query"])
    if not len(shared := asked.filter(pc.is_in(asked, answered))):
        examples = f"{quoted(asked[0].as_py())} and {quoted(answered[0].as_py())}"
        raise InputError(f"{qrels.name} and {run.name} have no query in common. They start with {examples}.")
    answered_only = setting(template, "unanswered") == "skip"
    if alone := len(asked) - len(shared):
        verb = "left out" if answered_only else "scored 0 for"
        qrels.notes.append(f"{verb} {counted(alone, 'query', 'queries')} with no results in the run.")
    if alone := len(answered) - len(shared):
        run.notes.append(f"left out {counted(alone, 'query', 'queries')} with no judgements.")
    for remark in qrels.remarks() + run.remarks():
        log.warning("%s", remark)

    both = judged.join(retrieved, ["query", "document"], join_type="full outer")
    both = both.filter(pc.is_in(both["query"], shared if answered_only else asked))
    # trec_eval keeps scores as float32, and puts the greater id first in a tie.
    both = both.append_column("key", both["score"].cast(pa.float32(), safe=False))
    both = both.sort_by([("query", "ascending"), ("key", "descending"), ("document", "descending")])
    sizes = np.bincount(both["query"].combine_chunks().dictionary_encode().indices.to_numpy())
    grades = np.maximum(both["grade"].fill_null(0).to_numpy(), 0)
    scores = np.where(both["score"].is_valid().to_numpy(), -np.arange(len(both), dtype=float), -np.inf)
    filled = template.empty()
    for rows, part in runs(sizes):
        firsts = rows.start + np.cumsum(part) - part
        units = {"unit": both["query"].take(firsts)} if "unit" in spec_of(filled).arguments else {}
        filled.update(grades[rows], scores[rows], group_sizes=part, **units)
        if observer:
            observer(grades[rows], scores[rows], group_sizes=part, ids=both["query"].take(firsts), **units)
    return filled


def _judgements(file: File) -> Any:
    try:  # BEIR's are an ordinary table, in any format.
        return _table(file, [("grade", batch) for batch in formats.read(file, ("query-id", "corpus-id", "score"))])
    except MissingColumn:
        return _table(file, _split(file, _QRELS))


def _table(file: File, batches: Iterable[tuple[str, Chunk]]) -> Any:
    """The batches hold queries, documents, and a third field that each names: a grade, a score or a rank."""
    numbers, tables, places = Numbers(), [], []
    for value, batch in batches:
        query, document, amount = (array.cast(pa.large_string()) for array in batch.arrays)
        cells = Field(amount, value, batch.where)
        amount = numbers(cells)
        cells.refuse(pc.is_null(amount, nan_is_null=True), "which is not a number.")
        if value != "score":
            whole = pc.and_(pc.is_finite(amount), pc.equal(amount, pc.floor(amount)))
            cells.refuse(pc.invert(whole), f"but a {value} is a whole number. {_FORM}")
        if value == "rank":
            cells.refuse(pc.or_(pc.less(amount, 0), pc.greater(amount, 2**24)), f"which is no rank. {_FORM}")
            amount = amount.cast(pa.int64())
        ids = {"query": tidied(query), "document": tidied(document)}
        for name, array in ids.items():
            Field(array, name, batch.where).refuse(pc.equal(array, "").fill_null(True), "so the row has no id.")
        tables.append(pa.table({**ids, value: amount}))
        places.append(Chunk([amount], batch.where))
    if not sum(map(len, tables)):
        raise InputError(f"{file.name} is empty.")
    table = pa.concat_tables(tables)
    _refuse_repeats(table, "document", end_to_end(places))
    if "rank" not in table.column_names:
        return table
    _refuse_repeats(table, "rank", end_to_end(places))
    _refuse_gaps(table, file)
    return table.append_column("score", pc.negate(table["rank"])).drop_columns("rank")


def _refuse_repeats(table: Any, key: str, where: Where) -> None:
    order = pc.sort_indices(table, [("query", "ascending"), (key, "ascending")])
    query, other = table["query"].take(order), table[key].take(order)
    if (at := first(pc.and_(pc.equal(query[1:], query[:-1]), pc.equal(other[1:], other[:-1])))) is not None:
        earlier, later = map(where, order[at : at + 2].to_pylist())
        problem = f"repeats {key} {quoted(other[at].as_py())} of query {quoted(query[at].as_py())}"
        raise InputError(f"{problem} from {' '.join(earlier.split()[-2:])}. Keep one.", later)


def _refuse_gaps(table: Any, file: File) -> None:
    """Scores in the place of ranks would turn each list upside down, and a gap may or may not be a lost result."""
    spans = table.group_by("query").aggregate([("rank", "min"), ("rank", "max"), ("rank", "count")])
    low, high, size = (spans[f"rank_{name}"].to_numpy() for name in ("min", "max", "count"))
    if len(odd := np.flatnonzero((low > 1) | (high - low >= size))):
        raise InputError(
            f"{file.name}: the ranks of query {quoted(spans['query'][odd[0]].as_py())} have gaps. Number each query's "
            f"results 1, 2, 3 and so on. If they are scores, write lines of '{' '.join(_RUN)}'."
        )


def _split(file: File, fields: tuple[str, ...]) -> Iterator[tuple[str, Chunk]]:
    """Lines of fields between spaces."""
    is_first = True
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
        lines, where = lines.take(kept), Numbered(file.name, "line", kept + start)
        rows = pc.utf8_split_whitespace(lines)
        misshapen = pc.not_equal(pc.list_value_length(rows), len(fields))
        if fields is _RUN and misshapen.true_count:
            # A tag may have spaces in it. In an id they would shift the fields, and the rank with them.
            misshapen = pc.and_not(misshapen, matches(lines, r"^(\S+\s+){3}\d+\s+\S+\s+\S"))
        elif len(fields) == 3 and misshapen.true_count:  # Between tabs, an id may have spaces.
            rows = pc.if_else(misshapen, pc.split_pattern(lines, "\t"), rows)
            misshapen = pc.not_equal(pc.list_value_length(rows), 3)
        if (row := first(misshapen)) is not None:
            problem = f"has {counted(len(rows[row]), 'field')}: {quoted(lines[row].as_py())}."
            raise InputError(f"{problem} {_FORM}", where(row))
        value = "score" if fields is _RUN else fields[-1]
        yield value, Chunk([pc.list_element(rows, fields.index(name)) for name in ("query", "document", value)], where)


def _form(line: str, fields: tuple[str, ...]) -> tuple[tuple[str, ...], bool]:
    """Return the fields of a file that starts with this line, and whether that is a header."""
    words = line.split("\t") if line.count("\t") == 2 and len(line.split()) != len(fields) else line.split()
    if len(words) != 3:
        return fields, False
    has_header = not matches(pa.array([words[2].strip()]), NUMBER).true_count
    if fields is _QRELS:  # Without its header, it could not be told from a run that was given first.
        return (_BEIR, True) if has_header and "rank" not in words[2].lower() else (fields, False)
    return _MS_MARCO, has_header and "rank" in words[2].lower()
