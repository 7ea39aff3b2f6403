"""Where compiled kernels are kept between processes.

numba would keep them inside the installed package, where they outlive its removal. It numbers them through an index
that it does not lock, and it misses edits to a helper in another file. Here they lie in the user's cache, a file is
named after all that went into it, and there is no index.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

# Through importlib, since the package may lie in a zip file.
_FILES = sorted(files(__package__).iterdir(), key=lambda file: file.name)
_SOURCES = b"".join(file.read_bytes() for file in _FILES if file.name.endswith((".py", ".pyc")))
_BUILD = hashlib.sha256(_SOURCES + repr((sys.version, numba.__version__, numba.config.BOUNDSCHECK)).encode())


def _folder() -> Path:
    chosen = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(chosen, "streammetrics")


def keep_on_disk(kernel: Any, name: str) -> None:
    """Give a kernel its cache, unless this numba has other private parts than we know."""
    if hasattr(kernel, "_cache") and hasattr(CompileResult, "_rebuild"):
        kernel._cache = _KernelFiles(name)


class _KernelFiles(NullCache):  # type: ignore[misc]
    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, argument_types: Any, codegen: Any) -> Path:
        digest = _BUILD.copy()
        digest.update(repr((argument_types, codegen.magic_tuple())).encode())  # the second is the CPU
        return _folder() / f"{self._name}.{digest.hexdigest()[:24]}.nbc"

    def load_overload(self, argument_types: Any, context: Any) -> Any:
        try:
            saved = pickle.loads(self._path(argument_types, context.codegen()).read_bytes())
        except (OSError, RuntimeError, EOFError, pickle.UnpicklingError):  # RuntimeError: there is no home folder
            return None
        # numba would first import its whole compiler, for half a second. Machine code needs the runtime alone.
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *saved)

    def save_overload(self, argument_types: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # it holds addresses of this process
            return
        with suppress(OSError, RuntimeError):  # a full or read-only disk only costs a compilation next time
            path = self._path(argument_types, compiled.codegen)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            scratch = path.with_name(f"{os.urandom(8).hex()}.part")
            try:
                scratch.write_bytes(dumps(compiled._reduce()))
                scratch.replace(path)
            finally:
                scratch.unlink(missing_ok=True)
