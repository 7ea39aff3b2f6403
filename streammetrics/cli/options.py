"""Arguments and input that several commands share."""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import streammetrics as sm

from ..errors import FormatError, InputError, require

if TYPE_CHECKING:
    from ..sources.formats.text import File


def text(argument: str) -> str:
    """Decode an argument. Under an ASCII locale, Python leaves the UTF-8 in it undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def split(argument: str) -> list[str]:
    """Split an argument at its commas. A backslash keeps a comma in the name."""
    return [part.replace("\0", ",").strip() for part in text(argument).replace("\\,", "\0").split(",")]


def add_file_arguments(group: Any) -> None:
    add = group.add_argument
    add("--no-header", action="store_true", help="the first line is a row, and columns go by number, from 0")
    add("--encoding", metavar="NAME", help="that of text files, such as cp1252 or shift_jis (default: Unicode)")
    add("--sheet", type=text, metavar="NAME", help="a workbook's sheet (default: the one that has the columns)")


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


def keep_monitors(inputs: Iterable[str], output: Path | None) -> None:
    """A state may be saved over the one that it was read from, but never over a monitor or its log."""
    monitors = map(os.path.realpath, filter(_is_database, inputs))
    keep_inputs([path + ending for path in monitors for ending in ("", "-wal", "-shm")], output)


def load(source: str, name: str | None = None, model: str | None = None) -> Any:
    """Return a saved state, or the snapshot of a monitor.

    `name` picks one of the monitors in a PostgreSQL database, and `model` one of a monitor's models.
    """
    if is_url(source) and not source.startswith(("postgresql://", "postgres://")):
        raise InputError("The only URLs that can be read start with postgresql://. Otherwise give a file.")
    if name is not None and not is_url(source):
        raise InputError("--name picks a monitor in a PostgreSQL database. For a file, leave it out.")
    if is_monitor(source):
        from ..monitor import Monitor  # the other commands need not import SQLite

        with Monitor(source, name=name, read_only=True) as monitor:
            return monitor.snapshot(model=model)
    if model is not None:
        raise InputError("--model picks one of the models of a monitor. For a saved state, leave it out.")
    try:
        return sm.from_bytes(sys.stdin.buffer.read()) if source == "-" else sm.load(source)
    except FormatError as error:
        raise FormatError(str(error) if source in str(error) else f"{source}: {error}") from None


def is_monitor(source: str) -> bool:
    return is_url(source) or _is_database(source)


def is_url(source: str) -> bool:
    """Also one with a slip in it, whose password must not be repeated as the name of a missing file."""
    return bool(re.match(r"\s*([\w+.-]{2,}://|postgres(ql)?:)", source)) and not os.path.exists(source)


def name_of(source: str) -> str:
    """For messages and pages. No part of a URL is shown, since a password can stand in several."""
    return "a PostgreSQL monitor" if is_url(source) else "standard input" if source == "-" else source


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
