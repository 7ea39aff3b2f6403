"""A running total for Spark Structured Streaming that holds each row once, across restarts."""

import errno
import hashlib
import os
import re
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np

from ..compose.templates import checked_template
from ..core.accumulator import from_bytes
from ..errors import FormatError, InputError, MergeError, warn
from ..inputs.settings import check_int
from ..sources.columns import A, Columns
from ..sources.evaluation import evaluate
from ..sources.feeding import check_fit
from ..sources.spellings import refuse_two_spellings
from ..state.format import Reader, Writer, write_file

_FILE = "total.sink"
_MAGIC = b"streammetrics sink 1\n"
_SCRATCH = re.compile(r"\.[0-9a-f]{16}\.part")  # what `write_file` leaves if it is killed
_REMEMBERED = 100  # batches, as many as Spark's own log keeps by default


class _Progress(NamedTuple):
    query: str | None = None  # the id that Spark keeps in the checkpoint
    last: int = -1
    digests: dict[str, str] = {}  # of the newest batches' states, by batch id


class StreamSink(Generic[A]):
    """Give it to `writeStream.foreachBatch`. `columns` are the keywords of `evaluate`.

    `folder` holds the total and the id of its last batch in one file, which is replaced whole. So when Spark runs
    a batch again after a restart, the sink can tell whether it has that batch already. `resume_at` is the id of a batch
    that may be added next, whatever became of the ones just before it. An error says when it is needed.
    """

    def __init__(
        self, template: A, folder: str | os.PathLike[str], *, resume_at: int | None = None, **columns: Any
    ) -> None:
        self._resume_at = None if resume_at is None else check_int("resume_at", resume_at, 0, 2**63 - 1)
        checked_template(template)
        named: dict[str, Any] = {"y_true": None, **columns}
        check_fit(template, Columns.of(**named))
        if re.match(r"[A-Za-z][A-Za-z0-9+.-]+:/", os.fspath(folder)):
            raise InputError(f"is {os.fspath(folder)!r}, but must be a path on the driver, such as a mount.", "folder")
        self._template, self._columns = template.empty(), columns
        self._path = Path(folder).absolute() / _FILE
        self._read()  # a folder of other metrics is refused before a query starts

    def __call__(self, batch: Any, batch_id: int) -> None:
        batch_id, query = check_int("batch_id", batch_id, 0, 2**63 - 1), _query_id(batch)
        progress, total = self._read()
        if None not in (query, progress.query) and query != progress.query:
            raise self._other_query()
        if batch_id > progress.last + 1 and batch_id != self._resume_at:
            raise InputError(
                f"{self._path.parent} lacks batches {progress.last + 1} to {batch_id - 1}. Give the sink every batch, "
                "also an empty one, and the folder that it had before. To go on with a total that lacks them, pass "
                f"resume_at={batch_id}."
            )
        # A batch that we have is run all the same: the query's own state stores commit only if it is.
        state = evaluate(batch, self._template, **self._columns)
        digest = hashlib.sha256(state.to_bytes()).hexdigest()[:32]
        if batch_id <= progress.last:
            return self._check_repeat(progress, batch_id, digest, is_same_query=None not in (query, progress.query))
        total.merge(state)
        if not self._columns.get("exact_labels"):
            refuse_two_spellings(total)
        digests = progress.digests | {str(batch_id): digest}
        newest = {key: digests[key] for key in sorted(digests, key=int)[-_REMEMBERED:]}
        self._write(_Progress(query or progress.query, batch_id, newest), total)

    def result(self) -> A:
        """Return a new accumulator with every batch so far.

        Any process that sees the folder can read it, with no Spark.
        """
        return self._read()[1]

    def _check_repeat(self, progress: _Progress, batch_id: int, digest: str, *, is_same_query: bool) -> None:
        """Pass over a batch that the total holds already, and refuse one that only has the same number."""
        if progress.digests.get(str(batch_id)) == digest:
            return
        if batch_id < progress.last:  # a restart repeats the last batch only
            raise self._other_query()
        if not is_same_query and self._resume_at != batch_id + 1:
            raise self._other_query(
                f" If the checkpoint is the same, and batch {batch_id} came again with other values because the query "
                f"is not deterministic, pass resume_at={batch_id + 1}."
            )
        warn(f"Batch {batch_id} came again with other values, so the query is not deterministic. The first ones stay.")

    def _other_query(self, more: str = "") -> InputError:
        return InputError(
            f"{self._path.parent} holds the batches of a query with another checkpoint. Restart with the same "
            f"checkpointLocation, or give this query a folder of its own and add the two results.{more}"
        )

    def _read(self) -> tuple[_Progress, A]:
        try:
            data = self._path.read_bytes()
        except FileNotFoundError:
            return _Progress(), self._template.empty()
        if not data.startswith(_MAGIC):
            raise FormatError(f"{self._path} was not written by this version of StreamSink. Give another folder.")
        source = Reader(data[len(_MAGIC) :])
        progress, state = _Progress(**source.json()), source.array("<u1", *source.integers(1))
        try:
            return progress, self._template + from_bytes(state.tobytes())
        except MergeError as error:
            raise MergeError(f"{self._path.parent} holds other metrics. {error}") from None

    def _write(self, progress: _Progress, total: A) -> None:
        out, state, folder = Writer(), total.to_bytes(), self._path.parent
        out.json(progress._asdict())
        out.integers(len(state))
        out.array(np.frombuffer(state, np.uint8), "<u1")
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if _SCRATCH.fullmatch(path.name):
                path.unlink(missing_ok=True)
        write_file(self._path, _MAGIC + out.sealed())
        _flush(folder)


def _query_id(batch: Any) -> str | None:
    """Return the id of the running query. There is none outside a query, nor under Spark Connect."""
    context = getattr(getattr(batch, "sparkSession", None), "sparkContext", None)
    return None if context is None else context.getLocalProperty("sql.streaming.queryId")


def _flush(folder: Path) -> None:
    """The rename must reach the disk before Spark's commit does, or a power cut would lose the batch."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot flush a folder
                raise
        finally:
            os.close(descriptor)
