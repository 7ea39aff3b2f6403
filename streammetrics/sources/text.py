"""A file as blocks of whole lines in UTF-8, whatever its compression, encoding and line ends."""

import codecs
import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from .columns import counted

BLOCK_BYTES = 4 << 20
LONGEST_ROW = 64 << 20

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"BZh9": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"ARROW1": "an Arrow or Feather file",
    b"PAR1": "Parquet, compressed or out of place",
    b"\x93NUMPY": "a NumPy array",
}


@dataclass
class File:
    name: str
    path: Path
    progress: Callable[[int], object] = lambda done: None
    """Told how many of the file's bytes have been read."""
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)

    def remarks(self) -> list[str]:
        """What the last reading skipped or assumed."""
        skips = [f"skipped {counted(n, what)}." for what, n in self.skipped.items() if n]
        return [f"{self.name}: {note}" for note in self.notes + skips]


def blocks(file: File) -> Iterator[tuple[int, bytes]]:
    """Each block with the number of its first line. All lines end in a line feed."""
    file.notes.clear()
    file.skipped.clear()
    line, encoding = 1, None
    for block in _whole_lines(file):
        for ending in (b"\r\n", b"\r\n", b"\r"):  # Twice, since Windows programs often double the \r.
            if b"\r" in block:
                block = block.replace(ending, b"\n")
        if not block.isascii():
            # Files that were joined end to end have a byte-order mark at each seam.
            block = block.removeprefix(codecs.BOM_UTF8).replace(b"\n" + codecs.BOM_UTF8, b"\n")
            block, encoding = _as_utf8(block, encoding, file, line)
        yield line, block
        line += line_count(block)


def line_count(block: bytes) -> int:
    """Several times as fast as bytes.count."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _whole_lines(file: File) -> Iterator[bytes]:
    rest = b""
    for chunk in _chunks(file):
        # A last carriage return may be the start of a longer line end.
        end = chunk.rfind(b"\n") + 1 or chunk.rstrip(b"\r").rfind(b"\r") + 1
        if end:
            yield b"".join((rest, memoryview(chunk)[:end]))
            rest = b""
        rest += chunk[end:]
        if len(rest) > LONGEST_ROW:
            raise InputError(f"{file.name} has a line of over {LONGEST_ROW >> 20} MB. Put each row on a line.")


def _chunks(file: File) -> Iterator[bytes]:
    with ExitStack() as stack:
        raw = stream = stack.enter_context(file.path.open("rb"))
        if raw.peek(2).startswith(b"\x1f\x8b"):
            stream = stack.enter_context(gzip.open(raw))  # type: ignore[arg-type]
        try:
            wide = _wide_decoder(stream.peek(256)[:256], file)
            while chunk := stream.read(BLOCK_BYTES):
                file.progress(raw.tell())
                last = not stream.peek(1)
                if wide:
                    chunk = wide.decode(chunk, last).encode()
                if last:
                    chunk = chunk.removesuffix(b"\x1a")  # The end-of-file mark of old Windows tools.
                yield chunk + b"\n" if last and not chunk.endswith(b"\n") else chunk
        except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
            raise InputError(f"{file.name} is damaged or cut short: {error}.") from None


def _wide_decoder(start: bytes, file: File) -> Any:
    """A decoder for UTF-16 or UTF-32, or None for text with a byte to each ASCII letter."""
    kind = next((kind for magic, kind in _NOT_TEXT.items() if start.startswith(magic)), None)
    encoding = next((encoding for mark, encoding in _BOMS.items() if start.startswith(mark)), None)
    if not (kind or encoding) and b"\0" in start.partition(b"\n")[0]:
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > 4 * min(even, odd) and max(even, odd) > len(start) // 4:
            encoding = "utf-16-le" if odd > even else "utf-16-be"
        else:
            kind = "not text"
    if kind:
        raise InputError(f"{file.name} is {kind}. Save it as CSV, TSV or JSON Lines (plain or gzipped) or Parquet.")
    return encoding and codecs.getincrementaldecoder(encoding)()


def _as_utf8(block: bytes, encoding: str | None, file: File, line: int) -> tuple[bytes, str | None]:
    """The first letter beyond ASCII decides the encoding, and the rest of the file must keep to it."""
    if block.isascii():
        return block, encoding
    if encoding is None:
        encoding = "cp1252" if block.decode(errors="ignore").isascii() else "utf-8"
        if encoding == "cp1252":
            file.notes.append("not UTF-8, so read as Windows-1252.")
    try:
        text = block.decode(encoding)
    except UnicodeDecodeError as error:
        line += block.count(b"\n", 0, error.start)
        problem = f"has the byte {block[error.start]:#x}: the file is neither all UTF-8 nor all Windows-1252."
        raise InputError(f"{problem} Save it as UTF-8.", f"{file.name} line {line}") from None
    return block if encoding == "utf-8" else text.encode(), encoding
