"""The byte format's envelope and primitives. docs/format.md describes it in full."""

import contextlib
import json
import math
import os
import struct
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import FormatError

MAGIC = b"\x89SMETRIC"
VERSION = 2
_HEADER = struct.Struct("<8sIQ")  # magic, version, length of the body
HEADER_SIZE = _HEADER.size


def check(condition: object, what: str) -> None:
    if not condition:
        raise FormatError(f"The saved state is damaged (bad {what}). Restore it from another copy.")


def stated_size(start: bytes | memoryview) -> int:
    """Return the size of the whole, as its first `HEADER_SIZE` bytes state it."""
    if not len(start) or not MAGIC.startswith(bytes(start[: len(MAGIC)])):
        raise FormatError("This is not a saved accumulator. Give what to_bytes() or save() wrote.")
    check(len(start) >= HEADER_SIZE, "length: it is cut short")
    _, version, length = _HEADER.unpack_from(start)
    if version > VERSION:
        raise FormatError(
            f"The saved state has format version {version}, and this streammetrics reads up to {VERSION}. "
            "Upgrade streammetrics."
        )
    check(version >= 1, "version")
    return int(HEADER_SIZE + length + 4)


class Writer:
    def __init__(self, version: int = VERSION) -> None:
        """Bytes that hold no state, and so are the same in every version, may keep an earlier number."""
        self._version, self._pieces = version, list[bytes]()

    def integers(self, *values: int) -> None:
        self._pieces.append(struct.pack(f"<{len(values)}q", *values))

    def array(self, values: NDArray[Any], dtype: str) -> None:
        self._pieces.append(values.astype(dtype, copy=False).tobytes())

    def counts(self, values: NDArray[Any]) -> None:
        """Write integers that are often all 0."""
        self.integers(has_any := bool(np.count_nonzero(values)))
        self.array(values if has_any else values[:0], "<i8")

    def json(self, value: Any) -> None:
        text = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
        self.integers(len(text))
        self._pieces.append(text)

    def sealed(self) -> bytes:
        data = b"".join([_HEADER.pack(MAGIC, self._version, sum(map(len, self._pieces))), *self._pieces])
        return data + zlib.crc32(data).to_bytes(4, "little")


class Reader:
    """Every size is checked against the bytes that are left before anything is allocated."""

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise FormatError(f"Expected the bytes of to_bytes(), not a {type(data).__name__}.")
        view = memoryview(bytes(data))
        check(stated_size(view) == len(view), "length: it is cut short or has more after it")
        check(zlib.crc32(view[:-4]) == int.from_bytes(view[-4:], "little"), "checksum")
        self.version: int = _HEADER.unpack_from(view)[1]
        self._left = view[HEADER_SIZE:-4]

    def _take(self, size: int) -> memoryview:
        check(0 <= size <= len(self._left), "size")
        taken, self._left = self._left[:size], self._left[size:]
        return taken

    def integers(self, count: int) -> tuple[int, ...]:
        return struct.unpack(f"<{count}q", self._take(8 * count))

    def array(self, dtype: str, *shape: int) -> NDArray[Any]:
        raw = self._take(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(raw, dtype).astype(dtype[1:]).reshape(shape)

    def counts(self, *shape: int) -> NDArray[Any]:
        (has_any,) = self.integers(1)
        values = self.array("<i8", *shape) if has_any else np.zeros(shape, np.int64)
        check(has_any == bool(np.count_nonzero(values)) and not (values < 0).any(), "counts")
        check(not has_any or len(values) == 1 or values.sum(0, float).max() < 2.0**63, "counts")
        return values

    def json(self) -> Any:
        text = bytes(self._take(*self.integers(1)))
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            check(False, "text")

    def finish(self) -> None:
        check(not len(self._left), "length")


def write_file(path: str | os.PathLike[str], data: bytes) -> None:
    """Write beside the file, then rename, so that a crash leaves either the old file or the new."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        target.write_bytes(data)
        return
    scratch = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with open(scratch, "xb") as file:
            with contextlib.suppress(OSError):
                scratch.chmod(target.stat().st_mode)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        _replace(scratch, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


def _replace(scratch: Path, target: Path) -> None:
    """Windows refuses to replace a file while another process reads it, so try again for about a second."""
    for pause in (0.01, 0.03, 0.1, 0.3, 0.6) if sys.platform == "win32" else ():
        try:
            scratch.replace(target)
            return
        except PermissionError:
            time.sleep(pause)
    scratch.replace(target)


def read_file(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        start = file.read(HEADER_SIZE)
        stated_size(start)  # a large foreign file is refused before it is read
        return start + file.read()
