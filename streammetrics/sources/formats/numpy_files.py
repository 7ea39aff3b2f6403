"""NumPy's .npy and .npz files. An array is a column, which holds lists if it has two axes."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...errors import InputError
from .. import frames
from ..chunk import Chunk, Numbered
from ..columns import find, quoted, quoted_names
from .text import NAME_THE_ENCODING, File

MOST_BYTES = 4 << 30  # of the named arrays of an .npz, which cannot be mapped into memory as an .npy is
_HEADER_BYTES = 1 << 20  # which list the fields of a structured array


def holds_arrays(file: File) -> bool:
    with file.path.open("rb") as stream:
        start = stream.read(512)
    # A zip archive starts with the name of its first member, whose length is at byte 26.
    first_name = start[30 : 30 + int.from_bytes(start[26:28], "little")]
    return start.startswith(b"\x93NUMPY") or (start.startswith(b"PK\x03\x04") and first_name.endswith(b".npy"))


def read(file: File, names: Sequence[str]) -> Iterator[Chunk]:
    arrays = _arrays(file, names)
    for name, array in zip(names, arrays, strict=True):
        if array.ndim not in (1, 2) or 0 in array.shape[1:] or array.dtype.kind not in "biufUSM":
            found = f"the shape {array.shape} and the dtype {array.dtype}"
            raise InputError(
                f"{file.name}: {name!r} has {found}. Give a number, a label or a list of them for each row."
            )
    if len({len(array) for array in arrays}) > 1:
        raise InputError(
            f"{file.name}: {quoted_names(names)} have {quoted_names(list(map(len, arrays)))} rows. Give each as many."
        )
    rows, step = len(arrays[0]), frames.rows_per_batch(sum(array[:1].nbytes for array in arrays))
    for start in range(0, rows, step):
        where = Numbered(file.name, "row", range(start, rows))
        yield Chunk([_column(array[start : start + step], file) for array in arrays], where)
        file.progress(file.path.stat().st_size * min(start + step, rows) // rows)


def _arrays(file: File, names: Sequence[str]) -> list[Any]:
    try:
        with ExitStack() as stack:
            loaded = np.load(file.path, mmap_mode="r", allow_pickle=False, max_header_size=_HEADER_BYTES)
            arrays = _named(loaded, file) if isinstance(loaded, np.ndarray) else stack.enter_context(loaded)
            header = list(arrays)
            keys = [header[position] for position in find(names, header, file.name)]
            members = [] if isinstance(loaded, np.ndarray) else loaded.zip.infolist()
            if sum(member.file_size for member in members if member.filename[:-4] in keys) > MOST_BYTES:
                raise InputError(f"{file.name} unpacks to over {MOST_BYTES >> 30} GB. Split it, or save .npy files.")
            return [np.asarray(arrays[key]) for key in keys]
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        if "max_header_size" in str(error):
            raise InputError(
                f"{file.name} has over 1 MB of names of fields. Save only those that are needed."
            ) from None
        if "object" in str(error).lower():
            problem = "holds Python objects, and loading those could run code. Save arrays of numbers or strings."
            raise InputError(problem, file.name) from None
        raise InputError(f"{file.name} is damaged or cut short: {error}") from None


def _named(array: Any, file: File) -> Mapping[str, Any]:
    """A plain array goes by the name of its file, and each of its columns by its number."""
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    columns = array.T if array.ndim == 2 else [array]
    return {Path(file.name).stem: array} | {str(number): column for number, column in enumerate(columns)}


def _column(array: Any, file: File) -> Any:
    flat = array.ravel().astype(array.dtype.newbyteorder("="), copy=False)
    if flat.dtype.kind in "US":
        values = pa.array(_decoded(flat, file) if flat.dtype.kind == "S" else flat.tolist())
    elif flat.dtype.kind == "M":
        values = pa.array(flat.astype("datetime64[us]"))
    else:
        values = pa.array(flat.astype(np.float64) if flat.itemsize > 8 else flat)
    return values if array.shape[1:] in ((), (1,)) else pa.FixedSizeListArray.from_arrays(values, array.shape[1])


def _decoded(labels: Any, file: File) -> list[str]:
    try:
        return [label.decode(file.encoding or "utf-8") for label in labels.tolist()]
    except UnicodeDecodeError as error:
        problem = f"holds the bytes {quoted(error.object)}, which do not fit {error.encoding.upper()}."
        raise InputError(f"{problem} {NAME_THE_ENCODING}", file.name) from None
