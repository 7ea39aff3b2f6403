"""Arguments and input that several commands share."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streammetrics as sm

from ..errors import FormatError, InputError, require

if TYPE_CHECKING:
    from ..sources.text import File


def positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more.")
    return int(text)


def cutoffs(text: str) -> tuple[int, ...]:
    return tuple(sorted(set(map(positive, text.split(",")))))


def writable(text: str) -> Path:
    """Checked at the start, so that a slip does not cost a long run."""
    path = Path(text)
    if path.is_dir():
        raise argparse.ArgumentTypeError(f"{text} is a folder. Name a file.")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}.")
    return path


def keep_inputs(inputs: Iterable[Any], *outputs: Path | None) -> None:
    """Refuse outputs that would overwrite an input, or each other."""
    taken = set(map(os.path.realpath, inputs))
    for output in filter(None, outputs):
        if os.path.realpath(output) in taken:
            raise InputError(f"{output} is already an input or output of this command. Write to another file.")
        taken.add(os.path.realpath(output))


def load(path: str) -> Any:
    try:
        return sm.from_bytes(sys.stdin.buffer.read()) if path == "-" else sm.load(path)
    except FormatError as error:
        if _is_database(path):
            raise FormatError(
                f"{path} is a database, not a saved state. If it is a monitor's, see it with `streammetrics serve`, "
                "or save its state in Python with Monitor(path).snapshot().save(...)."
            ) from None
        raise FormatError(str(error) if path in str(error) else f"{path}: {error}") from None


def _is_database(path: str) -> bool:
    if path == "-" or not os.path.isfile(path):  # A pipe cannot be read again.
        return False
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


@contextmanager
def progress(files: Sequence["File"]) -> Iterator[None]:
    """A bar over the bytes of the files, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    *starts, total = accumulate((file.path.stat().st_size for file in files), initial=0)
    bar = require("tqdm", "cli").tqdm(total=total, unit="B", unit_scale=True, leave=False)
    with bar, require("tqdm.contrib.logging", "cli").logging_redirect_tqdm():
        for file, start in zip(files, starts, strict=True):
            file.progress = lambda done, start=start: bar.update(start + done - bar.n)  # type: ignore[misc]
        yield
