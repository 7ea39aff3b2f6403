"""The `streammetrics` command. Each module in `_COMMANDS` has `add_parser(subparsers)`, which sets `run`."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import FormatError, InputError, MergeError
from . import compare, copy, evaluate, log, merge, serve, show, trec
from .messages import plain_warnings, with_flags

__all__ = ["main"]

_COMMANDS = (evaluate, trec, merge, show, compare, log, copy, serve)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The exit status is 0, or 1 if a gate failed, or 2 if there is no result."""
    parser = argparse.ArgumentParser(prog="streammetrics", description="Exact, mergeable metrics from files.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in _COMMANDS:
        command.add_parser(subparsers)
    args = parser.parse_args(_with_negatives_attached(sys.argv[1:] if argv is None else argv))
    atexit.register(gc.freeze)  # Spares the exit a sweep of numba's objects, which takes longer than most files.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A label may not exist in the terminal's encoding.
    try:
        with plain_warnings():
            return int(args.run(args) or 0)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"streammetrics: {_explain(error)}", file=sys.stderr)
        return 2


def _with_negatives_attached(argv: Sequence[str]) -> list[str]:
    """argparse would take the value in `--classes -1,1` for a flag."""
    words: list[str] = []
    for word in argv:
        if words and words[-1] in ("--classes", "--threshold", "--ignore", "--pos-label") and re.match(r"-\.?\d", word):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _explain(error: Exception) -> str:
    if isinstance(error, InputError):
        return with_flags(str(error))
    if isinstance(error, MergeError | FormatError | ImportError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else f"{error.strerror}."
    # Not left to Python, whose exit status 1 would pass for a failed gate.
    return f"{error!r}. For the traceback, run it again as: python -X dev -m streammetrics ..."
