"""A file as blocks of whole lines in UTF-8, whatever its compression, encoding and line ends."""

import codecs
import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..columns import counted

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 64 << 20
NAME_THE_ENCODING = 'Name its encoding. The likeliest is encoding="cp1252", which Windows uses for Western languages.'


@dataclass
class File:
    name: str
    path: Path
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    progress: Callable[[int], object] = lambda done: None
    """Told how many of the file's bytes have been read."""
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def remarks(self) -> list[str]:
        """What the last reading skipped."""
        skips = [f"skipped {counted(n, what)}." for what, n in self.skipped.items() if n]
        return [f"{self.name}: {note}" for note in self.notes + skips]


def blocks(file: File) -> Iterator[tuple[int, bytes]]:
    """Yield each block with the number of its first line. All lines end in a line feed."""
    line, rest = 1, b""
    for chunk in decoded(file):
        # A last carriage return may be the start of a longer line end.
        if end := chunk.rfind(b"\n") + 1 or chunk.rstrip(b"\r").rfind(b"\r") + 1:
            block, rest = b"".join((rest, memoryview(chunk)[:end])), b""
            for ending in (b"\r\n", b"\r\n", b"\r"):  # Twice, since Windows programs often double the \r.
                if b"\r" in block:
                    block = block.replace(ending, b"\n")
            if not block.isascii():  # Files that were joined end to end have a byte-order mark at each seam.
                block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            yield line, block
            line += line_count(block)
        if len(rest := rest + chunk[end:]) > LONGEST_ROW:
            raise InputError(f"{file.name} has a line of over {LONGEST_ROW >> 20} MB. Put each row on a line.")


def line_count(block: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def unzipped(file: File) -> Iterator[tuple[bytes, bool]]:
    """Give each chunk of the file's bytes, and whether it is the last."""
    with file.path.open("rb") as raw, gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw as stream:
        try:
            while chunk := stream.read(BLOCK_BYTES):
                file.progress(raw.tell())
                yield chunk, not stream.peek(1)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{file.name} is damaged or cut short: {error}.") from None


def decoded(file: File) -> Iterator[bytes]:
    """Give chunks of UTF-8, of which the last ends in a line feed."""
    file.notes.clear()
    file.skipped.clear()
    line = 1
    for number, (chunk, is_last) in enumerate(unzipped(file)):
        if not number:
            encoding = file.encoding or json.detect_encoding(chunk)  # UTF-8, UTF-16 or UTF-32
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            chunk = decoder.decode(chunk, is_last).encode()
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            problem = f"has the byte {error.object[error.start]:#x}, which does not fit {encoding.upper()}."
            advice = f"{NAME_THE_ENCODING} Or the file is not text, mixes two encodings, or is damaged or cut short."
            raise InputError(f"{problem} {advice}", f"{file.name} line {line}") from None
        except UnicodeError as error:
            raise InputError(f"{file.name} cannot be read as {encoding}: {error}.") from None
        line += line_count(chunk)
        # Old Windows tools end a file with a mark.
        yield chunk.removesuffix(b"\x1a").removesuffix(b"\n") + b"\n" if is_last else chunk
