"""The rows of files as a monitor's log calls: all are checked first, and then stored."""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..compose.group_spec import NAMES, SHAPE
from ..compose.window import Window
from ..errors import InputError
from ..inputs.arguments import ABSENT
from ..inputs.classes.labels import LABEL_TYPE
from ..inputs.keys.times import SECOND
from ..internal import spec_of, template_of
from ..monitor import Monitor
from ..monitor.writing.logged_rows import LogCall
from ..sources import files, formats
from ..sources.chunk import Chunk, Field, in_source, is_nested, is_text
from ..sources.column_types import ColumnTypes, reads_ids, setting
from ..sources.columns import Columns, MissingColumn, counted, fold, quoted_names
from ..sources.feeding import _together
from ..sources.formats.text import File
from .classes import check_score_name


class _IsText(Exception):
    """A field that looks like numbers in these files holds text in the monitor."""


class FileLog:
    def __init__(self, monitor: Monitor, args: argparse.Namespace) -> None:
        self._monitor, self._args, self._window = monitor, args, monitor._window
        self._schema = monitor._opened.reader.schema()  # noqa: SLF001
        self._dimensions = self._dimension_names()
        self._columns = Columns.of(
            args.time_format,
            header=not args.no_header,
            y_true=args.true,
            y_pred=args.pred or args.proba or args.logits,
            sample_weight=args.weight,
            by=[*self._dimensions.values()] or args.by,
            time=args.time,
            unit=args.unit,
            find=[args.on, *filter(None, [args.model_column])],  # That role reads 7, 7.0 and "7" as one text.
        )
        self._check_fit()
        self._read_as = Window(template_of(self._window), "1h", tz=args.tz) if args.tz else self._window
        self._text: list[tuple[str, str]] = []  # fields that look like numbers here, and are text in the monitor
        self._reading = self._column_types()

    def _column_types(self) -> ColumnTypes:
        zone = None if time.timezone or time.altzone else UTC  # A naive time could be the host's, or UTC.
        return ColumnTypes.to_suit(self._read_as, self._columns, keep_ignored=True, text=self._text, default_zone=zone)

    def _dimension_names(self) -> dict[str, str]:
        """Return the column for each dimension, in the monitor's order. Empty if its dimensions have no names."""
        given = self._args.by or []
        if NAMES not in self._schema or not given:
            return {} if SHAPE in self._schema or self._args.no_header else {name: name for name in given}
        names, by_name = json.loads(str(self._schema[NAMES])), {fold(column): column for column in given}
        if len(given) == len(names) and by_name.keys() == set(map(fold, names)):
            return {name: by_name[fold(name)] for name in names}
        in_order = dict(zip(names, given, strict=False))
        if len(given) != len(names) or any(by_name.get(fold(name), own) != own for name, own in in_order.items()):
            raise InputError(
                f"The monitor's dimensions are {quoted_names(names)}. Give --by a column for each, in order."
            )
        return in_order

    def _check_fit(self) -> None:
        args, columns, taken = self._args, self._columns, spec_of(self._window).arguments
        if shared := {*columns.y_true} & {*columns.y_pred} or {args.on} & {*columns.y_true, *columns.y_pred}:
            raise InputError(
                f"Column {shared.pop()!r} is given for two things. Ids, labels and predictions need one each."
            )
        if columns.y_pred and bool(args.by) != ("by" in taken):
            raise InputError(
                "The monitor has no groups, so leave --by out." if args.by else "The monitor has groups, so give --by."
            )
        if args.unit and "unit" not in taken:
            raise InputError("The monitor has no Jackknife, so leave --unit out.")
        takes_logits = any(leaf.reading.from_logits for leaf in spec_of(self._window).leaves)
        if args.proba if takes_logits else args.logits:
            kind, flag = ("logits", "--logits") if takes_logits else ("no logits", "--proba")
            raise InputError(f"The monitor takes {kind}. Give it the column that it does take, as {flag}.")
        classes, positive = setting(self._window, "classes"), setting(self._window, "pos_label")
        is_one_score = not args.pred and len(columns.y_pred) == 1 and columns.header
        if is_one_score and isinstance(classes, list) and len(classes) == 2 and positive in classes:
            try:
                check_score_name(columns.y_pred[0], classes, positive, True)
            except InputError:
                problem = f"is named for the other class, but the monitor takes the score of {positive!r}."
                raise InputError(
                    f"{problem} Give that column, or rename this one.", f"Column {columns.y_pred[0]!r}"
                ) from None

    # Checking

    def check(self, found: Sequence[File]) -> None:
        """Refuse the files if any row would be. This also settles the type of each column."""
        self._check_model(found[0])
        while True:
            try:
                files.read(found, self._reading, self._check_all, files.as_stored)
                break
            except _IsText as found_text:
                self._text += found_text.args
                self._reading = self._column_types()
        self._reading.labels.refuse_words_against_numbers()
        for remark in filter(None, chain(*(file.remarks() for file in found), [self._reading.labels.remark])):
            files.log.warning("%s", remark)

    def _check_model(self, file: File) -> None:
        if (name := self._args.model) is None or name in self._columns.names or name in self._monitor.models():
            return
        try:
            next(formats.read(file, [name]), None)
        except MissingColumn:
            return
        problem = "If it holds each row's model, give it as --model-column. If not, rename the column or the model."
        raise InputError(f"--model takes a model's name, but {file.name} has a column {name!r}. {problem}")

    def _check_all(self, batches: Iterator[Chunk]) -> None:
        known, now = self._schema, int(time.time() * SECOND)
        for batch in batches:
            self._check_types(batch)
            for model, rows in self._predictions(batch):
                with self._placed(rows):
                    ids, y_pred, weight, times, by, unit = self._arguments(rows, "y_pred")
                    call = LogCall(self._window, ids, "y_pred", y_pred)
                    known = call.predictions(weight, times, by, unit, now, known, model).schema
            for rows in self._labels(batch):
                with self._placed(rows):
                    ids, y_true, *_ = self._arguments(rows, "y_true")
                    known = LogCall(self._window, ids, "y_true", y_true).check(known)

    def _check_types(self, batch: Chunk) -> None:
        for (role, name), array in zip(self._columns.fields, batch.arrays, strict=True):
            if role == "find":
                if not is_text(array):
                    raise InputError(
                        "holds lists, but it must name each row.", in_source(batch.where, f"column {name!r}")
                    )
                if (row := pc.index(pc.is_null(array), True).as_py()) >= 0:
                    raise InputError(
                        "is empty. Fill it in, or remove the row.", Field(array, name, batch.where).place(row)
                    )
            elif batch.untyped and not is_nested(array) and pa.types.is_integer(array.type):
                fact = f"type of keys in column {self._columns.by.index(name)} of by=" if role == "by" else LABEL_TYPE
                holds_labels = role in ("by", "y_true") or (role == "y_pred" and self._args.pred)
                if holds_labels and self._schema.get(fact) == "strings" and (role, name) not in self._text:
                    raise _IsText((role, name))

    @contextmanager
    def _placed(self, rows: Chunk) -> Iterator[None]:
        """Point a refusal at the file's line and column."""
        try:
            yield
        except InputError as error:
            role = error.argument or ""
            names = {"ids": self._columns.find[:1], "model": self._columns.find[1:]}.get(role)
            if not (names := names or getattr(self._columns, role, ())):
                raise InputError(in_source(rows.where, str(error))) from None
            column = f"column{'s' * (len(names) > 1)} {quoted_names(names)}"
            place = in_source(rows.where, column) if error.row is None else f"{rows.where(error.row)}, {column}"
            raise InputError(error.problem, place) from None

    # Storing

    def store(self, found: Sequence[File]) -> str:
        """Log the rows of files that have been checked, and return a sentence that says how many."""
        counts = files.read(found, self._reading, self._store_all, files.as_stored)
        sides = {"prediction": self._columns.y_pred, "label": self._columns.y_true}
        said = f"Logged {' and '.join(counted(counts[side], side) for side, names in sides.items() if names)}."
        unlabelled = counts["row"] - counts["label"] if self._columns.y_true else 0
        return said + (f" No label yet in {counted(unlabelled, 'row')}." if unlabelled else "")

    def _store_all(self, batches: Iterator[Chunk]) -> Counter[str]:
        counts = Counter[str]()
        for batch in batches:
            counts["row"] += len(batch)
            for model, rows in self._predictions(batch):
                ids, y_pred, weight, times, by, unit = self._arguments(rows, "y_pred")
                self._monitor.log_predictions(ids, y_pred, weight, time=times, by=by, unit=unit, model=model)
                counts["prediction"] += len(rows)
            for rows in self._labels(batch):
                self._monitor.log_labels(*self._arguments(rows, "y_true")[:2], replace=self._args.replace)
                counts["label"] += len(rows)
        return counts

    # The calls that a batch makes

    def _arrays(self, batch: Chunk, wanted: str) -> dict[str, Any]:
        each = zip(self._columns.fields, batch.arrays, strict=True)
        return {str(name): array for (role, name), array in each if role == wanted}

    def _predictions(self, batch: Chunk) -> Iterator[tuple[str | None, Chunk]]:
        """Give each model with its rows."""
        if self._args.model_column:
            models = self._arrays(batch, "find")[self._args.model_column].dictionary_encode()
            for code, model in enumerate(models.dictionary.to_pylist()):
                yield model, batch.take(np.flatnonzero(np.asarray(models.indices) == code))
        elif self._columns.y_pred:
            yield self._args.model, batch

    def _labels(self, batch: Chunk) -> Iterator[Chunk]:
        """Give the rows that have a label, if any do. An empty one would shut out the label that comes later."""
        if arrays := self._arrays(batch, "y_true").values():
            empty = [
                np.asarray(pc.is_null(array, nan_is_null=True))
                if isinstance(array, pa.Array)
                else np.zeros(len(batch), bool)
                for array in arrays
            ]
            if len(rows := np.flatnonzero(~np.all(empty, 0))):
                yield batch if len(rows) == len(batch) else batch.take(rows)

    def _arguments(self, rows: Chunk, side: str) -> list[Any]:
        """Return the ids, one side, and the weights, times, keys and units."""
        given = [self._arrays(rows, role) for role in (side, "sample_weight", "time", "by", "unit")]
        values = _together(side, given[0], reads_ids(self._window), self._columns.header)
        weights, times, by, units = ([*arrays.values()] for arrays in given[1:])
        keys = (
            dict(zip(self._dimensions, by, strict=True))
            if self._dimensions
            else tuple(by)
            if by[1:]
            else [*by, ABSENT][0]
        )
        weight, when, unit = ([*arrays, None][0] for arrays in (weights, times, units))
        if (
            when is not None
            and self._args.tz
            and pa.types.is_temporal(when.type)
            and not getattr(when.type, "tz", None)
        ):
            when = pc.assume_timezone(
                when.cast(pa.timestamp("us"), safe=False), self._args.tz, ambiguous="earliest", nonexistent="latest"
            )
        return [self._arrays(rows, "find")[self._args.on].to_pylist(), values, weight, when, keys, unit]
