"""Where compiled kernels are kept between processes.

numba numbers its cache files through an index that it does not lock, so workers that start together can leave
one dtype's machine code under another's name. It also misses edits to a helper in another file. Here a file is
named after all that went into it, and there is no index.
"""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_BUILD = hashlib.sha256(_SOURCES + repr((sys.version, numba.__version__, numba.config.BOUNDSCHECK)).encode())


def take_over(cache: Any, name: str) -> None:
    """Change a kernel's cache, unless this numba has other private parts than we know."""
    if all(hasattr(cache, part) for part in ("_cache_file", "_load_overload")):
        cache._cache_file = _KernelFiles(cache.cache_path, name)
        cache.load_overload = partial(_load, cache)


def _load(cache: Any, signature: Any, context: Any) -> Any:
    # numba would first import its whole compiler, and SciPy, for half a second. Machine code needs the runtime alone.
    rtsys.initialize(context)
    return cache._load_overload(signature, context)


class _KernelFiles:
    """Stands in for numba's `IndexDataCacheFile`."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name = Path(folder), name

    def _path(self, key: Any) -> Path:
        digest = _BUILD.copy()
        digest.update(repr(key[:2]).encode())  # the argument types and the CPU
        return self._folder / f"{self._name}.{digest.hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: Any, compiled: Any) -> None:
        scratch = self._folder / f"{os.urandom(8).hex()}.part"
        with suppress(OSError):  # a full disk only costs a compilation next time
            try:
                scratch.write_bytes(dumps(compiled))
                scratch.replace(self._path(key))
            finally:
                scratch.unlink(missing_ok=True)

    def flush(self) -> None:
        """Nothing goes stale."""
