"""The threads that large batches run on, and locks that survive a fork."""

import math
import operator
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from itertools import pairwise
from typing import Any, Generic, TypeVar

from .errors import InputError

Result = TypeVar("Result")

# Held while kernels are imported. A child forked in the middle of an import could never finish it.
LOADING = threading.RLock()
# Taken in this order across a fork, so that the child sees no half-done work and inherits no held lock.
FORK_LOCKS: list[Any] = [LOADING]

_chosen: int | None = None
_allowance = ContextVar("threads", default=0)  # inside a part, the threads that are left for it
_pool: ThreadPoolExecutor | None = None


class cached(Generic[Result]):
    """`functools.cached_property` without the lock that it has on Python 3.11, which a fork can leave held."""

    def __init__(self, method: Callable[[Any], Result]) -> None:
        self._method, self._name = method, method.__name__

    def __get__(self, instance: Any, _: Any = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        # Of threads that race here, all get the first value.
        value: Result = instance.__dict__.setdefault(self._name, self._method(instance))
        return value


class Guarded:
    """Has a lock of its own, and a new one in a forked child. So what it guards must change in one assignment."""

    @cached
    def _lock(self) -> threading.RLock:
        # The callback is built in: one written in Python could swallow a Ctrl-C.
        _GUARDED.add(weakref.ref(self, _GUARDED.discard))
        return threading.RLock()


_GUARDED: set[weakref.ref[Guarded]] = set()


def set_num_threads(n: int | None) -> None:
    """Set how many threads a large batch may use. `None` restores the default. Results never depend on it."""
    global _chosen, _pool
    if n is not None and (not hasattr(n, "__index__") or n < 1):
        raise InputError(f"The number of threads must be a whole number of at least 1, not {n!r}.")
    _chosen, _pool = None if n is None else operator.index(n), None


def get_num_threads() -> int:
    """Return the number set, else STREAMMETRICS_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs we may use."""
    if _chosen is not None:
        return _chosen
    for name in ("STREAMMETRICS_NUM_THREADS", "OMP_NUM_THREADS"):
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parts(work: Callable[[int, int], Result], length: int, least: float, most: int = 1 << 28) -> list[Result]:
    """Run `work(start, stop)` over `range(length)`, in parts of at most `most`.

    A thread is taken to cost as much as `least` items, so the nth pays only from `n * (n - 1) * least` on.
    """
    if length < max(2 * least, 2) and length <= most:
        return [work(0, length)]
    allowed = _allowance.get() or get_num_threads()
    threads = min(allowed, length, int(0.5 + math.sqrt(0.25 + length / least)) if least else length)
    each = -(-length // (threads * most))
    edges = [length * part // (threads * each) for part in range(threads * each + 1)]

    context = copy_context()  # so that the caller's np.errstate holds on every thread

    def parts_of(thread: int) -> list[Result]:
        _allowance.set(allowed // threads)
        return [work(*span) for span in pairwise(edges[thread * each : (thread + 1) * each + 1])]

    def share(thread: int) -> list[Result]:
        return context.copy().run(parts_of, thread)

    futures = [_start(share, thread) for thread in range(1, threads)]
    results = share(0)
    for thread, future in enumerate(futures, 1):
        # A share that no thread has begun is done here: a busy pool can then never block its own caller.
        results += share(thread) if future.cancel() else future.result()
    return results


def _start(task: Callable[[int], Result], argument: int) -> Future[Result]:
    global _pool
    pool = _pool = _pool or ThreadPoolExecutor(max(1, get_num_threads() - 1), "streammetrics")
    try:
        return pool.submit(task, argument)
    except RuntimeError:  # the interpreter is exiting, or has no more threads to give
        return Future()


def _before_fork() -> None:
    for lock in FORK_LOCKS:
        lock.acquire()


def _after_fork() -> None:
    for lock in FORK_LOCKS[::-1]:
        lock.release()


def _in_child() -> None:
    global _pool
    _pool = None  # its threads stayed in the parent
    for reference in list(_GUARDED):
        if (guarded := reference()) is not None:
            guarded._lock = threading.RLock()
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
